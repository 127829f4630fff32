import re

import click
import pytest
from click.testing import CliRunner

from edge.cli import main as edge_program
from host.cli import main as host_program
from host.readers.dates import DATE_ORDERS
from host.readers.option_types import OPTION_TYPES
from host.readers.units import W_CM2_PER_UNIT

parametrize_programs = pytest.mark.parametrize("program", [host_program, edge_program], ids=["host", "edge"])


@parametrize_programs
def test_command_summaries_are_not_truncated(program):
    listing = CliRunner().invoke(program, ["--help"], terminal_width=78).stdout.partition("Commands:")[2]
    assert listing and "..." not in listing


@parametrize_programs
def test_every_option_has_help_and_a_readable_range(program):
    for name, command in program.commands.items():
        assert all(option.help for option in command.params if isinstance(option, click.Option)), name
        assert not re.search(r"INTEGER RANGE|000\.0", CliRunner().invoke(program, [name, "--help"]).stdout), name


def test_choices_are_those_that_the_readers_support():
    assert OPTION_TYPES["flux_unit"].choices == tuple(W_CM2_PER_UNIT)
    assert OPTION_TYPES["date_order"].choices == DATE_ORDERS
