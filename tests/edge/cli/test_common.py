import signal
import sys

import click
import pytest

from edge.cli.common import CommandGroup
from tests.support.windows_pipes import emulate_windows_pipe_error


@pytest.fixture
def invoke_failing_command(monkeypatch, tmp_path):
    """Runs a command that raises the given error, with standard output redirected to a file."""
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def invoke_command(error):
        def raise_error():
            raise error

        with (tmp_path / "stdout").open("w") as stdout, monkeypatch.context() as patch:
            patch.setattr(sys, "stdout", stdout)
            CommandGroup(commands=[click.Command("fail", callback=raise_error)])(["fail"], standalone_mode=False)

    return invoke_command


def test_closed_pipe_on_windows_exits_without_a_message(invoke_failing_command, monkeypatch):
    with pytest.raises(SystemExit, match="141"):
        invoke_failing_command(emulate_windows_pipe_error(monkeypatch))


def test_invalid_path_on_windows_is_reported(invoke_failing_command, monkeypatch):
    error = emulate_windows_pipe_error(monkeypatch)
    error.filename = "run?.csv"
    with pytest.raises(click.ClickException, match=r"run\?\.csv: Invalid argument"):
        invoke_failing_command(error)
