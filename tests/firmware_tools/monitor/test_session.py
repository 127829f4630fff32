from datetime import datetime

import pytest

from edge.console.protocol import ReplyMessage
from firmware_tools.monitor.session import MonitorSession
from firmware_tools.monitor.state import MonitorEvent, MonitorEventType, MonitorState
from tests.support.console_messages import STATUS, ManualClock, encode_message


class FakeConnection:
    def __init__(self):
        self.port_error, self.unread_lines, self.sent_commands = None, [], []

    def read_lines(self):
        lines, self.unread_lines = self.unread_lines, []
        return lines

    def send_command(self, text):
        if not self.port_error:
            self.sent_commands.append(text)
        return not self.port_error


@pytest.fixture
def clock():
    return ManualClock()


@pytest.fixture
def connection():
    return FakeConnection()


@pytest.fixture
def session(connection, clock):
    return MonitorSession(connection, MonitorState(span_s=120), clock)


def test_clock_command_is_sent_until_acknowledged_and_after_restart(session, connection, clock):
    raw_lines = [
        b"login:",
        encode_message(STATUS, sequence=1),
        encode_message(STATUS, sequence=2),
        encode_message(ReplyMessage(command="clock", ok=True, text=""), sequence=3),
        encode_message(STATUS, sequence=4),
        encode_message(STATUS, sequence=1, session_id="bbbbbb"),
    ]
    sent_counts = []
    for raw_line in raw_lines:
        connection.unread_lines = [raw_line]
        clock.now_s += 1
        assert not any(isinstance(entry, ReplyMessage) for entry in session.poll_entries())
        sent_counts.append(len(connection.sent_commands))
    assert sent_counts == [0, 1, 2, 2, 2, 3]
    assert datetime.fromisoformat(connection.sent_commands[0].removeprefix("clock ")).tzinfo


def test_command_is_not_queued_while_port_is_closed(session, connection, clock):
    connection.port_error = "it was unplugged"
    assert "not sent" in session.send_command("arm")[0].text
    connection.port_error, clock.now_s = None, 10
    assert session.poll_entries() == []
    assert connection.sent_commands == []


def test_reply_timeout_is_reported(session, connection, clock):
    session.send_command("disarm")
    clock.now_s = 10
    expected_text = "`disarm` got no reply within 3 s, and may not have been executed."
    assert session.poll_entries() == [MonitorEvent(MonitorEventType.COMMAND, expected_text)]
    assert connection.sent_commands == ["disarm"]


def test_unknown_command_fails_without_being_sent(session, connection):
    assert "Unknown command" in session.send_command("armm")[0].text
    assert session.failed_commands == ["armm"]
    assert connection.sent_commands == []


def test_error_reply_to_noise_does_not_fail_pending_command(session, connection):
    session.send_command("Arm")
    connection.unread_lines = [
        encode_message(ReplyMessage(command="", ok=False, text="Unknown command."), sequence=1),
        encode_message(ReplyMessage(command="arm", ok=True, text="Armed."), sequence=2),
    ]
    session.poll_entries()
    assert connection.sent_commands == ["Arm"]
    assert session.failed_commands == []
    assert session.pending_commands == []
