"""The trend chart, drawn with Braille characters of 2 by 4 dots."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import NamedTuple

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderResult
from rich.segment import Segment
from rich.style import Style

from edge.system.text import escape_control_characters
from firmware_tools.monitor.state import MAX_TREND_POINTS, STALE_TIMEOUT_S, TrendMarker, TrendPoint

PREDICTED_COLOR = "bright_cyan"
LOW_CONFIDENCE_COLOR = "bright_yellow"
REFERENCE_COLOR = "bright_magenta"
LIMIT_COLOR = "bright_red"
INTERVAL_COLOR = "grey23"
WALL_COLOR = "dark_orange"
ALARM_COLOR = "red"
MARK_COLOR = "green"
ALARM_SYMBOL, MARK_SYMBOL = "▲", "◆"

_MAX_LABEL_LENGTH = 20
_MIN_WALL_RANGE_C = 60  # keeps a steady wall temperature below the flux and its limit
_AXIS_WIDTH = 7
_BRAILLE_BASE_CODE_POINT = 0x2800
_DOT_BITS = ((0x01, 0x02, 0x04, 0x40), (0x08, 0x10, 0x20, 0x80))  # by column, then by row from the top
_ROW_STEP_MULTIPLIERS = (1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10)


class _Axis(NamedTuple):
    """A vertical axis. `minimum` is the value of row 0."""

    minimum: float
    row_step: float

    def get_value(self, row: int) -> float:
        return self.minimum + row * self.row_step

    def compute_row(self, value: float) -> float:
        return (value - self.minimum) / self.row_step


@dataclass(frozen=True)
class TrendChart:
    """A rich renderable of the `points` and `markers` in the `span_s` seconds before `now_s`, with a flux limit.

    Flux has the left axis, and the wall temperature the right one.
    """

    points: Sequence[TrendPoint]
    now_s: float
    span_s: float
    limit_w_cm2: float | None
    markers: Sequence[TrendMarker] = ()

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        walls_c = [point.wall_c for point in self.points if point.wall_c is not None]
        column_count, row_count = options.max_width - _AXIS_WIDTH * (2 if walls_c else 1), (options.height or 10) - 1
        if column_count < 10 or row_count < 2:
            return
        values = [
            value
            for point in self.points
            for value in (point.flux_w_cm2, point.low_w_cm2, point.high_w_cm2, point.reference_w_cm2)
            if value is not None
        ]
        axis_minimum = 10 * math.ceil(min([0, *values]) / 10)
        row_step = _compute_row_step(max([10, self.limit_w_cm2 or 0, *values]) - axis_minimum, row_count - 1)
        flux_axis, wall_axis = _Axis(axis_minimum, row_step), _fit_wall_axis(walls_c or [0.0], row_count)
        canvas = _Canvas(column_count, row_count, flux_axis)
        self._draw_series(canvas, wall_axis)
        self._draw_markers(canvas)

        rows_per_label = 2 if row_count < 14 else 5
        for row in reversed(range(row_count)):
            axis_text = f"{flux_axis.get_value(row):5g} ┤" if row % rows_per_label == 0 else "│"
            yield Segment(axis_text.rjust(_AXIS_WIDTH), Style(dim=True))
            for style, cells in groupby(canvas.iter_cells(row), key=lambda cell: cell[1]):
                yield Segment("".join(character for character, _ in cells), Style.parse(style))
            if walls_c:
                axis_text = f"├ {wall_axis.get_value(row):g}" if row % rows_per_label == 0 else "│"
                yield Segment(axis_text[:_AXIS_WIDTH], Style.parse(WALL_COLOR))
            yield Segment.line()
        start_label, middle_label = f"-{self.span_s:g} s", f"-{self.span_s / 2:g} s"
        time_axis = start_label.ljust(8) + middle_label.center(column_count - 16) + "now".rjust(8)
        yield Segment(" " * _AXIS_WIDTH + time_axis, Style(dim=True))
        yield Segment.line()

    def _compute_x(self, time_s: float, canvas: "_Canvas") -> int:
        return round((1 - (self.now_s - time_s) / self.span_s) * (2 * canvas.column_count - 1))

    def _draw_markers(self, canvas: "_Canvas") -> None:
        """Draw each marker's line and symbol, then the labels that fit. Alarms have priority, then earlier markers."""
        markers = sorted(self.markers, key=lambda marker: (not marker.is_alarm, marker.time_s))
        labels = []
        for marker in markers:
            if (x := self._compute_x(marker.time_s, canvas)) >= 0:
                symbol, color = (ALARM_SYMBOL, ALARM_COLOR) if marker.is_alarm else (MARK_SYMBOL, MARK_COLOR)
                if canvas.draw_marker(x // 2, symbol, color):
                    labels.append((x // 2, _format_label(marker.label), color))
        for column, label, color in labels:
            canvas.draw_label(column, label, color)

    def _draw_series(self, canvas: "_Canvas", wall_axis: _Axis) -> None:
        if self.limit_w_cm2 is not None:
            for x in range(0, 2 * canvas.column_count, 2):
                canvas.draw_line(x, self.limit_w_cm2, x, self.limit_w_cm2, LIMIT_COLOR)
        visible_points = [(x, point) for point in self.points if (x := self._compute_x(point.time_s, canvas)) >= 0]
        max_gap_s = STALE_TIMEOUT_S + self.span_s / MAX_TREND_POINTS
        # A longer gap is not interpolated: the point after it starts a zero-length segment.
        segments = [
            (start if end[1].time_s - start[1].time_s <= max_gap_s else end, end)
            for start, end in pairwise(visible_points[:1] + visible_points)
        ]
        for (x0, previous), (x1, point) in segments:
            if point.low_w_cm2 is not None and point.high_w_cm2 is not None:
                for x in range(x1 if previous.low_w_cm2 is None else x0, x1 + 1):
                    canvas.shade_interval(x, point.low_w_cm2, point.high_w_cm2)
        for (x0, previous), (x1, point) in segments:
            canvas.draw_line(x0, previous.wall_c, x1, point.wall_c, WALL_COLOR, wall_axis)
        for (x0, previous), (x1, point) in segments:
            canvas.draw_line(x0, previous.reference_w_cm2, x1, point.reference_w_cm2, REFERENCE_COLOR)
        for (x0, previous), (x1, point) in segments:
            color = LOW_CONFIDENCE_COLOR if point.is_low_confidence else PREDICTED_COLOR
            canvas.draw_line(x0, previous.flux_w_cm2, x1, point.flux_w_cm2, color)


def _format_label(text: str) -> str:
    """Return the start of `text`, with one cell for each character."""
    label = "".join(char if cell_len(char) == 1 else "?" for char in escape_control_characters(text))
    return label if len(label) <= _MAX_LABEL_LENGTH else f"{label[: _MAX_LABEL_LENGTH - 2]}.."


def _fit_wall_axis(walls_c: Sequence[float], row_count: int) -> _Axis:
    minimum_c = 10 * math.floor(min(walls_c) / 10 - 0.5)
    return _Axis(minimum_c, _compute_row_step(max(max(walls_c) - minimum_c, _MIN_WALL_RANGE_C), row_count - 1))


def _compute_row_step(value_range: float, row_count: int) -> float:
    """Return the smallest round step for which `row_count` steps cover `value_range`."""
    decade = 10 ** math.floor(math.log10(value_range / row_count))
    steps = (multiplier * decade for multiplier in _ROW_STEP_MULTIPLIERS)
    return float(next(step for step in steps if step * row_count >= value_range))


class _Canvas:
    """A grid of Braille cells, with `x` and `y` in dots. Row 0 is the lowest, and a row's value is at its centre."""

    def __init__(self, column_count: int, row_count: int, flux_axis: _Axis) -> None:
        self.column_count, self._row_count = column_count, row_count
        self._flux_axis = flux_axis
        self._marker_colors: dict[int, str] = {}  # by column
        self._text_cells: dict[tuple[int, int], tuple[str, str]] = {}  # (column, row) -> (character, color)
        self._cells: dict[tuple[int, int], tuple[int, str]] = {}  # (column, row) -> (dot bits, color)
        self._shaded_cells: set[tuple[int, int]] = set()

    def draw_line(
        self, x0: int, value0: float | None, x1: int, value1: float | None, color: str, axis: _Axis | None = None
    ) -> None:
        """Draw a line segment: nothing if `value1` is None, and only its end point if `value0` is None.

        The values are on `axis`, or by default on the flux axis.
        """
        if value1 is None:
            return
        if value0 is None:
            x0, value0 = x1, value1
        y0, y1 = (self._compute_y((axis or self._flux_axis).compute_row(value)) for value in (value0, value1))
        step_count = max(abs(x1 - x0), abs(y1 - y0), 1)
        for step in range(step_count + 1):
            x, y = x0 + round((x1 - x0) * step / step_count), y0 + round((y1 - y0) * step / step_count)
            bits, cell_color = self._cells.get((x // 2, y // 4), (0, color))
            # A cell has one color, so another series' dots are cleared rather than recolored.
            retained_bits = bits if cell_color == color else 0
            self._cells[x // 2, y // 4] = retained_bits | _DOT_BITS[x % 2][3 - y % 4], color

    def shade_interval(self, x: int, low: float, high: float) -> None:
        """Shade the rows whose centres are between `low` and `high`, if the interval spans at least one row."""
        if high - low >= self._flux_axis.row_step:
            low_row, high_row = map(self._flux_axis.compute_row, (low, high))
            self._shaded_cells.update((x // 2, row) for row in range(math.ceil(low_row), math.floor(high_row) + 1))

    def draw_marker(self, column: int, symbol: str, color: str) -> bool:
        """Draw a vertical line with `symbol` in row 0. Returns False, and draws nothing, if `column` has one."""
        if column in self._marker_colors:
            return False
        self._marker_colors[column], self._text_cells[column, 0] = color, (symbol, color)
        return True

    def draw_label(self, column: int, label: str, color: str) -> None:
        """Write `label` on either side of `column`, in the lowest row where it covers no data or other text."""
        for row in range(self._row_count):
            for start_column, text in ((column + 1, f"{label} "), (column - len(label) - 1, f" {label}")):
                cells = [(start_column + offset, row) for offset in range(len(text))]
                if all(map(self._is_cell_free, cells)):
                    self._text_cells.update((cell, (char, color)) for cell, char in zip(cells, text, strict=True))
                    return

    def iter_cells(self, row: int) -> Iterator[tuple[str, str]]:
        """Yield the character and the style of each cell in `row`."""
        for column in range(self.column_count):
            if (column, row) in self._text_cells:
                character, color = self._text_cells[column, row]
            elif (column, row) in self._cells:
                bits, color = self._cells[column, row]
                character = chr(_BRAILLE_BASE_CODE_POINT + bits)
            else:
                character, color = (
                    "┊" if column in self._marker_colors else " ",
                    self._marker_colors.get(column, "default"),
                )
            yield character, f"{color} on {INTERVAL_COLOR}" if (column, row) in self._shaded_cells else color

    def _is_cell_free(self, cell: tuple[int, int]) -> bool:
        return 0 <= cell[0] < self.column_count and cell not in self._cells and cell not in self._text_cells

    def _compute_y(self, row: float) -> int:
        y = math.floor(4 * row + 2)
        return min(max(y, 0), 4 * self._row_count - 1)
