"""`hit2flux monitor`: the workstation's client for the Pi's serial console."""
