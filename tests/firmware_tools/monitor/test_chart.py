import pytest

from edge.console.protocol import AlarmMessage, EventMessage
from firmware_tools.monitor.chart import TrendChart
from firmware_tools.monitor.state import MAX_TREND_POINTS, MonitorState, TrendPoint
from tests.support.console_messages import STATUS, encode_message, make_status, render_to_text

AXIS_WIDTH = 7


@pytest.fixture(scope="module")
def rows_with_gap():
    """A chart of 40 W/cm2 with no data from 30 s to 70 s, and a limit of 80 W/cm2."""
    points = [TrendPoint(time_s=time_s, flux_w_cm2=40.0) for time_s in (*range(30), *range(70, 101))]
    return render_to_text(TrendChart(points, now_s=100, span_s=100, limit_w_cm2=80.0), width=57, height=10).splitlines()


def test_values_are_drawn_on_their_rows(rows_with_gap):
    assert [row[:AXIS_WIDTH] for row in rows_with_gap[:-1] if row[AXIS_WIDTH:].strip()] == ["   80 ┤", "   40 ┤"]


def test_gap_is_not_interpolated(rows_with_gap):
    (flux_row,) = (row for row in rows_with_gap if row.startswith("   40 ┤"))
    assert [character != " " for character in flux_row[AXIS_WIDTH:]] == [True] * 15 + [False] * 19 + [True] * 16


def test_long_span_is_downsampled_without_gaps():
    state = MonitorState(span_s=3600)
    for sequence in range(7200):
        state.process_line(encode_message(STATUS, sequence=sequence), now_s=sequence / 2)
    assert len(state.trend) <= MAX_TREND_POINTS
    chart = TrendChart(state.trend, now_s=3600, span_s=3600, limit_w_cm2=None)
    assert any(
        " " not in row[AXIS_WIDTH:-AXIS_WIDTH] for row in render_to_text(chart, width=200, height=10).splitlines()
    )


def test_wall_temperature_is_drawn_against_the_right_axis():
    points = [TrendPoint(time_s=time_s, wall_c=120.0) for time_s in range(101)]
    rows = render_to_text(TrendChart(points, now_s=100, span_s=100, limit_w_cm2=None), width=64, height=14).splitlines()
    assert [row.split()[-1] for row in rows[:-1] if row[AXIS_WIDTH:57].strip()] == ["120"]


def test_alarms_and_marks_are_drawn_once_at_their_times():
    state, alarm_status = MonitorState(span_s=100), make_status(alarms=("runaway", "wall_limit"), time_s=3.0)
    timed_messages = [
        (20, EventMessage(time_s=1.0, kind="mark", text="60 V\n沸")),
        (69, STATUS),
        (70, AlarmMessage(time_s=2.0, kind="runaway", text="")),
        (71, alarm_status),  # the ALARM line of wall_limit was lost
        (72, alarm_status),
    ]
    for sequence, (now_s, message) in enumerate(timed_messages, 1):
        state.process_line(encode_message(message, sequence=sequence), now_s)
    assert [marker.label for marker in state.markers if marker.is_alarm] == ["runaway", "wall_limit"]
    chart = TrendChart([], now_s=100, span_s=100, limit_w_cm2=None, markers=state.markers)
    bottom_row = render_to_text(chart, width=107, height=10).splitlines()[-2][AXIS_WIDTH:]
    assert (bottom_row.index("◆60 V\\n?"), bottom_row.index("runaway▲▲wall_limit")) == (20, 62)
