"""`hit2flux monitor`, with its output piped."""

import csv
import threading
from typing import NamedTuple

import pytest
from click.testing import CliRunner
from serial.tools import list_ports
from serial.tools.list_ports_common import ListPortInfo

from edge.console.command_queue import CommandQueue
from edge.console.commands import Command, CommandName, encode_command
from edge.console.link import ConsoleLink
from edge.status import Event
from firmware_tools.cli import monitor
from tests.support.console_messages import ESCAPED_INJECTION_TEXT, INJECTION_TEXT, STATUS
from tests.support.null_modem import NullModem, PseudoTerminalPort


class FakeRuntime(NamedTuple):
    port_name: str  # the workstation's end
    received_commands: list[Command]


@pytest.fixture
def runtime(tmp_path):
    """A console that sends statuses, rejects `arm` and reports each command as an event."""
    received_commands, stop_requested = [], threading.Event()

    commands = CommandQueue()

    def execute_command(command):
        received_commands.append(command)
        link.send_event(Event(time_s=1.0, kind=command.name, text=command.text))
        return command.name is not CommandName.ARM, "Reply text."

    def serve_commands():
        while not stop_requested.wait(0.05):
            link.send_status(STATUS)
            commands.execute_pending(execute_command)

    commands.open_interlock = lambda _: execute_command(Command(CommandName.DISARM))[1]
    with (
        NullModem(tmp_path / "pi", tmp_path / "laptop") as modem,
        ConsoleLink(str(modem.pi.path), 115_200, commands) as link,
    ):
        thread = threading.Thread(target=serve_commands)
        thread.start()
        yield FakeRuntime(str(modem.laptop.path), received_commands)
        stop_requested.set()
        thread.join()


def make_port_info(device, *, description="n/a", usb_vendor_id=None):
    port_info = ListPortInfo(device, skip_link_detection=True)
    port_info.description, port_info.vid = description, usb_vendor_id
    return port_info


def get_port_listing():
    """Run `monitor` without a port in this process, where `comports` can be patched, and return its output."""
    result = CliRunner().invoke(monitor, catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


def test_piped_output_is_plain_text_and_is_logged(hit2flux, runtime, tmp_path):
    log_path = tmp_path / "log.csv"
    command = f"mark {INJECTION_TEXT}"
    result = hit2flux("monitor", runtime.port_name, "--send", command, "--csv", log_path, "--duration", 1)
    assert "flux 84.2 W/cm2 (78.1 to 90.3)" in result.stdout
    assert "\x1b" not in result.stdout
    assert {command.name for command in runtime.received_commands} == {CommandName.CLOCK, CommandName.MARK}
    with log_path.open(encoding="utf-8", newline="") as file:
        assert f"'{ESCAPED_INJECTION_TEXT}" in [row["text"] for row in csv.DictReader(file)]


def test_existing_log_is_not_overwritten(hit2flux, tmp_path):
    log_path = tmp_path / "log.csv"
    log_path.write_text("existing")
    result = hit2flux("monitor", tmp_path / "absent", "--csv", log_path, "--duration", 0.3, ok=False)
    assert "already exists" in result.stderr
    assert log_path.read_text() == "existing"


def test_rejected_command_fails_and_skips_remaining_commands(hit2flux, runtime):
    result = hit2flux("monitor", runtime.port_name, "--send", "arm", "--send", "mark armed", ok=False)
    assert "arm refused: Reply text." in result.stdout
    assert CommandName.MARK not in {command.name for command in runtime.received_commands}


def test_disarm_is_sent_after_a_failed_command(runtime):
    result = CliRunner().invoke(monitor, [runtime.port_name, "--send", "arm", "--send", "disarm now"])
    assert "`arm` did not succeed" in str(result.exception)
    assert Command(CommandName.DISARM) in runtime.received_commands


def test_disarm_is_sent_to_a_pi_that_sends_no_status(tmp_path, monkeypatch):
    monkeypatch.setattr("firmware_tools.monitor.session.REPLY_TIMEOUT_S", 0.05)
    port = PseudoTerminalPort(tmp_path / "tty")
    result = CliRunner().invoke(monitor, [str(port.path), "--send", "Disarm now"])
    assert (port.read(), result.exit_code) == (encode_command("disarm"), 1)
    port.disconnect()


def test_missing_port_is_an_error(hit2flux, tmp_path):
    assert "no such port" in hit2flux("monitor", tmp_path / "absent", "--duration", 0.3, ok=False).stderr


def test_port_listing_reports_no_ports(monkeypatch):
    monkeypatch.setattr(list_ports, "comports", list)
    assert get_port_listing() == "No serial ports were found. Plug in the USB serial adapter, and try again.\n"


def test_port_listing_suggests_usb_adapter(monkeypatch):
    ports = [make_port_info("/dev/ttyUSB0", description="CP2102", usb_vendor_id=0x10C4), make_port_info("/dev/ttyS0")]
    monkeypatch.setattr(list_ports, "comports", lambda: ports)
    assert get_port_listing().splitlines() == [
        "/dev/ttyS0",
        "/dev/ttyUSB0  CP2102",
        "",
        "Monitor one with: hit2flux monitor /dev/ttyUSB0",
    ]
