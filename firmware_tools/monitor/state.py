"""The Pi's state, reconstructed from the lines with valid checksums. Times are on the workstation's monotonic clock."""

import math
from collections import deque
from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

import msgspec

from edge.console.protocol import AlarmMessage, EventMessage, FluxMessage, Message, ReplyMessage, decode_line
from edge.status import State, Status

STALE_TIMEOUT_S = 2.5  # tolerates exactly one lost status line
MAX_TREND_POINTS = 1500  # bounds the frame time, and therefore the alarm latency, at a long span
MAX_TREND_MARKERS = 200  # of alarms, and of marks


class TrendPoint(NamedTuple):
    """A point of the trend chart. None is unknown."""

    time_s: float
    flux_w_cm2: float | None = None
    low_w_cm2: float | None = None
    high_w_cm2: float | None = None
    reference_w_cm2: float | None = None
    is_low_confidence: bool = False
    wall_c: float | None = None


class TrendMarker(NamedTuple):
    """An alarm or a user's mark on the trend chart."""

    time_s: float
    label: str
    is_alarm: bool


class MonitorEventType(StrEnum):
    """The values appear in the CSV log's `kind` column."""

    STALE = "stale"
    RESTART = "restart"
    LINES_LOST = "lost"
    PORT = "port"
    COMMAND = "command"


class MonitorEvent(msgspec.Struct, frozen=True):
    """A log entry that the monitor generates itself."""

    kind: MonitorEventType
    text: str


LogEntry = Message | MonitorEvent


class MonitorState:
    """The latest status, the alarms, the line counters and the last `span_s` seconds of the trend."""

    def __init__(self, span_s: float) -> None:
        self.span_s = span_s
        self.session_id: str | None = None
        self.last_status: Status | None = None  # updated with any newer flux; it may be stale
        self.last_status_time_s = -math.inf
        self.lost_line_count = 0  # gaps in the sequence numbers
        self.corrupt_line_count = 0  # received lines that could not be decoded
        self.trend: deque[TrendPoint] = deque()
        self._alarm_markers: deque[TrendMarker] = deque(maxlen=MAX_TREND_MARKERS)
        self._mark_markers: deque[TrendMarker] = deque(maxlen=MAX_TREND_MARKERS)
        self._alarm_messages: dict[str, AlarmMessage] = {}
        self._last_sequence = 0
        self._was_fresh = False

    @property
    def markers(self) -> list[TrendMarker]:
        """The latest alarms and marks, including any that are older than `span_s`."""
        return [*self._alarm_markers, *self._mark_markers]

    def get_fresh_status(self, now_s: float) -> Status | None:
        """Return the last status, or None if it is older than `STALE_TIMEOUT_S` at `now_s`."""
        return self.last_status if now_s - self.last_status_time_s <= STALE_TIMEOUT_S else None

    def get_alarm_names(self) -> list[str]:
        """Return the latched alarms, including those whose ALARM line is newer than the last status."""
        status_alarms = self.last_status.alarms if self.last_status else ()
        return list(dict.fromkeys([*status_alarms, *self._alarm_messages]))

    def process_line(self, raw_line: bytes, now_s: float) -> list[LogEntry]:
        """Update the state from `raw_line`, received at `now_s`, and return the resulting log entries."""
        line = decode_line(raw_line)
        if line is None:
            self.corrupt_line_count += 1
            return []
        entries: list[LogEntry] = []
        if line.session != self.session_id:
            if self.session_id is not None:
                entries.append(MonitorEvent(MonitorEventType.RESTART, "The runtime has restarted."))
            self.session_id, self.last_status, self.last_status_time_s = line.session, None, -math.inf
            self._alarm_messages.clear()
        elif line.sequence <= self._last_sequence:
            return []  # a duplicate
        elif missing_count := line.sequence - self._last_sequence - 1:
            self.lost_line_count += missing_count
            text = f"Lines lost: {missing_count} ({self.lost_line_count} in total)."
            entries.append(MonitorEvent(MonitorEventType.LINES_LOST, text))
        self._last_sequence = line.sequence
        self._apply_message(line.message, now_s)
        self._was_fresh |= self.get_fresh_status(now_s) is not None
        return [*entries, line.message]

    def check_staleness(self, now_s: float) -> list[LogEntry]:
        """Return one event on the first call after the status has become stale, and otherwise none."""
        if not self._was_fresh or self.last_status is None or self.get_fresh_status(now_s):
            return []
        self._was_fresh = False
        text = f"No status received from the Pi for {STALE_TIMEOUT_S:g} s. Its values are unknown."
        return [MonitorEvent(MonitorEventType.STALE, text)]

    def _apply_message(self, message: Message, now_s: float) -> None:
        match message:
            case AlarmMessage():
                self._add_alarm_markers([message.kind], now_s)
                self._alarm_messages[message.kind] = message
                return
            case EventMessage(kind="mark"):
                self._mark_markers.append(TrendMarker(now_s, message.text, is_alarm=False))
                return
            case EventMessage() | ReplyMessage():
                return
            case Status():
                if self.get_fresh_status(now_s):  # an ALARM line may have been lost; otherwise the time is unknown
                    self._add_alarm_markers(message.alarms, now_s)
                self.last_status, self.last_status_time_s = message, now_s
                # Alarms have priority in the send queue, so an older status can arrive after one.
                self._alarm_messages = {
                    name: alarm
                    for name, alarm in self._alarm_messages.items()
                    if name in message.alarms or alarm.time_s > message.time_s
                }
            case FluxMessage() if status := self.get_fresh_status(now_s):
                self.last_status = msgspec.structs.replace(
                    status,
                    state=message.state,
                    flux_w_cm2=message.flux_w_cm2,
                    low_w_cm2=message.low_w_cm2,
                    high_w_cm2=message.high_w_cm2,
                )
        self._update_trend(now_s)

    def _add_alarm_markers(self, alarm_names: Iterable[str], now_s: float) -> None:
        latched_names = self.get_alarm_names()
        self._alarm_markers.extend(
            TrendMarker(now_s, name, is_alarm=True) for name in alarm_names if name not in latched_names
        )

    def _update_trend(self, now_s: float) -> None:
        is_due = not self.trend or now_s - self.trend[-1].time_s >= self.span_s / MAX_TREND_POINTS
        if is_due and (status := self.get_fresh_status(now_s)):
            values = status.flux_w_cm2, status.low_w_cm2, status.high_w_cm2, status.reference_w_cm2
            self.trend.append(
                TrendPoint(now_s, *values, is_low_confidence=status.state is not State.OK, wall_c=status.wall_c)
            )
            while self.trend[0].time_s < now_s - self.span_s:
                self.trend.popleft()
