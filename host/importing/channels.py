"""The channel of a run. This module needs only the base install."""

from edge.errors import UserError
from edge.runs import Run


def get_channel(run: Run) -> int:
    """Return the channel number of `run`, or 1 if it records none."""
    return 1 if run.info.channel is None else run.info.channel


def check_channel(run: Run, channel: int | None) -> None:
    """Raise UserError unless `channel` is None or the channel of `run`."""
    if channel not in (None, get_channel(run)):
        raise UserError(f"{run.path} holds only channel {get_channel(run)}, not {channel}. Leave out --channel.")
