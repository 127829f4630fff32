"""Recognises a write to a pipe that has no reader."""

import errno
import sys


def is_closed_pipe(error: BaseException) -> bool:
    """Return whether `error` reports a closed pipe: EPIPE, or on Windows the EINVAL of the C runtime's `write`.

    Windows also uses EINVAL for an invalid path, which has a `filename`, and for many API errors, with a `winerror`.
    """
    if isinstance(error, BrokenPipeError):
        return True
    is_einval = isinstance(error, OSError) and error.errno == errno.EINVAL and error.filename is None
    return is_einval and getattr(error, "winerror", None) is None and sys.platform == "win32"
