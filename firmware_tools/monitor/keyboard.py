"""Non-blocking keyboard input without echo, and line editing."""

import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_ESCAPE_SEQUENCE_PATTERN = re.compile(r"\x1b(\[[0-9;]*[@-~]|O.)")  # arrow and function keys


@contextmanager
def open_keyboard() -> Iterator[Callable[[], str]]:
    """Yield a function that returns the characters typed since its last call. Restores the terminal on exit."""
    if not sys.stdin.isatty():
        yield lambda: ""
    elif sys.platform == "win32":
        import msvcrt

        def read_windows_keys() -> str:
            keys = ""
            while msvcrt.kbhit():
                keys += msvcrt.getwch()
            return re.sub("[\x00\xe0].", "", keys)  # a special key is encoded as two characters

        yield read_windows_keys
    else:
        import select
        import termios
        import tty

        def read_posix_keys() -> str:
            is_readable = bool(select.select([sys.stdin], [], [], 0)[0])
            keys = os.read(sys.stdin.fileno(), 4096).decode(errors="replace") if is_readable else ""
            return _ESCAPE_SEQUENCE_PATTERN.sub("", keys)

        saved_attributes = termios.tcgetattr(sys.stdin)
        tty.setcbreak(sys.stdin)
        try:
            yield read_posix_keys
        finally:
            termios.tcsetattr(sys.stdin, termios.TCSADRAIN, saved_attributes)


def apply_keys(input_line: str, keys: str) -> tuple[list[str], str]:
    """Edit `input_line` with `keys`. Return the non-empty lines that Enter completed, and the new input line."""
    completed_lines = []
    for key in keys:
        if key in "\r\n":
            if input_line.strip():
                completed_lines.append(input_line.strip())
            input_line = ""
        elif key in "\b\x7f":
            input_line = input_line[:-1]
        elif key in "\x15\x1b":  # Ctrl-U, Esc
            input_line = ""
        elif key.isprintable():
            input_line += key
    return completed_lines, input_line
