"""Writes the live data to run files."""
