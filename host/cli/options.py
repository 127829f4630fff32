"""The arguments and options that several workstation commands share."""

from collections.abc import Callable
from typing import Any

import click

from edge.cli.common import PATH, FiniteRange
from host.training.options import DEFAULT_WINDOW

WINDOW_RANGE = click.IntRange(1, 100)

runs_argument = click.argument("run_paths", type=PATH, nargs=-1, required=True, metavar="RUN...")
report_option = click.option(
    "--report", "report_path", type=PATH, metavar="FILE.html", help="Also write an HTML report with plots."
)
seed_option = click.option(
    "--seed", type=click.IntRange(0, 2**31 - 1), default=0, show_default=True, metavar="N", help="Random seed."
)


def make_window_option(help_text: str) -> Callable[..., Any]:
    """Return the option --window, with its default."""
    return click.option(
        "--window", type=WINDOW_RANGE, default=DEFAULT_WINDOW, show_default=True, metavar="N", help=help_text
    )


def make_max_frequency_option(default_text: str) -> Callable[..., Any]:
    """Return the option --max-frequency. `default_text` describes its default."""
    return click.option(
        "--max-frequency",
        "max_frequency_hz",
        type=FiniteRange(0, 1e9, min_open=True),
        metavar="HZ",
        help=f"Upper frequency limit of the AE input, in Hz.  [default: {default_text}]",
    )
