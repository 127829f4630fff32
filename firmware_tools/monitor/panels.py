"""The dashboard's readings. Each `status` parameter is None when the status is stale, which blanks every value."""

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from edge.status import State, Status
from firmware_tools.monitor.chart import LOW_CONFIDENCE_COLOR, PREDICTED_COLOR, REFERENCE_COLOR, WALL_COLOR
from firmware_tools.monitor.formatting import (
    UNKNOWN_VALUE,
    format_chf_risk,
    format_coupling,
    format_drop_counts,
    format_number,
)
from firmware_tools.monitor.state import MonitorState
from firmware_tools.monitor.widgets import join_texts, make_field_table, make_text

_STATE_LABELS = {
    State.OK: "ok",
    State.UNFAMILIAR: "FLAGGED: unfamiliar",
    State.BEYOND_RANGE: "FLAGGED: beyond range",
    State.SENSOR_FAULT: "unknown: SENSOR FAULT",
}
_INTERLOCK_LABELS_AND_STYLES = {
    "off": ("no interlock", "dim"),
    "open": ("disarmed", ""),
    "armed": ("ARMED", "bold bright_green"),
    "tripped": ("TRIPPED", "bold bright_red"),
}
# A three-row font, legible at a distance.
_FONT_CHARACTERS = "0123456789.-"
_FONT_ROWS = (
    ("█▀█", "▀█ ", "▀▀█", "▀▀█", "█ █", "█▀▀", "█▀▀", "▀▀█", "█▀█", "█▀█", " ", "   "),
    ("█ █", " █ ", "█▀▀", " ▀█", "▀▀█", "▀▀█", "█▀█", "  █", "█▀█", "▀▀█", " ", "▀▀▀"),
    ("▀▀▀", "▀▀▀", "▀▀▀", "▀▀▀", "  ▀", "▀▀▀", "▀▀▀", "  ▀", "▀▀▀", "▀▀▀", "▀", "   "),
)


def render_flux(status: Status | None) -> RenderableType:
    """Return the predicted flux of `status` in large digits, with its interval and state."""
    flux = status.flux_w_cm2 if status else None
    is_ok = status is not None and status.state is State.OK
    digit_style = "dim" if flux is None else PREDICTED_COLOR if is_ok else LOW_CONFIDENCE_COLOR
    flux_text = format_number(flux, decimals=1 if abs(flux or 0) < 1000 else 0)
    glyph_indices = [_FONT_CHARACTERS.index(character) for character in flux_text]
    digit_rows = [make_text(" ".join(row[index] for index in glyph_indices), digit_style) for row in _FONT_ROWS]
    if status is None:
        return Group(*digit_rows, make_text(""), make_text("unknown: no live data", LOW_CONFIDENCE_COLOR))
    interval_text = "no interval"
    if status.low_w_cm2 is not None:
        interval_text = f"{format_number(status.low_w_cm2)} to {format_number(status.high_w_cm2)}"
    state_label = _STATE_LABELS.get(status.state, f"unknown: {status.state.replace('_', ' ')}")
    return Group(
        *digit_rows,
        make_text("" if flux is None else f"{flux_text} ({interval_text})"),
        make_text(state_label, "green" if is_ok else f"bold {LOW_CONFIDENCE_COLOR}"),
    )


def get_flux_threshold_w_cm2(status: Status) -> float | None:
    """Return the flux that trips the interlock, or else the limit: a 0.1.0 runtime sends only that."""
    return status.limit_w_cm2 if status.trip_w_cm2 is None else status.trip_w_cm2


def render_heater(status: Status | None) -> Table:
    """Return the interlock state, reference heat flux, limit, margin and wall temperature of `status`."""
    interlock = reference = limit = margin = wall = make_text(UNKNOWN_VALUE, "dim")
    if status:
        interlock = make_text(*_INTERLOCK_LABELS_AND_STYLES.get(status.interlock, (status.interlock, "")))
        reference = make_text(_format_quantity(status.reference_w_cm2, "W/cm²"), REFERENCE_COLOR)
        threshold = get_flux_threshold_w_cm2(status)
        limit = make_text("not set", "dim") if threshold is None else make_text(_format_quantity(threshold, "W/cm²"))
        margin = _render_margin(status)
        wall = make_text(_format_quantity(status.wall_c, "°C"), WALL_COLOR)
    limit_label = "Trips at" if status and status.trip_w_cm2 is not None else "Limit"
    return make_field_table(
        {"Interlock": interlock, "Reference": reference, limit_label: limit, "Margin": margin, "Wall": wall}
    )


def render_health(state: MonitorState, status: Status | None) -> Table:
    """Return the hit rate, faults, drop counters and recording state of `status`, and the line counters of `state`."""
    hit_rate = faults = dropped = recording = make_text(UNKNOWN_VALUE, "dim")
    if status:
        hit_rate = make_text(f"{status.hit_rate_hz:.0f} hits/s")
        faults = make_text(", ".join(status.faults), "bold bright_red") if status.faults else make_text("none", "green")
        dropped = make_text(format_drop_counts(status), "bright_yellow") if status.dropped else make_text("none")
        recording = make_text("recording", "green") if status.recording else make_text("not recording", "bright_yellow")
    line_counts = make_text(
        f"{state.lost_line_count} lost, {state.corrupt_line_count} bad",
        "bright_yellow" if state.lost_line_count else "",
    )
    return make_field_table(
        {"Rate": hit_rate, "Faults": faults, "Dropped": dropped, "Run": recording, "Lines": line_counts}
    )


def render_ae_diagnostics(status: Status | None) -> Text:
    """Return the coupling change and the `chf_risk` of `status` on one line."""
    coupling, risk = (format_coupling(status), format_chf_risk(status)) if status else (UNKNOWN_VALUE, UNKNOWN_VALUE)
    risk_text = make_text(risk, "bold bright_yellow" if status and status.chf_warning else "")
    return join_texts(make_text("  AE coupling    ", "dim"), coupling, make_text("   CHF risk  ", "dim"), risk_text)


def render_probes(status: Status | None) -> Text:
    """Return the thermocouple temperatures of `status` on one line."""
    if status is None or not status.probes_c:
        return make_text(f"  Thermocouples  {UNKNOWN_VALUE}", "dim")
    temperatures = "  ".join(map(format_number, status.probes_c))
    warning = make_text("   uncalibrated" if status.uncalibrated else "", "bright_yellow")
    return join_texts(make_text("  Thermocouples  ", "dim"), temperatures, " °C", warning)


def _render_margin(status: Status) -> Text:
    """Return the flux threshold minus the higher of the interval's upper bound and the reference, since either trips.

    A flagged flux may be a large underestimate, so it has no margin.
    """
    threshold = get_flux_threshold_w_cm2(status)
    upper_bound = status.flux_w_cm2 if status.high_w_cm2 is None else status.high_w_cm2
    fluxes = [flux for flux in (upper_bound, status.reference_w_cm2) if flux is not None]
    if not fluxes or not threshold or status.state not in (State.OK, State.NO_MODEL):
        return make_text(UNKNOWN_VALUE, "dim")
    margin = threshold - max(fluxes)
    fraction = margin / threshold
    style = "bold bright_red" if fraction <= 0.1 else "bright_yellow" if fraction <= 0.25 else "green"
    suffix = "to limit" if status.trip_w_cm2 is None else f"({fraction:.0%})"  # the trip may come before the limit
    return make_text(f"{margin:.1f} {suffix}", style)


def _format_quantity(value: float | None, unit: str) -> str:
    return UNKNOWN_VALUE if value is None else f"{value:.1f} {unit}"
