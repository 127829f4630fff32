import random

from edge.console.protocol import AlarmMessage, EventMessage
from edge.status import Status
from firmware_tools.monitor.state import STALE_TIMEOUT_S, MonitorEventType, MonitorState
from tests.support.console_messages import STATUS, encode_message, make_monitor_state, make_status


def test_staleness_is_reported_once():
    state = make_monitor_state(STATUS)
    events = state.check_staleness(STALE_TIMEOUT_S + 1) + state.check_staleness(STALE_TIMEOUT_S + 2)
    assert [event.kind for event in events] == [MonitorEventType.STALE]


def test_alarm_is_latched_from_its_message_until_newer_status_clears_it():
    messages = [
        STATUS,
        AlarmMessage(time_s=1.5, kind="runaway", text="cause"),
        make_status(time_s=1.4),
        make_status(time_s=2, alarms=("runaway",)),
        make_status(time_s=3),
    ]
    alarm_names = [make_monitor_state(*messages[:message_count]).get_alarm_names() for message_count in range(1, 6)]
    assert alarm_names == [[], ["runaway"], ["runaway"], ["runaway"], []]


def test_sequence_gap_is_counted():
    state = MonitorState(span_s=120)
    state.process_line(encode_message(STATUS, sequence=500), now_s=0)
    state.process_line(encode_message(STATUS, sequence=503), now_s=0)
    assert state.lost_line_count == 2


def test_duplicate_line_is_ignored():
    state = MonitorState(span_s=120)
    state.process_line(encode_message(STATUS, sequence=503), now_s=0)
    assert state.process_line(encode_message(STATUS, sequence=503), now_s=0) == []
    assert state.lost_line_count == 0


def test_restart_clears_status_without_counting_lost_lines():
    state = MonitorState(span_s=120)
    state.process_line(encode_message(make_status(alarms=("runaway",)), sequence=500), now_s=0)
    first_line = encode_message(EventMessage(time_s=0, kind="recording", text="b"), sequence=1, session_id="bbbbbb")
    assert state.process_line(first_line, now_s=0.1)[0].kind is MonitorEventType.RESTART
    assert state.get_fresh_status(now_s=0.1) is None
    assert state.lost_line_count == 0
    state.process_line(encode_message(make_status(flux_w_cm2=1.0), sequence=2, session_id="bbbbbb"), now_s=0.2)
    assert state.get_fresh_status(now_s=0.2).flux_w_cm2 == 1


def test_corrupted_stream_yields_only_sent_values_and_exact_loss_count():
    def make_indexed_status(index):
        return make_status(time_s=index, flux_w_cm2=index / 4)

    rng, state = random.Random(2), MonitorState(span_s=120)
    first_line, *inner_lines, last_line = (
        encode_message(make_indexed_status(index), sequence=index) for index in range(2001)
    )
    stream = bytearray(b"".join(inner_lines))
    for _ in range(1500):
        offset = rng.randrange(len(stream))
        stream[offset : offset + rng.choice([0, 1, 1, 40, 400])] = rng.randbytes(rng.choice([0, 1, 1, 30]))
    raw_lines = (first_line + bytes(stream) + last_line).split(b"\n")
    entries = [entry for raw_line in raw_lines for entry in state.process_line(raw_line, now_s=0)]
    statuses = [entry for entry in entries if isinstance(entry, Status)]
    assert all(status == make_indexed_status(status.time_s) for status in statuses)
    assert 500 < len(statuses) < 1500
    assert len(statuses) + state.lost_line_count == 2001
