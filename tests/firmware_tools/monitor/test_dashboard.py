import pytest

from edge.console.commands import CommandReader, format_help_lines
from edge.console.protocol import AlarmMessage, EventMessage, FluxMessage
from edge.status import State
from firmware_tools.monitor.dashboard import render_dashboard
from firmware_tools.monitor.state import STALE_TIMEOUT_S
from tests.support.console_messages import (
    ESCAPED_INJECTION_TEXT,
    INJECTION_TEXT,
    RECEIVED_AT,
    STATUS,
    make_monitor_state,
    make_status,
    render_to_text,
)


def render_screen(state, *, now_s=0, width=80, height=24, entries=(), **options):
    log = [(RECEIVED_AT, entry) for entry in entries]
    frame = render_dashboard(state, now_s=now_s, size=(width, height), port_name="COM3", log=log, **options)
    return render_to_text(frame, width=width, height=height)


@pytest.mark.parametrize(("width", "height"), [(80, 24), (200, 50)])
def test_every_value_is_shown_without_truncation(width, height):
    screen = render_screen(make_monitor_state(STATUS), width=width, height=height)
    readings = (
        "84.2 (78.1 to 90.3)",
        "83.4 W/cm²",
        "110.0 W/cm²",
        "19.7 to limit",
        "118.5 °C",
        "140.6  --  129.7  124.8",
    )
    labels = "117 hits/s", "ARMED", "SIMULATED", "No alarms"
    assert [text for text in (*readings, *labels) if text not in screen] == []
    assert "…" not in screen
    assert len(screen.splitlines()) == height


@pytest.mark.parametrize(("width", "height"), [(1, 1), (20, 8), (40, 17), (80, 19)])
def test_small_terminal_renders_extreme_values(width, height):
    state = make_monitor_state(
        make_status(flux_w_cm2=-3e7, high_w_cm2=1e30), make_status(flux_w_cm2=0.0, limit_w_cm2=None)
    )
    assert len(render_screen(state, width=width, height=height, input_line="x" * 300).split("\n")) == height


def test_stale_status_shows_alarms_but_no_values():
    screen = render_screen(make_monitor_state(make_status(alarms=("runaway",))), now_s=STALE_TIMEOUT_S + 1)
    assert "STALE" in screen
    assert "Last known ALARM: runaway" in screen
    assert [text for text in ("84.2", "83.4", "118.5", "140.6", "117", "ARMED", "No alarms") if text in screen] == []


def test_low_confidence_flux_is_labelled_and_has_no_margin():
    flux = FluxMessage(time_s=1.1, state=State.BEYOND_RANGE, flux_w_cm2=60.5, high_w_cm2=70.0)
    screen = render_screen(make_monitor_state(STATUS, flux))
    assert "60.5" in screen
    assert "FLAGGED: beyond range" in screen
    assert "Margin    --" in screen


def test_unknown_flux_replaces_previous_value():
    screen = render_screen(make_monitor_state(STATUS, FluxMessage(time_s=1.1, state=State.WARMING_UP)))
    assert "84.2" not in screen
    assert "unknown: warming up" in screen


def test_user_text_is_not_interpreted_as_markup():
    state = make_monitor_state(make_status(recording=INJECTION_TEXT, faults=("[/]",), alarms=("[/]",)))
    mark = EventMessage(time_s=1.0, kind="mark", text=INJECTION_TEXT)
    screen = render_screen(state, width=200, height=50, entries=[mark], input_line=INJECTION_TEXT)
    assert screen.count(ESCAPED_INJECTION_TEXT) == 3


def test_long_log_entry_wraps():
    cause = "AE gives no trusted flux while the thermocouples read 70 W/cm2. Check the mounting and the threshold."
    entries = [EventMessage(time_s=1.0, kind="mark", text="old")] * 9
    entries.append(AlarmMessage(time_s=1.0, kind="ae_lost", text=cause))
    assert "threshold." in render_screen(make_monitor_state(STATUS), entries=entries)


def test_help_fits_80x24_terminal():
    replies = CommandReader().parse_bytes(b"help\r")
    screen = render_screen(make_monitor_state(STATUS), entries=replies, is_help_visible=True)
    assert [line for line in format_help_lines() if line.partition(": ")[0] + ": " not in screen] == []


@pytest.mark.parametrize(
    ("fields", "expected_margin"),
    [
        ({"high_w_cm2": 129.0}, "-3.0 (-2%)"),
        ({"reference_w_cm2": 120.0}, "6.0 (5%)"),
        ({"state": State.NO_MODEL, "flux_w_cm2": None, "high_w_cm2": None}, "42.6 (34%)"),
    ],
)
def test_margin_is_from_the_higher_flux_to_the_trip_threshold(fields, expected_margin):
    screen = render_screen(make_monitor_state(make_status(limit_w_cm2=140.0, trip_w_cm2=126.0, **fields)))
    assert "Trips at  126.0" in screen
    assert expected_margin in screen


@pytest.mark.parametrize("alarms", [(), ("runaway", "wall_limit")])
def test_a_chf_warning_has_a_banner_that_marks_an_unvalidated_output(alarms):
    fields = {"coupling_db": -1.2, "chf_risk": 0.62, "chf_warning": True, "chf_risk_unvalidated": True}
    state = make_monitor_state(make_status(model="ab" * 32, alarms=alarms, **fields))
    screen = render_screen(state)
    banner = screen.splitlines()[1]
    assert all(text in banner for text in ("CHF WARNING: risk 0.62 (unvalidated)", *alarms))
    assert "-1.2 dB" in screen and "…" not in screen
    assert "0.62" not in render_screen(state, now_s=STALE_TIMEOUT_S + 1)
