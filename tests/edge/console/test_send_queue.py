import msgspec
import pytest

from edge.console.protocol import BITS_PER_BYTE, AlarmMessage, EventMessage, ReplyMessage
from edge.console.send_queue import MAX_MARK_QUEUE_LENGTH, SendQueue
from tests.support.console_messages import FLUX, STATUS_WITH_ALL_FIELDS, encode_message

MARK = EventMessage(time_s=1, kind="mark", text="")


@pytest.fixture
def queue():
    return SendQueue(baud=115_200)


def drain_queue(queue, now_s):
    return list(iter(lambda: queue.get(now_s), None))


def test_messages_are_sent_in_priority_order_with_latest_flux(queue):
    alarm = AlarmMessage(time_s=1, kind="runaway", text="")
    latest_flux = msgspec.structs.replace(FLUX, time_s=62)
    for message in (MARK, STATUS_WITH_ALL_FIELDS, FLUX, latest_flux, alarm):
        queue.put(message, now_s=10)
    assert drain_queue(queue, now_s=10) == [alarm, STATUS_WITH_ALL_FIELDS, MARK, latest_flux]
    assert queue.dropped_count == 0


def test_status_replaces_queued_flux(queue):
    queue.put(FLUX, now_s=20)
    queue.put(STATUS_WITH_ALL_FIELDS, now_s=20)
    assert drain_queue(queue, now_s=20) == [STATUS_WITH_ALL_FIELDS]


def test_expired_messages_are_dropped_and_counted(queue):
    queue.put(STATUS_WITH_ALL_FIELDS, now_s=0)
    queue.put(FLUX, now_s=0)
    assert drain_queue(queue, now_s=1.5) == []
    assert queue.dropped_count == 2


def test_overflow_is_dropped_and_counted(queue):
    for _ in range(100):
        queue.put(EventMessage(time_s=1, kind="fault", text=""), now_s=2)
    assert len(drain_queue(queue, now_s=2)) + queue.dropped_count == 100
    assert queue.dropped_count > 0


@pytest.mark.parametrize(("baud", "max_flux_count"), [(115_200, 100), (19_200, 25)])
def test_120_hits_per_second_use_under_half_the_bandwidth(baud, max_flux_count):
    queue, messages, duration_s = SendQueue(baud), [], 10
    for hit_index in range(120 * duration_s):
        queue.put(FLUX if hit_index % 120 else STATUS_WITH_ALL_FIELDS, now_s=hit_index / 120)
        messages += drain_queue(queue, now_s=hit_index / 120)
    assert 0.8 * max_flux_count < messages.count(FLUX) <= max_flux_count
    assert sum(len(encode_message(message)) for message in messages) * BITS_PER_BYTE / duration_s < baud / 2


def test_burst_of_marks_neither_delays_other_replies_nor_displaces_refusals(queue):
    refusal, disarm_reply = ReplyMessage("mark", ok=False, text=""), ReplyMessage("disarm", ok=True, text="")
    for message in [refusal, *[MARK] * MAX_MARK_QUEUE_LENGTH, refusal, disarm_reply]:
        queue.put(message, now_s=0)
    assert [queue.get(now_s=0), queue.get(now_s=0)] == [disarm_reply, refusal]
    assert drain_queue(queue, now_s=60)[-1] == refusal
