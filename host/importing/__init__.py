"""Convert lab files to runs."""
