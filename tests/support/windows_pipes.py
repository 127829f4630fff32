"""Makes `is_closed_pipe` behave as it does on Windows."""

import errno
from types import SimpleNamespace


def emulate_windows_pipe_error(monkeypatch):
    """Patch the platform that `edge.system.closed_pipe` sees, and return Windows' error for a closed pipe."""
    monkeypatch.setattr("edge.system.closed_pipe.sys", SimpleNamespace(platform="win32"))
    return OSError(errno.EINVAL, "Invalid argument")
