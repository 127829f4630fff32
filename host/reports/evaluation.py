"""Writes the HTML page of `evaluate --report`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from edge.model.file import Model
from edge.model.summary import describe_model
from host.evaluation import formatting
from host.evaluation.evaluate import Trace
from host.reports import plots
from host.reports.page import encode_figure_uri, write_page

RUNS_PER_FIGURE = 4


def write_report(path: Path, model_name: str, model: Model, traces: Sequence[Trace], summary: dict[str, Any]) -> None:
    """Write the report to `path`, from the `traces` and `summary` of `model`, whose file is `model_name`."""
    manifest = model.manifest
    rows = np.concatenate([trace.rows for trace in traces])
    groups = (traces[start : start + RUNS_PER_FIGURE] for start in range(0, len(traces), RUNS_PER_FIGURE))
    curve_figure = plots.plot_boiling_curve(rows)
    write_page(
        path,
        Path(__file__).with_name("evaluation.html.j2"),
        model_name=model_name,
        model=describe_model(model),
        summary=summary,
        formatting=formatting,
        time_series_uris=[
            encode_figure_uri(plots.plot_flux_against_time(group, manifest.reset_gap_s)) for group in groups
        ],
        parity_uri=summary["scored"] and encode_figure_uri(plots.plot_parity(rows)),
        importance_uri=manifest.band_importance and encode_figure_uri(plots.plot_band_importance(manifest)),
        boiling_curve_uri=curve_figure and encode_figure_uri(curve_figure),
    )
