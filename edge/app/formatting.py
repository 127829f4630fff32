"""Formats statuses, events and the stop summary for the terminal."""

from collections.abc import Mapping

from edge.status import AlarmEvent, RuntimeEvent, Status
from edge.system.text import escape_control_characters

# Each counter's noun in the singular, and the words that follow it.
_COUNTER_LABELS = {
    "cut_hits": ("hit", "cut at a block boundary"),
    "blocks": ("block", "dropped from a full queue"),
    "overflows": ("overflow", "of the audio input"),
    "failed_transfers": ("transfer", "failed"),
    "mistimed_blocks": ("block", "mistimed"),
    "bad_blocks": ("block", "with invalid samples"),
    "probe_readings": ("thermocouple reading", "with a fault"),
    "terminal_lines": ("terminal line", "dropped"),
    "console_lines": ("console line", "dropped"),
    "unrecorded_hits": ("hit", "not recorded"),
    "unrecorded_waveforms": ("waveform", "not recorded"),
    "unrecorded_temperatures": ("thermocouple reading", "not recorded"),
    "unrecorded_events": ("event", "not recorded"),
}


def _format_number(value: float | None) -> str:
    return "-" if value is None else f"{value:z.1f}"


def format_status(status: Status) -> str:
    """Return `status` as one line. An unknown value is a dash."""
    interval = "" if status.low_w_cm2 is None else f"({status.low_w_cm2:z.0f} to {status.high_w_cm2:z.0f}) "
    calibration_suffix = " uncalibrated" if status.uncalibrated else ""
    validation_suffix = " unvalidated" if status.chf_risk_unvalidated else ""
    parts = [
        f"{status.time_s:6.1f} s",
        f"flux {_format_number(status.flux_w_cm2):>5} W/cm2 {interval + status.state:<15}",
        "" if status.coupling_db is None else f"coupling {status.coupling_db:+z.1f} dB",
        "" if status.chf_risk is None else f"chf_risk {status.chf_risk:.2f}{validation_suffix}",
        f"ref {_format_number(status.reference_w_cm2):>5}{calibration_suffix}" if status.probes_c else "",
        f"wall {_format_number(status.wall_c):>5} C" if status.probes_c else "",
        f"{status.hit_rate_hz:3.0f} hits/s",
        f"interlock {status.interlock}" if status.interlock != "off" else "",
        "CHF WARNING" if status.chf_warning else "",
        f"ALARM {','.join(status.alarms)}" if status.alarms else "",
        f"FAULT {','.join(status.faults)}" if status.faults else "",
        "dropped " + ",".join(f"{name}={count}" for name, count in status.dropped.items()) if status.dropped else "",
        "SIMULATED" if status.simulated else "",
    ]
    return "  ".join(filter(None, parts))


def format_event(event: RuntimeEvent) -> str:
    """Return `event` as one line, with control characters escaped."""
    label = "ALARM" if isinstance(event, AlarmEvent) else event.kind
    return f"{event.time_s:6.1f} s  {label}: {escape_control_characters(event.text)}"


def format_stop_summary(totals: Mapping[str, int], p99_latency_ms: float) -> str:
    """Return the last line of `run`, from the counters `totals` and the 99th percentile of the block latency."""
    parts = [_format_count(totals.get("hits", 0), "hit")]
    for name, count in totals.items():
        if name != "hits":
            noun, qualifier = _COUNTER_LABELS[name]
            parts.append(f"{_format_count(count, noun)} {qualifier}")
    return f"Stopped: {', '.join(parts)}. 99 % of blocks were handled within {p99_latency_ms:.1f} ms of arriving."


def _format_count(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
