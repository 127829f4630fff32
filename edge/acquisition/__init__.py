"""Sample sources, the capture process and hit extraction."""
