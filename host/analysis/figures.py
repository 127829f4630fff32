"""Draws the boiling curve and the heat transfer coefficient, at the width of a journal's column."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from edge.system.text import escape_control_characters
from host.analysis.curve import COOLING, HEATING, POST_CHF
from host.analysis.filters import Floats
from host.analysis.formatting import BRANCH_LABELS
from host.analysis.results import RunAnalysis

COLUMN_WIDTH_IN = 3.5  # 89 mm
MAX_POINTS = 2000
MAX_NAME_LENGTH = 34
LEGEND_ROW_IN = 0.135
# Okabe and Ito's palette, which readers with colour blindness can distinguish.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#8c8c8c")
FLUX_LABEL = "Heat flux (W/cm²)"
STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 8,
    "legend.fontsize": 7,
    "legend.frameon": False,
    "axes.linewidth": 0.6,
    "lines.linewidth": 1.0,
    **{f"{axis}tick.{key}": value for axis in "xy" for key, value in (("direction", "in"), ("major.width", 0.6))},
    "xtick.top": True,
    "ytick.right": True,
    "axes.formatter.useoffset": False,
    "text.parse_math": False,  # run names and marks are users' text
    "text.usetex": False,
    "pdf.fonttype": 42,  # publishers reject Type 3 fonts
    "svg.fonttype": "none",
    "svg.hashsalt": "hit2flux",
}
_BRANCH_STYLES: dict[str, dict[str, Any]] = {
    HEATING: {"ls": "-"},
    COOLING: {"ls": (0, (4, 2))},
    POST_CHF: {"ls": (0, (1, 1.5)), "lw": 0.6, "alpha": 0.7},
}
_TRANSIENT_STYLE: dict[str, Any] = {"lw": 3.5, "alpha": 0.2, "solid_capstyle": "butt"}
_POINT_STYLES: dict[str, dict[str, Any]] = {
    "plateau": {"marker": "o", "ms": 3.5},
    "plateau, cooling": {"marker": "o", "ms": 3.5, "mfc": "white"},
    "onset": {"marker": "^", "ms": 5, "mfc": "white"},
    "CHF": {"marker": "*", "ms": 8, "mfc": "white"},
}
_UNCERTAINTY_KEYS = {
    "flux_w_cm2": "flux_uncertainty_w_cm2",
    "wall_c": "wall_uncertainty_c",
    "superheat_c": "superheat_uncertainty_c",
    "htc_kw_m2_k": "htc_uncertainty_kw_m2_k",
}


def shorten_text(text: str, max_length: int) -> str:
    """Return `text` on one line, with its middle omitted if it is longer than `max_length`."""
    text = escape_control_characters(text)
    return text if len(text) <= max_length else f"{text[: max_length // 2]}…{text[1 - max_length // 2 :]}"


def format_run_label(analysis: RunAnalysis, max_name_length: int = MAX_NAME_LENGTH) -> str:
    """Return the label of `analysis` without the file's suffix, and with a shortened name."""
    return shorten_text(analysis.name.removesuffix(".run"), max_name_length) + analysis.label[len(analysis.name) :]


def draw_boiling_curve(analyses: Sequence[RunAnalysis]) -> Figure | None:
    """Return the flux of `analyses` against superheat, or against wall temperature unless all have a superheat."""
    analyses = [analysis for analysis in analyses if analysis.summary["max_wall_c"] is not None]
    if all(analysis.summary["saturation_temperature_c"] is not None for analysis in analyses):
        return _draw_overlay(analyses, "superheat_c", "Wall superheat (K)", "flux_w_cm2", FLUX_LABEL)
    return _draw_overlay(analyses, "wall_c", "Wall temperature (°C)", "flux_w_cm2", FLUX_LABEL)


def draw_coefficient(analyses: Sequence[RunAnalysis]) -> Figure | None:
    """Return the heat transfer coefficient of `analyses` against flux, or None if none has one."""
    return _draw_overlay(analyses, "flux_w_cm2", FLUX_LABEL, "htc_kw_m2_k", "Heat transfer coefficient (kW/(m² K))")


def _draw_overlay(analyses: Sequence[RunAnalysis], x_key: str, x_label: str, y_key: str, y_label: str) -> Figure | None:
    if not any(np.isfinite(analysis.curve[y_key]).any() for analysis in analyses):
        return None
    figure = Figure(layout="constrained")
    axes = figure.subplots()
    run_handles = []
    drawn_styles: dict[str, Any] = {}
    for analysis, color in zip(analyses, COLORS, strict=False):
        if np.isfinite(analysis.curve[y_key]).any():
            drawn_styles |= _draw_branches(axes, analysis, x_key, y_key, color)
            drawn_styles |= _draw_points(axes, analysis, x_key, y_key, color)
            run_handles.append(Line2D([], [], color=color, lw=2, label=format_run_label(analysis)))
    axes.set(xlabel=x_label, ylabel=y_label)
    order = [*BRANCH_LABELS.values(), "transient", *_POINT_STYLES]
    style_handles = [
        Line2D([], [], color="0.2", label=name, **drawn_styles[name]) for name in order if name in drawn_styles
    ]
    run_column_count = (
        2 if len(run_handles) > 1 and max(len(str(line.get_label())) for line in run_handles) <= 22 else 1
    )
    # Explicit labels, since matplotlib would omit a name that starts with an underscore.
    location: Any
    for handles, location, column_count in (
        (run_handles, "outside upper center", run_column_count),
        (style_handles, "outside lower center", 4),
    ):
        labels = [str(line.get_label()) for line in handles]
        figure.legend(handles, labels, loc=location, ncols=column_count, columnspacing=0.9, handletextpad=0.4)
    legend_row_count = -(-len(run_handles) // run_column_count) - (-len(style_handles) // 4)
    figure.set_size_inches(COLUMN_WIDTH_IN, 2.85 + LEGEND_ROW_IN * legend_row_count)
    return figure


def _draw_branches(axes: Axes, analysis: RunAnalysis, x_key: str, y_key: str, color: str) -> dict[str, Any]:
    """Draw a line for each branch and a band along transient rows. Return the style of each, by its legend label."""
    curve, styles = analysis.curve, {}
    masks = [(BRANCH_LABELS[name], curve["branch"] == name, style) for name, style in _BRANCH_STYLES.items()]
    is_transient = (curve["transient"] == 1) & (curve["branch"] != POST_CHF)
    for label, mask, style in [*masks, ("transient", is_transient, _TRANSIENT_STYLE)]:
        if y_key == "htc_kw_m2_k" and analysis.summary["onset_method"] == "thermocouples":
            # In a subcooled pool, flux over superheat diverges as the wall passes saturation, before any boiling.
            mask &= curve["time_s"] >= analysis.summary["onset_time_s"]
        x, y = _reduce_path(curve["time_s"], curve[x_key], curve[y_key], mask, analysis.max_gap_s)
        if np.isfinite(x + y).any():
            axes.plot(x, y, color=color, **style)
            styles[label] = style
    return styles


def _reduce_path(time_s: Floats, x: Floats, y: Floats, mask: Any, max_gap_s: float) -> Floats:
    """Return the path through the rows in `mask`, with NaN at its gaps, averaged to about MAX_POINTS.

    A step of over 1/40 of the range starts a new group, so a fast change keeps its shape.
    """
    indices = np.flatnonzero(mask & np.isfinite(x + y))
    points = np.array([x[indices], y[indices]])
    if not indices.size:
        return points
    is_start = np.r_[True, (np.diff(indices) > 1) | (np.diff(time_s[indices]) > max_gap_s)]
    cells = np.floor(points / np.maximum(np.ptp(points, axis=1, keepdims=True), 1e-9) * 40)
    group_starts = np.arange(indices.size)
    if indices.size > MAX_POINTS:
        has_jumped = np.r_[True, np.abs(np.diff(cells)).max(axis=0) > 1]
        group_starts = np.flatnonzero(is_start | has_jumped | (group_starts % -(-indices.size // MAX_POINTS) == 0))
    means = np.add.reduceat(points, group_starts, axis=1) / np.diff(group_starts, append=indices.size)
    return np.insert(means, np.flatnonzero(is_start[group_starts]), np.nan, axis=1)


def _draw_points(axes: Axes, analysis: RunAnalysis, x_key: str, y_key: str, color: str) -> dict[str, Any]:
    """Draw the plateaus, the onset and the CHF with error bars. Return the style of each, by its legend label."""
    keys = (x_key, y_key, _UNCERTAINTY_KEYS[x_key], _UNCERTAINTY_KEYS[y_key])
    styles: dict[str, Any] = {}
    for label, style in _POINT_STYLES.items():
        if label.startswith("plateau"):
            is_selected = (analysis.plateaus["branch"] == COOLING) == label.endswith(COOLING)
            x, y, x_error, y_error = (analysis.plateaus[key][is_selected] for key in keys)
        else:
            x, y, x_error, y_error = np.array(
                [[analysis.summary[f"{label.lower()}_{key.removeprefix('flux_')}"]] for key in keys], np.float64
            )
        if np.isfinite(x + y).any():
            styles[label] = style | {"ls": "none", "mew": 0.8}
            axes.errorbar(x, y, y_error, x_error, color=color, elinewidth=0.6, zorder=4, **styles[label])
    return styles
