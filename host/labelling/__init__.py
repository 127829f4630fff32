"""Compute the reference heat flux of hits from a temperature log."""
