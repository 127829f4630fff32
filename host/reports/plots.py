"""Plots a model's predictions against the reference heat flux."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from edge.model.manifest import Manifest
from edge.status import CHF_RISK_THRESHOLD, State
from host.evaluation.evaluate import STATES, Trace, select_scored_rows
from host.reports.page import escape_plot_text

PREDICTED_COLOR, REFERENCE_COLOR = "#1468c4", "#1c2430"
FLAGGED_STATE_COLORS = {State.BEYOND_RANGE: "#e08a00", State.UNFAMILIAR: "#c4142f"}
RISK_COLOR = "#7a2fc4"
FLUX_LABEL = "heat flux, W/cm²"
MAX_POINTS = 20_000


def plot_flux_against_time(traces: Sequence[Trace], reset_gap_s: float) -> Figure:
    """Return a figure of heat flux against time for each of `traces`, with lines broken at gaps over `reset_gap_s`."""
    figure = Figure(figsize=(9, 0.8 + 2.2 * len(traces)), layout="constrained")
    legend_handles: dict[str, Any] = {}
    for axes, trace in zip(figure.subplots(len(traces), squeeze=False, sharey=True)[:, 0], traces, strict=True):
        rows = _downsample_rows(trace.rows)
        # NaN breaks the lines at gaps between hits, where there is no data.
        gap_indices = np.flatnonzero(np.diff(rows["time_s"]) > reset_gap_s * trace.rows.size / max(rows.size, 1)) + 1
        time_s, flux, low, high, reference = (
            np.insert(rows[name], gap_indices, np.nan) for name in ("time_s", "flux", "low", "high", "reference")
        )
        if np.isfinite(reference).any():
            axes.plot(time_s, reference, color=REFERENCE_COLOR, lw=1.3, label="reference (thermocouples)", zorder=3)
        axes.plot(time_s, flux, color=PREDICTED_COLOR, lw=0.9, label="predicted (AE signal)")
        if np.isfinite(low).any():
            axes.fill_between(time_s, low, high, color=PREDICTED_COLOR, alpha=0.2, lw=0, label="90 % interval")
        _mark_flagged_rows(axes, rows, "time_s")
        if (warning_times_s := rows["time_s"][rows["chf_risk"] >= CHF_RISK_THRESHOLD]).size:
            y_fractions, transform = np.full(warning_times_s.size, 0.03), axes.get_xaxis_transform()
            label = f"chf_risk ≥ {CHF_RISK_THRESHOLD:g}"
            axes.plot(warning_times_s, y_fractions, "|", color=RISK_COLOR, transform=transform, label=label)
        suffix = " (simulated)" if trace.info.origin == "simulated" else ""
        axes.set_title(escape_plot_text(trace.name) + suffix, loc="left", size=10)
        _style_axes(axes, "", FLUX_LABEL)
        legend_handles |= dict(zip(*axes.get_legend_handles_labels()[::-1], strict=True))
    axes.set_xlabel("time, s")
    figure.legend(
        legend_handles.values(),
        legend_handles,
        loc="outside lower center",
        ncols=5 if len(legend_handles) <= 5 else 3,
        frameon=False,
        fontsize=9,
    )
    return figure


def plot_parity(rows: NDArray[np.void]) -> Figure:
    """Return a figure of predicted against reference heat flux, for the trace `rows`."""
    figure = Figure(figsize=(5.2, 4.8), layout="constrained")
    axes, rows = figure.subplots(), _downsample_rows(select_scored_rows(rows))
    axes.plot(rows["reference"], rows["flux"], ".", color=PREDICTED_COLOR, ms=2, alpha=0.4, label="ok")
    _mark_flagged_rows(axes, rows, "reference")
    axes.axline((rows["reference"][0],) * 2, slope=1, color=REFERENCE_COLOR, lw=1)
    axes.legend(frameon=False, markerscale=4)
    _style_axes(axes, f"reference {FLUX_LABEL}", f"predicted {FLUX_LABEL}")
    return figure


def plot_boiling_curve(rows: NDArray[np.void]) -> Figure | None:
    """Return a figure of heat flux against wall temperature, or None if no row of `rows` has both."""
    rows = _downsample_rows(rows[np.isfinite(rows["wall_c"] + rows["flux"])])
    if not rows.size:
        return None
    figure = Figure(figsize=(5.2, 4.8), layout="constrained")
    axes = figure.subplots()
    axes.plot(rows["wall_c"], rows["flux"], ".", color=PREDICTED_COLOR, ms=2, alpha=0.4, label="predicted")
    _mark_flagged_rows(axes, rows, "wall_c")
    axes.plot(rows["wall_c"], rows["reference"], ".", color=REFERENCE_COLOR, ms=1, label="reference")
    axes.legend(frameon=False, markerscale=4)
    _style_axes(axes, "wall temperature, °C", FLUX_LABEL)
    return figure


def plot_band_importance(manifest: Manifest) -> Figure:
    """Return a bar chart of the `band_importance` of `manifest` against frequency."""
    figure = Figure(figsize=(9, 2.8), layout="constrained")
    axes, edges_khz = figure.subplots(), np.array(manifest.features.band_edges_hz) / 1e3
    percentages = 100 * np.array(manifest.band_importance)
    axes.bar(edges_khz[:-1], percentages, np.diff(edges_khz), align="edge", color=PREDICTED_COLOR, ec="white", lw=0.5)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}")
    _style_axes(axes, "frequency, kHz", "share of the flux estimate, %")
    return figure


def _downsample_rows(rows: NDArray[np.void]) -> NDArray[np.void]:
    return rows[:: rows.size // MAX_POINTS + 1]


def _mark_flagged_rows(axes: Axes, rows: NDArray[np.void], x_field: str) -> None:
    for state, color in FLAGGED_STATE_COLORS.items():
        if (flagged_rows := rows[rows["state"] == STATES.index(state)]).size:
            axes.plot(flagged_rows[x_field], flagged_rows["flux"], ".", color=color, ms=2, label=state.value)


def _style_axes(axes: Axes, x_label: str, y_label: str) -> None:
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
