"""Downloads the runs that a Pi has recorded."""
