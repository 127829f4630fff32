import threading

import pytest

from edge.console.command_queue import CommandQueue
from edge.console.commands import Command, CommandName, encode_command
from edge.console.link import ConsoleLink
from edge.console.protocol import AlarmMessage, ReplyMessage, decode_line
from edge.console.send_queue import MAX_QUEUE_LENGTH
from edge.status import AlarmEvent, AlarmType, Event, Prediction, State, Status
from tests.support.live_process import wait_until

BAUD = 4_000_000  # high, so that throttling does not slow the tests


@pytest.fixture
def commands():
    return CommandQueue()


class LineReader:
    """Accumulates the bytes from `port`. Each method returns everything received so far."""

    def __init__(self, port):
        self._port, self._data = port, b""

    def read_lines(self):
        self._data += self._port.read()
        return [line for line in map(decode_line, self._data.split(b"\n")) if line]

    def read_messages(self):
        return [line.message for line in self.read_lines()]


def test_alarm_event_is_sent_as_alarm_message(port, commands):
    with ConsoleLink(str(port.path), BAUD, commands) as link:
        link.send_event(AlarmEvent(time_s=1.0, alarm=AlarmType.RUNAWAY, cause="wall: rising"))
        expected = AlarmMessage(time_s=1.0, kind="runaway", text="wall: rising")
        assert wait_until(LineReader(port).read_messages) == [expected]


def test_command_is_received_and_reply_has_next_sequence_number(port, commands):
    reader, command = LineReader(port), Command(CommandName.RECORD_START)
    with ConsoleLink(str(port.path), BAUD, commands) as link:
        link.send_event(Event(time_s=1.0, kind="fault", text="port is open"))
        wait_until(reader.read_messages)  # opening the port discards earlier input
        port.write(encode_command("record start"))
        expected = ReplyMessage(command="record start", ok=False, text=repr(command))
        wait_until(
            lambda: (
                commands.execute_pending(lambda received: (False, repr(received))) or expected in reader.read_messages()
            )
        )
    assert [line.sequence for line in reader.read_lines()] == [1, 2]


def test_close_stops_threads(port, commands):
    with ConsoleLink(str(port.path), BAUD, commands) as link:
        link.send_event(Event(time_s=1.0, kind="fault", text="port is open"))
        wait_until(LineReader(port).read_messages)
    wait_until(lambda: not any(thread.name.startswith("console") for thread in threading.enumerate()))


def test_flux_inherits_simulated_flag_from_status(port, commands):
    reader = LineReader(port)

    def send_and_read_flux():
        link.send_flux(1.0, Prediction(flux_w_cm2=50.0, low_w_cm2=40.0, high_w_cm2=60.0, state=State.OK))
        return [message for message in reader.read_messages() if message.flux_w_cm2 == 50]

    with ConsoleLink(str(port.path), BAUD, commands) as link:
        link.send_status(Status(time_s=1.0, simulated=True, state=State.NO_HITS))
        assert wait_until(send_and_read_flux)[0].simulated


def test_link_counts_dropped_lines_and_recovers_when_reading_resumes(port, commands):
    reader, enqueued_texts, long_text = LineReader(port), [], "x" * 500

    def send_event(text):
        enqueued_texts.append(text)
        link.send_event(Event(time_s=1.0, kind="fault", text=text))

    with ConsoleLink(str(port.path), BAUD, commands) as link:
        wait_until(lambda: [send_event(long_text) for _ in range(3)] and link.dropped > MAX_QUEUE_LENGTH + 6)
        commands.open_interlock = lambda _: enqueued_texts.append("Disarmed") or long_text
        port.write(b"disarm\r")
        wait_until(lambda: "Disarmed" in enqueued_texts)

        wait_until(lambda: send_event("again") or any(message.text == "again" for message in reader.read_messages()))
        send_event("last")
        wait_until(lambda: reader.read_messages()[-1].text == "last")

    lines = reader.read_lines()
    assert {line.message.text for line in lines} == {long_text, "again", "last"}
    assert lines[-1].sequence == len(enqueued_texts)  # so the receiver's count of lost lines is exact
    # Only a line whose write timed out after its last byte can be both counted as dropped and received.
    assert 0 <= link.dropped + len(lines) - len(enqueued_texts) <= 1


def test_missing_or_disconnected_port_is_reopened(port, commands):
    port.disconnect()
    with ConsoleLink(str(port.path), BAUD, commands) as link:
        for attempt in ("first", "second"):
            wait_until(lambda: link.port_error)
            link.send_event(Event(time_s=1.0, kind="fault", text=attempt))
            port.connect()
            assert wait_until(LineReader(port).read_messages)[-1].text == attempt
            port.disconnect()


@pytest.mark.parametrize(
    "data",
    [b"disarm\r" + b"status\r" * 100, b"status\r" * 100 + b"disarm\r", encode_command("arm") + b"disarm now\r"],
    ids=["first", "last", "after arm"],
)
def test_disarm_acts_without_the_main_thread(port, commands, data):
    disarm_reasons, executed_names = [], set()
    commands.open_interlock = lambda reason: disarm_reasons.append(reason) or "Off."
    with ConsoleLink(str(port.path), BAUD, commands) as link:
        link.send_event(Event(time_s=1.0, kind="fault", text="port is open"))
        wait_until(LineReader(port).read_messages)
        port.write(data)
        wait_until(lambda: disarm_reasons)
        commands.execute_pending(lambda command: executed_names.add(command.name) or (True, ""))
    assert executed_names <= {CommandName.STATUS}


def test_each_of_300_marks_in_one_write_is_executed_and_answered(port, commands):
    reader, marks = LineReader(port), []

    def execute_mark(command):
        marks.append(command.text)
        link.send_event(Event(time_s=1.0, kind="mark", text=command.text))
        return True, "Marked."

    with ConsoleLink(str(port.path), BAUD, commands) as link:
        link.send_event(Event(time_s=1.0, kind="fault", text="port is open"))
        wait_until(reader.read_messages)
        port.write(b"".join(b"mark %d\r" % index for index in range(300)))
        wait_until(lambda: commands.execute_pending(execute_mark) or len(reader.read_lines()) + link.dropped == 601)
    assert (marks, link.dropped) == (list(map(str, range(300))), 0)
