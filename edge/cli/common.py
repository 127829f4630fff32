"""Code shared by both programs. Commands import their implementation lazily, so that --help stays fast."""

import math
import os
import re
import signal
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from edge.cli.stderr import report_to_stderr
from edge.errors import UserError
from edge.system.closed_pipe import is_closed_pipe
from edge.system.text import escape_lines

PATH = click.Path(path_type=Path)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON instead of text.")

# LiteRT and TensorFlow have no build for a later version. setup.cfg and .python-version state the same limit.
LATEST_PYTHON = (3, 14)

_MODULES_BY_EXTRA = {
    "host": "dateutil h5py jinja2 joblib keras matplotlib nptdms openpyxl pyarrow scipy sklearn soundfile tensorflow",
    "pi": "gpiod smbus2 spidev",
    "cluster": "dask distributed",
}


class FiniteRange(click.FloatRange):
    """A finite number in a range. Click's own range accepts `nan`."""

    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return number

    def _describe_range(self) -> str:
        """Return click's text for the range, with 1e+09 in place of 1000000000.0."""
        return re.sub(r"\d+\.0\b", lambda match: f"{float(match[0]):g}", super()._describe_range())


def add_release_options(command: Callable[..., None]) -> Callable[..., None]:
    """Return `command` with the options --model, --rig and --no-model, which `deploy` and `install` share."""
    for option in (
        click.option("--no-model", is_flag=True, help="Remove the installed model. The Pi then predicts no heat flux."),
        click.option(
            "--rig", type=PATH, metavar="FILE", help="Rig file to install.  [default: keep the installed one]"
        ),
        click.option(
            "--model", type=PATH, metavar="MODEL", help="Model to install.  [default: keep the installed one]"
        ),
    ):
        command = option(command)
    return command


class CommandGroup(click.Group):
    """A command group that converts each expected failure to one message and exit status 1."""

    def invoke(self, ctx: click.Context) -> Any:
        if threading.current_thread() is threading.main_thread():
            # Unwind on SIGTERM as on Ctrl-C, so that partially written outputs are removed.
            signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            with report_to_stderr():
                return super().invoke(ctx)
        except UserError as error:
            message = str(error)
        except OSError as error:
            # With both streams on a terminal, the error cannot have come from either.
            if is_closed_pipe(error) and not (sys.stdout.isatty() and sys.stderr.isatty()):
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
                raise SystemExit(141) from None
            path_prefix = f"{error.filename}: " if error.filename else ""
            message = f"{path_prefix}{error.strerror or error}. Check the path, its permissions and the free space."
        except ModuleNotFoundError as error:
            module = (error.name or "").partition(".")[0]
            extra = next((name for name, modules in _MODULES_BY_EXTRA.items() if module in modules.split()), None)
            if sys.version_info[:2] > LATEST_PYTHON:
                current_version, supported_version = (
                    ".".join(map(str, parts)) for parts in (sys.version_info[:2], LATEST_PYTHON)
                )
                message = (
                    f"{module} is not installed, and Python {current_version} is unsupported: "
                    f"TensorFlow and LiteRT have no build for it. Use Python {supported_version}. "
                    "In the project's directory, `make demo` sets it up in .venv; "
                    f'or, with Python {supported_version}, run: pip install ".[host]"'
                )
            elif extra:
                message = (
                    f"This command needs the [{extra}] extra ({module} is not installed). "
                    f'In the project\'s directory, run: pip install --editable ".[{extra}]"'
                )
            else:
                raise
        raise click.ClickException(escape_lines(message))
