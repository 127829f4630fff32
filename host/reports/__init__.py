"""Plots, and the self-contained HTML pages that embed them."""
