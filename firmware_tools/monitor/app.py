"""The monitor's main loop, which shows either the dashboard or plain-text lines."""

import csv
import logging
import math
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from pathlib import Path

from rich.console import Console
from rich.live import Live

from edge.console.commands import HELP_SPEC, is_disarm_command
from edge.console.protocol import FluxMessage, ReplyMessage
from edge.errors import UserError
from edge.status import Status
from edge.system.files import check_output_path
from firmware_tools.monitor.dashboard import HELP_LINE_COUNT, render_dashboard
from firmware_tools.monitor.formatting import CSV_COLUMNS, format_csv_row, format_plain_line
from firmware_tools.monitor.keyboard import apply_keys, open_keyboard
from firmware_tools.monitor.serial_connection import SerialConnection
from firmware_tools.monitor.session import STATUS_KEYWORDS, MonitorSession
from firmware_tools.monitor.state import LogEntry, MonitorEvent, MonitorState

logger = logging.getLogger(__name__)

FRAME_INTERVAL_S = 0.25
HELP_DISPLAY_DURATION_S = 15.0
HELP_REPLY_DURATION_S = 1.0  # for --send: the reply to `help` has several lines and no terminator
FIRST_STATUS_TIMEOUT_S = 5.0  # for --send
QUIT_COMMANDS = ("q", "quit", "exit")

EntryWriter = Callable[[Sequence[LogEntry]], None]


def run_monitor(
    port: str,
    baud: int,
    *,
    csv_path: Path | None,
    commands: Sequence[str],
    duration_s: float | None,
    span_s: float,
    plain: bool,
) -> None:
    """Monitor the serial `port` at `baud` bit/s for `duration_s` seconds, or until the user quits.

    `csv_path` is a new CSV file for every entry. The `commands` are sent first; without `duration_s`,
    the monitor then returns. `span_s` is the chart's time range, and `plain` replaces the dashboard with text lines.
    """
    deadline_s = time.monotonic() + (duration_s or math.inf)
    state = MonitorState(span_s)
    with _open_csv_log(csv_path) as write_log, closing(SerialConnection(port, baud)) as connection:
        session = MonitorSession(connection, state)
        console = Console()
        if commands:
            _send_commands(session, commands, write_log, console)
        if commands and duration_s is None:
            return
        with suppress(KeyboardInterrupt):
            if plain or not sys.stdout.isatty() or console.is_dumb_terminal:
                while time.monotonic() < deadline_s:
                    _output_entries(session.poll_entries(), write_log, console)
            else:
                _run_dashboard(session, write_log, console, deadline_s)
    if state.session_id is None and time.monotonic() >= deadline_s:
        raise _make_no_data_error(session)
    logger.info(f"Lines lost: {state.lost_line_count}. Lines corrupt: {state.corrupt_line_count}.")


def _get_local_time() -> datetime:
    return datetime.now().astimezone()


@contextmanager
def _open_csv_log(path: Path | None) -> Iterator[EntryWriter]:
    """Yield a function that appends entries to the new CSV file `path`, or discards them if `path` is None."""
    if path is None:
        yield lambda _: None
        return
    check_output_path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("x", encoding="utf-8", newline="", buffering=1) as file:  # line-buffered: flushes each row
        writer = csv.writer(file)
        writer.writerow(CSV_COLUMNS)
        yield lambda entries: writer.writerows(format_csv_row(entry, _get_local_time()) for entry in entries)


def _output_entries(
    entries: Sequence[LogEntry], write_log: EntryWriter, console: Console, printed_types: tuple[type, ...] = (object,)
) -> None:
    """Log all `entries`, and write those of `printed_types` to the stream of `console`, unstyled and unwrapped."""
    write_log(entries)
    for entry in entries:
        if isinstance(entry, printed_types):
            # Redirected output on Windows may not be UTF-8, and a mark may contain any Unicode character.
            line = format_plain_line(entry, _get_local_time()).encode(console.encoding, "backslashreplace")
            console.file.write(f"{line.decode(console.encoding)}\n")
            console.file.flush()


def _make_no_data_error(session: MonitorSession) -> UserError:
    port_name, port_error = session.connection.port_name, session.connection.port_error
    if port_error:
        return UserError(f"Cannot use {port_name}: {port_error}.")
    if session.state.corrupt_line_count:
        return UserError(
            f"Only noise was received from {port_name}. Check --baud, and run `hit2flux-edge check` on the Pi."
        )
    return UserError(
        f"No data was received from {port_name}. Check that the runtime is running, and TX is wired to RX."
    )


def _send_commands(session: MonitorSession, commands: Sequence[str], write_log: EntryWriter, console: Console) -> None:
    """Send each of `commands` after the reply to the previous one.

    After a failure only `disarm` is sent, and the first failure is then raised as `UserError`.
    """
    first_error = None
    for command in commands:
        if first_error is None or is_disarm_command(command):
            try:
                _send_command(session, command, write_log, console)
            except UserError as error:
                first_error = first_error or error
    if first_error:
        raise first_error


def _send_command(session: MonitorSession, command: str, write_log: EntryWriter, console: Console) -> None:
    """Send `command` once a status has identified the Pi, and wait for the reply. `disarm` needs only an open port."""
    deadline_s, is_disarm = time.monotonic() + FIRST_STATUS_TIMEOUT_S, is_disarm_command(command)
    while session.state.last_status is None and not (is_disarm and session.connection.is_receiving):
        write_log(session.poll_entries())
        if time.monotonic() > deadline_s:
            raise _make_no_data_error(session)
    failure_count = len(session.failed_commands)
    _output_entries(session.send_command(command), write_log, console)
    keywords = session.pending_commands[0].keywords if session.pending_commands else None
    reply_type = Status if keywords == STATUS_KEYWORDS else ReplyMessage
    read_until_s = time.monotonic() + (HELP_REPLY_DURATION_S if keywords == HELP_SPEC.keywords else 0)
    while session.pending_commands or time.monotonic() < read_until_s:
        _output_entries(session.poll_entries(), write_log, console, printed_types=(reply_type, MonitorEvent))
    if len(session.failed_commands) > failure_count:
        raise UserError(f"`{command}` did not succeed.")


def _run_dashboard(session: MonitorSession, write_log: EntryWriter, console: Console, deadline_s: float) -> None:
    log: deque[tuple[datetime, LogEntry]] = deque(maxlen=4 * HELP_LINE_COUNT)
    input_line, next_frame_s, help_deadline_s = "", 0.0, 0.0
    with open_keyboard() as read_keys, Live(console=console, screen=True, auto_refresh=False) as screen:
        while time.monotonic() < deadline_s:
            entries, keys = session.poll_entries(), read_keys()
            commands, input_line = apply_keys(input_line, keys)
            for command in commands:
                if command.lower() in QUIT_COMMANDS:
                    return
                entries += session.send_command(command)
            write_log(entries)
            text_entries = [entry for entry in entries if not isinstance(entry, Status | FluxMessage)]
            log.extend((_get_local_time(), entry) for entry in text_entries)
            now_s = time.monotonic()
            if any(isinstance(entry, ReplyMessage) and entry.command == HELP_SPEC.keywords for entry in text_entries):
                help_deadline_s = now_s + HELP_DISPLAY_DURATION_S
            if text_entries or keys or now_s >= next_frame_s:  # an alarm triggers an immediate redraw
                next_frame_s = now_s + FRAME_INTERVAL_S
                frame = render_dashboard(
                    session.state,
                    now_s=now_s,
                    size=console.size,
                    port_name=session.connection.port_name,
                    port_error=session.connection.port_error,
                    log=list(log),
                    input_line=input_line,
                    is_help_visible=now_s < help_deadline_s,
                )
                screen.update(frame, refresh=True)
