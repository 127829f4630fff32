"""Updates the monitor's state from the connection, and tracks each command until its reply or timeout."""

import time
from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple

from edge.console.commands import COMMAND_SPECS, CommandName, is_disarm_command, parse_command
from edge.console.protocol import ReplyMessage
from edge.status import Status
from firmware_tools.monitor.serial_connection import SerialConnection
from firmware_tools.monitor.state import LogEntry, MonitorEvent, MonitorEventType, MonitorState

REPLY_TIMEOUT_S = 3.0
CLOCK_RETRY_INTERVAL_S = 1.0
STATUS_KEYWORDS = COMMAND_SPECS[CommandName.STATUS].keywords
_CLOCK_KEYWORDS = COMMAND_SPECS[CommandName.CLOCK].keywords


class PendingCommand(NamedTuple):
    """A sent command that has no reply yet."""

    text: str
    keywords: str  # the expected `ReplyMessage.command`
    deadline_s: float


class _RunKey(NamedTuple):
    session_id: str | None
    run_name: str | None


class MonitorSession:
    """Applies the lines from `connection` to `state`, and sends commands. `clock` returns monotonic seconds."""

    def __init__(
        self, connection: SerialConnection, state: MonitorState, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.connection, self.state = connection, state
        self.failed_commands: list[str] = []  # rejected, not sent or timed out
        self.pending_commands: list[PendingCommand] = []
        self._clock = clock
        self._had_port_error = False
        self._timestamped_run: _RunKey | None = None  # the last run for which the Pi acknowledged `clock`
        self._next_clock_command_s = 0.0

    def poll_entries(self) -> list[LogEntry]:
        """Read the connection once, with its read timeout, and return the new log entries."""
        raw_lines = self.connection.read_lines()
        now_s = self._clock()
        entries = [entry for raw_line in raw_lines for entry in self.state.process_line(raw_line, now_s)]
        entries = [entry for entry in entries if not self._resolve_pending_command(entry)]
        entries += self.state.check_staleness(now_s)
        port_error = self.connection.port_error
        if bool(port_error) != self._had_port_error:
            text = f"Cannot use the port: {port_error}. Retrying." if port_error else "The port is open."
            entries.append(MonitorEvent(MonitorEventType.PORT, text))
        self._had_port_error = bool(port_error)
        while self.pending_commands and self.pending_commands[0].deadline_s < now_s:
            reason = f"got no reply within {REPLY_TIMEOUT_S:g} s, and may not have been executed"
            entries.append(self._record_failure(self.pending_commands.pop(0).text, reason))
        self._send_clock_command(now_s)
        return entries

    def send_command(self, text: str) -> list[LogEntry]:
        """Validate and send the command line `text`. Return the error entry if it fails immediately, else none."""
        parsed = parse_command(text)
        if isinstance(parsed, ReplyMessage) and not parsed.ok:
            self.failed_commands.append(text)
            return [parsed]
        if is_disarm_command(text):
            text = COMMAND_SPECS[CommandName.DISARM].keywords  # a 0.1.0 runtime rejects `disarm now`
        if not self.connection.send_command(text):
            return [self._record_failure(text, "was not sent: the port is not open")]
        keywords = parsed.command if isinstance(parsed, ReplyMessage) else parsed.keywords
        self.pending_commands.append(PendingCommand(text, keywords, self._clock() + REPLY_TIMEOUT_S))
        return []

    def _record_failure(self, command_text: str, reason: str) -> MonitorEvent:
        self.failed_commands.append(command_text)
        return MonitorEvent(MonitorEventType.COMMAND, f"`{command_text}` {reason}.")

    def _resolve_pending_command(self, entry: LogEntry) -> bool:
        """Remove the pending command that `entry` replies to. Return True if it replies to the automatic `clock`."""
        if not isinstance(entry, ReplyMessage | Status):
            return False
        keywords = entry.command if isinstance(entry, ReplyMessage) else STATUS_KEYWORDS
        # An error reply with an empty `command` resolves nothing: noise may have caused it.
        for pending in self.pending_commands:
            if pending.keywords == keywords:
                self.pending_commands.remove(pending)
                if isinstance(entry, ReplyMessage) and not entry.ok:
                    self.failed_commands.append(pending.text)
                return False
        if keywords == _CLOCK_KEYWORDS:
            self._timestamped_run = self._get_run_key()
        return keywords == _CLOCK_KEYWORDS

    def _get_run_key(self) -> _RunKey:
        status = self.state.last_status
        return _RunKey(self.state.session_id, status.recording if status else None)

    def _send_clock_command(self, now_s: float) -> None:
        """Send the wall-clock time once per run, since the Pi's may be wrong.

        It is sent only after a valid status has identified the port as a Pi's.
        """
        is_due = self._timestamped_run != self._get_run_key() and now_s >= self._next_clock_command_s
        if is_due and self.state.get_fresh_status(now_s):
            self._next_clock_command_s = now_s + CLOCK_RETRY_INTERVAL_S
            timestamp = datetime.now().astimezone().isoformat(timespec="milliseconds")
            self.connection.send_command(f"{_CLOCK_KEYWORDS} {timestamp}")
