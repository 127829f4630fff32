"""Draws a run's timeline, at the width of a journal's page."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from host.analysis.figures import COLORS, FLUX_LABEL, LEGEND_ROW_IN, MAX_POINTS, format_run_label, shorten_text
from host.analysis.filters import Floats
from host.analysis.results import RunAnalysis

PAGE_WIDTH_IN = 7.2  # 183 mm
MAX_LISTED_EVENTS = 10
MAX_EVENT_LENGTH = 80
EVENT_STYLES: dict[str, dict[str, Any]] = {
    "alarm": {"color": "#c4142f", "ls": "-"},
    "mark": {"color": COLORS[2], "ls": ":"},
}


def draw_timeline(analysis: RunAnalysis) -> Figure | None:
    """Return a panel for each quantity that `analysis` has against time, or None if it has none."""
    timeline, summary = analysis.timeline, analysis.summary
    labels = {
        "flux_w_cm2": FLUX_LABEL,
        "wall_c": "Wall (°C)",
        "amplitude_db": "Peak\n(dB re 1 µV)" if summary["gain_db"] is None else "AE level\n(dB AE)",
        "hit_rate_hz": "Hit rate\n(1/s)",
        "chf_risk": "CHF risk",
    }
    known_keys = {key for key, values in timeline.items() if np.isfinite(values).any()}
    keys = [key for key in labels if key in known_keys or (key == "flux_w_cm2" and "predicted_w_cm2" in known_keys)]
    if not keys:
        return None
    heights_in = [{"flux_w_cm2": 1.7, "wall_c": 1.1}.get(key, 0.75) for key in keys]
    figure = Figure(layout="constrained")
    panels = dict(
        zip(keys, figure.subplots(len(keys), sharex=True, squeeze=False, height_ratios=heights_in)[:, 0], strict=True)
    )
    for key, panel in panels.items():
        if key in analysis.curve and key in known_keys:
            path = _reduce_series(analysis.curve["time_s"], analysis.curve[key], analysis.max_gap_s)
            panel.plot(*path, color="black", lw=0.9, label="reference", zorder=3)
        elif key in known_keys:
            panel.plot(
                timeline["time_s"],
                timeline[key],
                color=COLORS[0],
                lw=0.8,
                marker=".",
                ms=1,
                mew=0,
                markevery=_find_isolated(timeline[key]),
            )
        panel.set_ylabel(labels[key])
        panel.margins(x=0.01, y=0.08)
    for key, limits in (("hit_rate_hz", (0, None)), ("chf_risk", (-0.05, 1.05))):
        if key in panels:
            panels[key].set_ylim(*limits)
    panels[keys[-1]].set_xlabel("Time (s)")
    figure.suptitle(format_run_label(analysis, 70), fontsize=8, fontweight="bold")
    if "flux_w_cm2" in panels:
        _annotate_flux_panel(panels["flux_w_cm2"], analysis)
    legend_row_count = _draw_events(figure, list(panels.values()), analysis)
    figure.align_ylabels()
    figure.set_size_inches(PAGE_WIDTH_IN, sum(heights_in) + 1 + LEGEND_ROW_IN * legend_row_count)
    return figure


def _find_isolated(values: Floats) -> list[bool]:
    """Return which `values` have NaN on both sides, so that a line would not show them."""
    is_unknown = np.pad(np.isnan(values), 1, constant_values=True)
    return list(is_unknown[:-2] & is_unknown[2:])


def _reduce_series(time_s: Floats, values: Floats, max_gap_s: float) -> tuple[Floats, Floats]:
    """Return about MAX_POINTS of the series, keeping each interval's extremes, with NaN at gaps over `max_gap_s`."""
    group_size = -(-2 * values.size // MAX_POINTS)
    groups = np.pad(values, (0, -values.size % group_size), "edge").reshape(-1, group_size)
    extremes = np.array([groups.argmin(axis=1), groups.argmax(axis=1)]) + group_size * np.arange(len(groups))
    indices = np.unique(extremes.clip(max=values.size - 1))
    gap_counts = np.cumsum(np.diff(time_s, prepend=time_s[0]) > max_gap_s)[indices]
    gap_indices = np.flatnonzero(np.diff(gap_counts)) + 1
    return np.insert(time_s[indices], gap_indices, np.nan), np.insert(values[indices], gap_indices, np.nan)


def _annotate_flux_panel(panel: Axes, analysis: RunAnalysis) -> None:
    timeline, summary, plateaus, curve = analysis.timeline, analysis.summary, analysis.plateaus, analysis.curve
    time_s, predicted = timeline["time_s"], timeline["predicted_w_cm2"]
    if np.isfinite(predicted).any():
        label = "predicted" + (" (simulated training)" if summary["model_simulated"] else "")
        panel.plot(time_s, predicted, color=COLORS[0], lw=0.8, label=label)
        if np.isfinite(low := timeline["low_w_cm2"]).any():
            panel.fill_between(
                time_s, low, timeline["high_w_cm2"], color=COLORS[0], alpha=0.2, lw=0, label="90 % interval"
            )
        if (is_flagged := timeline["flagged_fraction"] > 0).any():
            panel.plot(
                time_s[is_flagged], predicted[is_flagged], "x", color=COLORS[1], ms=2.5, mew=0.5, label="flagged"
            )
    edges = np.flatnonzero(np.diff(curve["transient"] == 1, prepend=False, append=False))
    for label, starts_s, ends_s, color, bottom, height in (
        ("plateau", plateaus["start_s"], plateaus["end_s"], "0.9", 0, 1),
        ("transient", curve["time_s"][edges[::2]], curve["time_s"][edges[1::2] - 1], COLORS[4], 0, 0.035),
    ):
        if starts_s.size:
            spans = list(zip(starts_s, ends_s - starts_s, strict=True))
            transform = panel.get_xaxis_transform()
            panel.broken_barh(
                spans, (bottom, height), color=color, lw=0.3, label=label, transform=transform, zorder=0.4
            )
    for label, marker, size in (("onset", "^", 5), ("CHF", "*", 8)):
        if (flux := summary[f"{label.lower()}_w_cm2"]) is not None:
            point_s = summary[f"{label.lower()}_time_s"]
            panel.plot(point_s, flux, marker, color="black", mfc="white", mew=0.8, ms=size, label=label, zorder=5)
    panel.legend(
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=8,
        borderaxespad=0.1,
        columnspacing=1,
        handlelength=1.3,
        handletextpad=0.4,
    )


def _draw_events(figure: Figure, panels: list[Axes], analysis: RunAnalysis) -> int:
    """Draw the alarms and marks across `panels`, list the first of them below, and return the list's row count."""
    events = [event for event in analysis.events if event.kind in EVENT_STYLES]
    handles_by_kind = {}
    for kind, style in reversed(EVENT_STYLES.items()):
        if times_s := [event.time_s for event in events if event.kind == kind]:
            for panel in panels:
                handles_by_kind[kind] = panel.vlines(
                    times_s, 0, 1, lw=0.7, transform=panel.get_xaxis_transform(), **style
                )
    listed_events = sorted(sorted(events, key=lambda event: event.kind != "alarm")[:MAX_LISTED_EVENTS])
    if listed_events:
        labels = [
            f"{event.time_s:z.1f} s, {event.kind}: {shorten_text(event.text, MAX_EVENT_LENGTH)}"
            for event in listed_events
        ]
        title = f"{len(listed_events)} of {len(events):,} events" if len(events) > len(listed_events) else None
        handles = [handles_by_kind[event.kind] for event in listed_events]
        figure.legend(
            handles, labels, loc="outside lower left", title=title, title_fontsize=7, alignment="left", labelspacing=0.3
        )
    return len(listed_events)
