"""`inspect --plot` of a directory of runs: one small panel for each, with its flux and hit rate."""

import math
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from edge.errors import UserError
from edge.runs import Run
from edge.system.progress import track_progress
from edge.system.text import escape_control_characters
from host.inspection.event_markers import draw_event_lines, get_plotted_events

MAX_RUNS = 200
MAX_POINTS = 2000
RATE_BINS = 80


def draw_overview(run_paths: list[Path]) -> Figure:
    """Return a figure with one panel for each of `run_paths`."""
    if len(run_paths) > MAX_RUNS:
        raise UserError(
            f"An overview shows at most {MAX_RUNS} runs, and there are {len(run_paths):,}. "
            "Give --plot a directory name, for one plot of each run."
        )
    column_count = min(len(run_paths), 3 if len(run_paths) <= 18 else 5)
    row_count = math.ceil(len(run_paths) / column_count)
    figure = Figure(figsize=(max(4 * column_count, 8), 2.3 * row_count + 0.7), layout="constrained")
    figure.suptitle(
        "Black, left: reference heat flux, W/cm². Blue, right: hit rate, 1/s. Red: alarms. Purple: departure.", size=10
    )
    figure.supxlabel("Time, s", size=10)
    with track_progress("Plotting", len(run_paths)) as advance:
        for number, path in enumerate(run_paths, 1):
            with Run(path) as run:
                _draw_panel(figure.add_subplot(row_count, column_count, number), run)
            advance(1)
    return figure


def _draw_panel(panel: Axes, run: Run) -> None:
    log, (hit_s,) = run.temperatures(), run.columns("time_s")
    time_s, flux = (log.time_s, log.reference_w_cm2) if log.time_s.size else (hit_s, run.reference())
    step = time_s.size // MAX_POINTS + 1
    panel.plot(time_s[::step].copy(), flux[::step].copy(), color="black", linewidth=1)
    if hit_s.size:
        counts, edges = np.histogram(hit_s, int(np.clip(hit_s.size / 8, 1, RATE_BINS)))
        rate_panel = panel.twinx()
        rate_panel.stairs(counts / np.diff(edges), edges, fill=True, alpha=0.3)
        rate_panel.tick_params(labelsize=8, labelcolor="tab:blue")
    draw_event_lines(panel, [event for event in get_plotted_events(run) if event.kind in ("alarm", "departure")])
    remarks = {
        "temperature log alone": not run.info.has_ae_input,
        "no labels": np.isnan(flux).all(),
        "simulated": run.info.origin == "simulated",
        "alignment unverified": run.info.notes.get("alignment") in ("unverified", "trusted"),
    }
    title = ", ".join([run.path.name[-40:], *(text for text, applies in remarks.items() if applies)])
    panel.set_title(escape_control_characters(title), size=9, loc="left")
    panel.tick_params(labelsize=8)
