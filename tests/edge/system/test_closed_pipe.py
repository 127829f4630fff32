import errno
import sys

import pytest

from edge.system.closed_pipe import is_closed_pipe


@pytest.mark.parametrize(
    ("platform", "error", "expected"),
    [
        ("linux", BrokenPipeError(), True),
        ("win32", BrokenPipeError(), True),
        ("win32", OSError(errno.EINVAL, "Invalid argument"), True),
        ("linux", OSError(errno.EINVAL, "Invalid argument"), False),
        ("win32", OSError(errno.EINVAL, "Invalid argument", "run?.csv"), False),
        ("win32", OSError(errno.ENOSPC, "No space left on device"), False),
    ],
)
def test_einval_is_a_closed_pipe_only_on_windows_and_without_a_path(monkeypatch, platform, error, expected):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", platform)
        result = is_closed_pipe(error)
    assert result == expected
