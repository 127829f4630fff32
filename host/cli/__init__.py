"""The `hit2flux` program."""

import click

from edge import __version__
from edge.cli.common import CommandGroup
from firmware_tools import cli as pi
from host.cli import analysis, data, models, quickstart, study


@click.group(
    cls=CommandGroup,
    commands=[
        *quickstart.COMMANDS,
        *data.COMMANDS,
        *analysis.COMMANDS,
        *models.COMMANDS,
        *study.COMMANDS,
        *pi.COMMANDS,
    ],
)
@click.version_option(__version__)
def main() -> None:
    """Predict boiling heat flux from acoustic emission (AE): import, analyze, train, and deploy to a Raspberry Pi.

    A hit is one AE waveform, triggered by a threshold. A run is a file with one test's hits and temperatures. A hit's
    label is the reference heat flux, from the thermocouples. A rig file describes the heater block, the sensors and the
    alarms.

    To get started, run `hit2flux demo`.
    """
