"""Prepares a newly flashed Pi for `deploy`."""
