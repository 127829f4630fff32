"""Heater block state and calibration offsets from thermocouple readings."""
