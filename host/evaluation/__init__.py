"""Scores a model on labelled runs."""
