"""Trains a model file from labelled runs."""
