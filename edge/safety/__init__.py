"""Alarm evaluation and the heater interlock."""
