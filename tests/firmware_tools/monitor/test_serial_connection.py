from contextlib import closing

import pytest

from firmware_tools.monitor.serial_connection import SerialConnection
from tests.support.console_messages import ManualClock
from tests.support.live_process import wait_until


@pytest.fixture
def clock():
    return ManualClock()


@pytest.fixture
def connection(port, clock):
    with closing(SerialConnection(str(port.path), baud=115_200, clock=clock)) as connection:
        yield connection


@pytest.fixture(params=["first_connection", "reconnection"])
def read_lines(request, port, connection, clock):
    """A function that advances the clock and reads the open `connection`."""

    def advance_clock_and_read(elapsed_s=0.5):
        clock.now_s += elapsed_s
        return connection.read_lines()

    if request.param == "reconnection":
        advance_clock_and_read()
        port.disconnect()
        advance_clock_and_read()
        assert connection.port_error
        port.connect()
    assert advance_clock_and_read() == advance_clock_and_read() == []
    assert connection.port_error is None
    return advance_clock_and_read


def test_split_line_is_reassembled(port, read_lines):
    port.write(b"one\ntw")
    assert wait_until(read_lines) == [b"one"]
    port.write(b"o\n")
    assert wait_until(read_lines) == [b"two"]


def test_data_buffered_during_suspension_is_discarded(port, read_lines):
    port.write(b"old\n")
    assert [read_lines(elapsed_s) for elapsed_s in (60, 0.01, 0.01)] == [[], [], []]
    port.write(b"new\n")
    assert wait_until(read_lines) == [b"new"]


def test_disconnection_is_reported_and_rejects_commands(port, connection, read_lines):
    port.disconnect()
    assert read_lines() == []
    assert "unplugged" in connection.port_error
    assert read_lines() == []
    assert "no such port" in connection.port_error
    assert not connection.send_command("arm")
