"""The `hit2flux-edge` program."""

import click

from edge import __version__
from edge.cli import device, install, offline
from edge.cli.common import CommandGroup


@click.group(cls=CommandGroup, commands=[*device.COMMANDS, *install.COMMANDS, *offline.COMMANDS])
@click.version_option(__version__)
def main() -> None:
    """Predict boiling heat flux from acoustic emission (AE) on a Raspberry Pi, and control the heater interlock.

    `replay`, `backtest`, `bench` and commands with --emulate need no hardware.
    """
