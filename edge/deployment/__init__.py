"""Installation of releases (a rig file and a model) on a Pi, with a health check and rollback."""
