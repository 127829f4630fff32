"""The dashboard's layout, with its heading, alarm banner, log and prompt."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from rich.console import Console, ConsoleOptions, RenderResult
from rich.layout import Layout
from rich.segment import SegmentLines
from rich.table import Table
from rich.text import Text

from edge.console.commands import HELP_SPEC, format_help_lines, get_operator_usages
from edge.console.protocol import AlarmMessage, ReplyMessage
from edge.status import Status
from edge.system.text import escape_control_characters
from firmware_tools.monitor import chart
from firmware_tools.monitor.formatting import format_chf_risk, format_entry, get_entry_tag
from firmware_tools.monitor.panels import (
    get_flux_threshold_w_cm2,
    render_ae_diagnostics,
    render_flux,
    render_health,
    render_heater,
    render_probes,
)
from firmware_tools.monitor.state import LogEntry, MonitorState
from firmware_tools.monitor.widgets import join_texts, make_panel, make_text

HELP_LINE_COUNT = len(format_help_lines())

_PROMPT_HINT = ", ".join([*get_operator_usages(), HELP_SPEC.usage, "quit"])
_ALARM_STYLE = "bold bright_white on red"
_WARNING_STYLE = "black on bright_yellow"


def render_dashboard(
    state: MonitorState,
    *,
    now_s: float,
    size: tuple[int, int],
    port_name: str,
    port_error: str | None = None,
    log: Sequence[tuple[datetime, LogEntry]] = (),
    input_line: str = "",
    is_help_visible: bool = False,
) -> Layout:
    """Return the frame that shows `state` at monotonic time `now_s` in a terminal of `size` (columns, rows).

    `log` holds the entries with their reception times, and `input_line` the command being typed.
    `is_help_visible` enlarges the log to fit the reply to `help`.
    """
    width, height = size
    fresh_status = state.get_fresh_status(now_s)
    limit_w_cm2 = get_flux_threshold_w_cm2(state.last_status) if state.last_status else None
    has_model = state.last_status is not None and state.last_status.model is not None
    log_row_count = max(HELP_LINE_COUNT + 1 if is_help_visible else 3, height // 6)

    panels = Layout(size=7)
    panels.split_row(
        Layout(make_panel("Predicted W/cm²", render_flux(fresh_status)), ratio=13),
        Layout(make_panel("Heater", render_heater(fresh_status)), ratio=14),
        Layout(make_panel("Health", render_health(state, fresh_status)), ratio=13),
    )
    trend_chart = chart.TrendChart(state.trend, now_s, state.span_s, limit_w_cm2, state.markers)
    screen = Layout()
    screen.split_column(
        Layout(_render_heading(state.last_status, port_name), size=1),
        Layout(_render_banner(state, now_s, port_error), size=1),
        panels,
        Layout(render_probes(fresh_status), size=1),
        Layout(render_ae_diagnostics(fresh_status), size=1, visible=has_model),
        Layout(make_panel(_render_legend(state.last_status), trend_chart)),
        Layout(_LogView(log[-log_row_count:]), size=log_row_count),
        Layout(_render_prompt(input_line, width), size=1),
    )
    return screen


def _render_heading(status: Status | None, port_name: str) -> Text:
    parts = [make_text(" Hit2Flux ", "bold")]
    if status and status.simulated:
        parts.append(make_text(" SIMULATED ", _WARNING_STYLE))
    parts.append(make_text(f" {port_name}", "dim"))
    if status:
        parts.append(make_text(f"  model {status.model[:12]}" if status.model else "  no model", "dim"))
        parts.append(make_text(f"  {status.recording or ''}", "dim"))
    return join_texts(*parts)


def _render_banner(state: MonitorState, now_s: float, port_error: str | None) -> Text:
    alarm_names = ", ".join(state.get_alarm_names())
    if status := state.get_fresh_status(now_s):
        warning_text = f"CHF WARNING: risk {format_chf_risk(status)}" if status.chf_warning else ""
        if alarm_names:
            text, style = f"ALARM: {alarm_names}   {warning_text}", _ALARM_STYLE
        elif warning_text:
            text, style = f"{warning_text}. The boiling crisis may be near.", _WARNING_STYLE
        else:
            text, style = "No alarms", "black on green"
    else:
        age_text = (
            f"STALE for {now_s - state.last_status_time_s:.0f} s." if state.last_status else "Waiting for the Pi."
        )
        alarm_text = f" Last known ALARM: {alarm_names}." if alarm_names else ""
        hint = f"Cannot use the port: {port_error}." if port_error else "Check the runtime, wiring and baud rate."
        text, style = f"{age_text}{alarm_text} {hint}", _ALARM_STYLE if alarm_names else _WARNING_STYLE
    banner = make_text(f" {text}", style)
    banner.justify = "left"
    return banner


def _render_legend(status: Status | None) -> Text:
    return Text.assemble(
        ("─ predicted ", chart.PREDICTED_COLOR),
        (" 90 % ", f"default on {chart.INTERVAL_COLOR}"),
        (" ─ flagged ", chart.LOW_CONFIDENCE_COLOR),
        ("─ reference ", chart.REFERENCE_COLOR),
        ("┄ trip " if status and status.trip_w_cm2 is not None else "┄ limit ", chart.LIMIT_COLOR),
        ("─ wall °C ", chart.WALL_COLOR),
        (f"{chart.ALARM_SYMBOL} alarm ", chart.ALARM_COLOR),
        (f"{chart.MARK_SYMBOL} mark", chart.MARK_COLOR),
    )


@dataclass(frozen=True)
class _LogView:
    """The latest entries. Long ones wrap, because truncation would remove an alarm's cause or a fault's fix."""

    entries: Sequence[tuple[datetime, LogEntry]]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        table = Table.grid(padding=(0, 1))
        table.add_column(style="dim", no_wrap=True)
        table.add_column(overflow="fold")
        for received_at, entry in self.entries:
            prefix = make_text(f" {received_at:%H:%M:%S} {get_entry_tag(entry).lower():<7}")
            is_error = isinstance(entry, AlarmMessage) or (isinstance(entry, ReplyMessage) and not entry.ok)
            table.add_row(prefix, Text(format_entry(entry), "bright_red" if is_error else ""))
        lines = console.render_lines(table, options.update(height=None))
        yield SegmentLines(lines[-(options.height or len(lines)) :], new_lines=True)


def _render_prompt(input_line: str, width: int) -> Text:
    visible_input = make_text(escape_control_characters(input_line)[5 - width :])
    hint = make_text("" if input_line else f" {_PROMPT_HINT}", "dim")
    return join_texts(make_text(" > ", "bold"), visible_input, make_text(" ", "reverse"), hint)
