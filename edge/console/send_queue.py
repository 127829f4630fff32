"""The bounded priority queue of outgoing messages, each of which expires after a time to live (TTL)."""

import math
from collections import deque

from edge.console.commands import CommandName
from edge.console.protocol import BITS_PER_BYTE, AlarmMessage, EventMessage, FluxMessage, Message, ReplyMessage
from edge.status import Status

MIN_FLUX_INTERVAL_S = 0.1
FLUX_LINE_BYTES = 130
MAX_FLUX_BANDWIDTH_FRACTION = 0.15  # at a low baud rate, flux is sent less often
MAX_QUEUE_LENGTH = 64
MAX_MARK_QUEUE_LENGTH = 4096  # the second half is reserved for refusals
MARK_LINE_BYTES = 400  # a long mark's event, with an allowance for the lines that have priority
READING_TTL_S = 1.0  # status and flux
TEXT_TTL_S = 10.0  # alarms, events and replies

_QueueEntry = tuple[Message, float]  # a message and its expiry time in seconds


class SendQueue:
    """Orders messages for a link of `baud` bit/s: alarms, the status, events and replies, marks, then flux.

    The events and replies of marks have their own queue, so that a burst of marks delays and displaces no other line.
    Every `now_s` is on the same monotonic clock.
    """

    def __init__(self, baud: int) -> None:
        self.dropped_count = 0
        flux_line_duration_s = FLUX_LINE_BYTES * BITS_PER_BYTE / baud
        self._flux_interval_s = max(MIN_FLUX_INTERVAL_S, flux_line_duration_s / MAX_FLUX_BANDWIDTH_FRACTION)
        self._next_flux_s = 0.0
        self._alarm_queue: deque[_QueueEntry] = deque(maxlen=MAX_QUEUE_LENGTH)
        self._status_queue: deque[_QueueEntry] = deque(maxlen=1)
        self._text_queue: deque[_QueueEntry] = deque(maxlen=MAX_QUEUE_LENGTH)
        self._mark_queue: deque[_QueueEntry] = deque(maxlen=MAX_MARK_QUEUE_LENGTH)
        self._mark_line_duration_s = MARK_LINE_BYTES * BITS_PER_BYTE / baud
        self._flux_queue: deque[_QueueEntry] = deque(maxlen=1)

    def put(self, message: Message, now_s: float) -> bool:
        """Enqueue `message`, and return whether to wake the writer: False if the queue did not grow."""
        if isinstance(message, FluxMessage):
            was_empty = not self._flux_queue
            self._flux_queue.append((message, now_s + READING_TTL_S))
            return was_empty
        if isinstance(message, Status):
            self._flux_queue.clear()  # a queued flux is older than the status, and would be sent after it
            queue, ttl_s = self._status_queue, READING_TTL_S
        elif _is_mark_message(message):
            queue, ttl_s = self._mark_queue, TEXT_TTL_S + len(self._mark_queue) * self._mark_line_duration_s
            is_refusal = isinstance(message, ReplyMessage) and not message.ok
            if len(queue) >= MAX_MARK_QUEUE_LENGTH // 2 and not is_refusal:
                self.dropped_count += 1
                return False
        else:
            queue, ttl_s = self._alarm_queue if isinstance(message, AlarmMessage) else self._text_queue, TEXT_TTL_S
        if len(queue) == queue.maxlen:
            self.dropped_count += 1
        queue.append((message, now_s + ttl_s))
        return True

    def get(self, now_s: float) -> Message | None:
        """Remove and return the highest-priority message that is due at `now_s`, or None. Drops expired messages."""
        for queue in (self._alarm_queue, self._status_queue, self._text_queue, self._mark_queue, self._flux_queue):
            while queue and (queue is not self._flux_queue or now_s >= self._next_flux_s):
                message, expiry_s = queue.popleft()
                if now_s > expiry_s:
                    self.dropped_count += 1
                    continue
                if queue is self._flux_queue:
                    self._next_flux_s = now_s + self._flux_interval_s
                return message
        return None

    def get_wait_time_s(self, now_s: float) -> float:
        """After `get` has returned None, return the seconds until the queued flux is due (infinity if none)."""
        return self._next_flux_s - now_s if self._flux_queue else math.inf


def _is_mark_message(message: EventMessage | ReplyMessage) -> bool:
    return (message.kind if isinstance(message, EventMessage) else message.command) == CommandName.MARK
