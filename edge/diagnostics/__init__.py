"""Start-up checks, the live signal view and thermocouple calibration, on devices that the caller has opened."""
