"""Describe a file as a summary, a plot or a CSV table."""
