"""Paths, locks, queues, atomic writes and text escaping."""
