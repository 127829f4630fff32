"""Readers of lab files: one module for each format, registered in `registry`."""
