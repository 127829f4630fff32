"""Both ends of the pipes to a capture process."""

import os
import subprocess
import sys


def start_module(module_name: str, stderr: int | None = None) -> subprocess.Popen[bytes]:
    """Run `module_name` in a new interpreter, with pipes to its standard input and output."""
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module_name],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=stderr,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        start_new_session=True,  # a signal for the terminal's process group must not terminate it
    )


def write_or_exit(data: bytes) -> None:
    """Write `data` to standard output, or exit at once if the parent has closed the pipe."""
    try:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
    except OSError:
        os._exit(0)
