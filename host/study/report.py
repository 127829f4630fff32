"""Writes the study as one HTML page."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from host.reports.page import encode_figure_uri, escape_plot_text, write_page
from host.study import formatting
from host.study.plan import AE, GRID_MODELS, HYDROPHONE, INPUT_TYPES, MODEL_NAMES, Experiment
from host.study.results import StudyResults

MAX_TRACES = 6
_FLUX_LABEL = "Heat flux, W/cm²"
_COLORS = {"edge": "#0072b2", "lstm": "#d55e00", "ridge": "#009e73", HYDROPHONE: "#cc79a7", AE: "#0072b2"}


def write_report(path: Path, results: StudyResults) -> None:
    """Write the report of `results` to `path`."""
    best_experiment = min(results.rows, key=lambda experiment: results.rows[experiment].scores.mse)
    figures = {
        "sweep": _plot_window_sweep(results),
        "traces": _plot_traces(results),
        "component": _plot_components(results),
    }
    write_page(
        path,
        Path(__file__).with_name("report.html.j2"),
        results=results,
        formatting=formatting,
        best_experiment=best_experiment,
        grids=_build_grids(results),
        sensor_experiments=_pair_sensor_experiments(results),
        figures={name: figure and encode_figure_uri(figure) for name, figure in figures.items()},
        max_traces=MAX_TRACES,
    )


def _build_grids(results: StudyResults) -> list[dict[str, Any]]:
    """Return tables of input types against models: one for sequences, and one for single hits."""
    grids = []
    models = [model for model in GRID_MODELS if Experiment(AE, "spectrum", model, 1) in results.rows]
    for window in sorted({1, results.window}, reverse=True) if models else ():
        rows = {
            input_type: [results.rows[Experiment(AE, input_type, model, window)].scores for model in models]
            for input_type in INPUT_TYPES
        }
        min_mse = min(scores.mse for row in rows.values() for scores in row)
        grids.append(
            {"window": window, "models": [MODEL_NAMES[model] for model in models], "rows": rows, "min_mse": min_mse}
        )
    return grids


def _pair_sensor_experiments(results: StudyResults) -> list[Experiment]:
    """Return each hydrophone experiment, preceded by its AE counterpart."""
    hydrophone_experiments = [experiment for experiment in results.rows if experiment.sensor == HYDROPHONE]
    return [
        paired
        for experiment in hydrophone_experiments
        for paired in (
            Experiment(AE, experiment.input.removeprefix("long "), experiment.model, experiment.window),
            experiment,
        )
    ]


def _plot_window_sweep(results: StudyResults) -> Figure | None:
    figure = Figure((8, 3.6), layout="constrained")
    axes = figure.subplots()
    for input_type, model in (("spectrum", "lstm"), ("bands", "ridge"), ("bands", "edge")):
        mse_by_window = {
            experiment.window: row.scores.mse
            for experiment, row in results.rows.items()
            if (experiment.sensor, experiment.input, experiment.model) == (AE, input_type, model)
        }
        if mse_by_window:
            axes.plot(
                list(mse_by_window),
                list(mse_by_window.values()),
                "o-",
                color=_COLORS[model],
                label=f"{MODEL_NAMES[model]}, {input_type}",
            )
    if not axes.lines:
        return None
    axes.set(
        xlabel="Window, hits",
        ylabel="MSE, (W/cm²)²",
        ylim=0,
        xticks=sorted({experiment.window for experiment in results.rows}),
    )
    axes.grid(alpha=0.3)
    axes.legend(frameon=False)
    return figure


def _plot_traces(results: StudyResults) -> Figure | None:
    trace_keys = (
        (HYDROPHONE, "spectrum", "lstm"),
        (AE, "spectrum", "lstm"),
        (AE, "bands", "ridge"),
        (AE, "bands", "edge"),
    )
    plotted_experiments = [
        experiment
        for experiment in (Experiment(*key, results.window) for key in trace_keys)
        if experiment in results.rows
    ]
    if not plotted_experiments:
        return None
    test_dataset = results.sensors[AE].test
    runs, start = test_dataset.run_segments[:MAX_TRACES], 0
    figure = Figure((8, 0.9 + 2.2 * len(runs)), layout="constrained")
    for axes, run, run_metadata in zip(
        figure.subplots(len(runs), squeeze=False)[:, 0], runs, test_dataset.runs, strict=False
    ):
        hit_slice = slice(start, start := start + len(run))
        for experiment in plotted_experiments:
            predicted = np.where(
                results.is_scored[hit_slice], results.rows[experiment].result.predicted[hit_slice], np.nan
            )
            axes.plot(
                run.time_s,
                predicted,
                lw=0.8,
                color=_COLORS[experiment.model if experiment.sensor == AE else experiment.sensor],
                label=str(experiment),
            )
        axes.plot(run.time_s, run.labels, "k", lw=1.2, label="reference")
        axes.set_title(escape_plot_text(run_metadata.name), loc="left", fontsize=10)
        axes.set_ylabel(_FLUX_LABEL)
    axes.set_xlabel("Time, s")
    legend = figure.legend(
        *axes.get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False, fontsize=8
    )
    for line in legend.get_lines():
        line.set_linewidth(2)
    return figure


def _plot_components(results: StudyResults) -> Figure:
    figure = Figure((8, 3.4), layout="constrained")
    panels = figure.subplots(1, len(results.components), squeeze=False)[0]
    for axes, (sensor, component) in zip(panels, results.components.items(), strict=True):
        alpha = float(np.clip(1000 / component.value.size, 0.05, 0.7))
        axes.plot(component.flux_w_cm2, component.value, ".", ms=3, mew=0, alpha=alpha, color=_COLORS[sensor])
        low, high = np.percentile(component.value, (0.5, 99.5))
        margin = 0.15 * (high - low) or 1
        axes.set(title=sensor, xlabel=_FLUX_LABEL, ylabel="First component, σ", ylim=(low - margin, high + margin))
    return figure
