"""The types and ranges of the options for reading lab files, which the command line and `host.api` both check.

This module imports no library but click, so that `--help` stays fast.
"""

from typing import Any

import click

from edge.cli.common import FiniteRange

_SECONDS = FiniteRange(-1e9, 1e9)


class _ClockOffset(click.ParamType):
    """A number of seconds, or "auto"."""

    name = "S|auto"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        """Return "auto", or `value` as a finite number."""
        if str(value).lower() == "auto":
            return "auto"
        try:
            return _SECONDS.convert(value, param, ctx)
        except click.BadParameter:
            self.fail(f"{value!r} is neither auto nor a number of seconds from -1e9 to 1e9.", param, ctx)


OPTION_TYPES: dict[str, click.ParamType] = {
    "channel": click.IntRange(0),
    "sample_rate": FiniteRange(1, 1e9),
    "gain_db": FiniteRange(0, 120),
    "clip_samples": click.IntRange(16, 1 << 20),
    "clock_offset": _ClockOffset(),
    "chf_time": _SECONDS,
    "temperature_unit": click.Choice(["C", "K", "F"], case_sensitive=False),
    "flux_unit": click.Choice(["W/cm2", "W/m2", "kW/m2", "MW/m2", "W/mm2", "kW/cm2"], case_sensitive=False),
    "date_order": click.Choice(["dmy", "mdy", "ymd"], case_sensitive=False),
}
