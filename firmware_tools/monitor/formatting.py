"""Formats log entries as plain-text lines and as CSV rows."""

from datetime import datetime

from edge.console.commands import HELP_SPEC
from edge.console.protocol import TAGS_BY_MESSAGE_TYPE, EventMessage, FluxMessage, ReplyMessage
from edge.status import Status
from edge.system.text import escape_control_characters, format_csv_number, format_csv_text
from firmware_tools.monitor.state import LogEntry, MonitorEvent, MonitorEventType

UNKNOWN_VALUE = "--"

_NUMERIC_COLUMNS = (
    "time_s",
    "flux_w_cm2",
    "low_w_cm2",
    "high_w_cm2",
    "reference_w_cm2",
    "limit_w_cm2",
    "wall_c",
    "hit_rate_hz",
)
_TEXT_COLUMNS = (
    "state",
    "simulated",
    "uncalibrated",
    "interlock",
    "alarms",
    "faults",
    "probes_c",
    "recording",
    "model",
)
# These follow the columns of release 0.1.0, whose indices must not change.
_LATER_NUMERIC_COLUMNS = ("trip_w_cm2", "coupling_db", "chf_risk")
_LATER_TEXT_COLUMNS = ("chf_warning", "chf_risk_unvalidated")
CSV_COLUMNS = (
    "received",
    "line",
    *_NUMERIC_COLUMNS,
    *_TEXT_COLUMNS,
    "kind",
    "text",
    *_LATER_NUMERIC_COLUMNS,
    *_LATER_TEXT_COLUMNS,
)


def get_entry_tag(entry: LogEntry) -> str:
    """Return the protocol tag of `entry`, such as STATUS, or MONITOR for the monitor's own events."""
    return "MONITOR" if isinstance(entry, MonitorEvent) else TAGS_BY_MESSAGE_TYPE[type(entry)]


def format_number(value: float | None, decimals: int = 1) -> str:
    """Return `value` rounded to `decimals` digits, or `UNKNOWN_VALUE` for None."""
    return UNKNOWN_VALUE if value is None else f"{value:.{decimals}f}"


def format_chf_risk(status: Status) -> str:
    """Return the `chf_risk` of `status`, marked if it is unvalidated."""
    return format_number(status.chf_risk, decimals=2) + (" (unvalidated)" if status.chf_risk_unvalidated else "")


def format_coupling(status: Status) -> str:
    """Return the coupling change of `status`, with its sign and unit."""
    return UNKNOWN_VALUE if status.coupling_db is None else f"{status.coupling_db:+z.1f} dB"


def format_drop_counts(status: Status) -> str:
    """Return the drop counters of `status`, such as `blocks: 1, console lines: 3`."""
    return ", ".join(f"{name.replace('_', ' ')}: {count}" for name, count in status.dropped.items())


def format_entry(entry: LogEntry) -> str:
    """Return the text of `entry` on one line, with control characters escaped."""
    match entry:
        case Status() | FluxMessage():
            text = "  ".join(_format_readings(entry))
        case EventMessage():
            text = f"{entry.kind}: {entry.text}" if entry.text else entry.kind
        case ReplyMessage():
            has_label = entry.command not in (HELP_SPEC.keywords, "")
            text = f"{_format_reply_label(entry)}: {entry.text}" if has_label else entry.text
        case MonitorEvent():
            text = f"STALE. {entry.text}" if entry.kind is MonitorEventType.STALE else entry.text
    return escape_control_characters(text)


def format_plain_line(entry: LogEntry, received_at: datetime) -> str:
    """Return the output line for `entry`: `received_at` to 10 ms, the tag and the text."""
    return f"{received_at:%H:%M:%S.%f}"[:-4] + f"{get_entry_tag(entry):>8}  {format_entry(entry)}"


def format_csv_row(entry: LogEntry, received_at: datetime) -> list[str]:
    """Return the `CSV_COLUMNS` cells of `entry`. Fields that it lacks are empty, never forward-filled."""
    numeric_cells = [format_csv_number(getattr(entry, name, None)) for name in _NUMERIC_COLUMNS]
    text_fields = [_format_text_field(getattr(entry, name, None)) for name in _TEXT_COLUMNS]
    kind = _format_reply_label(entry) if isinstance(entry, ReplyMessage) else getattr(entry, "kind", "")
    text_cells = map(format_csv_text, [*text_fields, kind, getattr(entry, "text", "")])
    return [
        received_at.isoformat(timespec="milliseconds"),
        get_entry_tag(entry).lower(),
        *numeric_cells,
        *text_cells,
        *(format_csv_number(getattr(entry, name, None)) for name in _LATER_NUMERIC_COLUMNS),
        *(_format_text_field(getattr(entry, name, None)) for name in _LATER_TEXT_COLUMNS),
    ]


def _format_reply_label(reply: ReplyMessage) -> str:
    return reply.command if reply.ok else f"{reply.command} refused"


def _format_text_field(value: object) -> str:
    if isinstance(value, tuple):
        return " ".join("?" if item is None else str(item) for item in value)
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)


def _format_readings(message: Status | FluxMessage) -> list[str]:
    flux_text = "flux unknown" if message.flux_w_cm2 is None else f"flux {message.flux_w_cm2:.1f} W/cm2"
    if message.low_w_cm2 is not None:
        flux_text += f" ({format_number(message.low_w_cm2)} to {format_number(message.high_w_cm2)})"
    fields = [f"{message.time_s:.1f} s", flux_text, message.state.value]
    if isinstance(message, Status):
        fields += [
            f"reference {format_number(message.reference_w_cm2)}{' (uncalibrated)' if message.uncalibrated else ''}",
            f"wall {format_number(message.wall_c)} C",
            f"{message.hit_rate_hz:.0f} hits/s",
            f"interlock {message.interlock}",
        ]
        optional_fields = {
            "coupling": "" if message.coupling_db is None else format_coupling(message),
            "CHF WARNING: chf_risk" if message.chf_warning else "chf_risk": (
                format_chf_risk(message) if message.chf_warning or message.chf_risk is not None else ""
            ),
            "ALARMS": ", ".join(message.alarms),
            "faults": ", ".join(message.faults),
            "dropped": format_drop_counts(message),
        }
        fields += [f"{label} {text}" for label, text in optional_fields.items() if text]
        fields.append("recording" if message.recording else "not recording")
    if message.simulated:
        fields.append("SIMULATED")
    return fields
