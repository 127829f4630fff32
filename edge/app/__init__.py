"""The composition root: builds a runtime from a rig file, and owns the main loop."""
