"""The serial console: a human-readable, checksummed line protocol, specified in docs/console.md."""
