"""Boiling curves, CHF, plateaus and their uncertainties, from runs."""
