"""Measures the memory that a call allocates through Python and numpy."""

import tracemalloc


def measure_peak_bytes(function, *args, **kwargs):
    """Return the peak of the bytes that `function(*args, **kwargs)` allocates."""
    tracemalloc.start()
    try:
        function(*args, **kwargs)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
