"""Chip drivers. Each takes a `Board`, so the same code runs on a Pi and on emulated chips."""
