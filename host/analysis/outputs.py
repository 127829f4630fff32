"""Writes analyses as an HTML report, and as a directory of tables and figures."""

import base64
import io
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
from matplotlib.figure import Figure

from edge.errors import UserError
from edge.system.files import check_output_path, write_atomically
from edge.system.progress import track_progress
from edge.system.text import escape_control_characters
from host.analysis import formatting
from host.analysis.curve import Table
from host.analysis.figures import COLORS, STYLE, draw_boiling_curve, draw_coefficient
from host.analysis.results import RunAnalysis
from host.analysis.timeline_figure import draw_timeline
from host.csv_files import check_csv_output, write_csv_table
from host.reports.page import write_page

CSV_SIGNATURE = b"run,simulated,"
FIGURE_SIGNATURES = {"svg": b"<?xml", "pdf": b"%PDF"}
MAX_REPORT_EVENTS = 500
TABLE_NAMES = ("summary", "curve", "plateaus", "timeline", "events")


class RenderedFigure(NamedTuple):
    """A figure's file contents by format. `run_name` is None for an overlay."""

    stem: str
    run_name: str | None
    contents: dict[str, bytes]


def write_outputs(
    analyses: Sequence[RunAnalysis], report_path: Path | None, output_directory: Path | None
) -> list[Path]:
    """Write the report to `report_path` and the tables and figures to `output_directory`, and return their paths.

    Only earlier outputs are overwritten. Any other file with the name of an output is an error, before any is written.
    """
    if output_directory and output_directory.exists() and not output_directory.is_dir():
        raise UserError(f"{output_directory} is a file. Give -o a directory for the tables and figures.")
    figures = _render_figures(analyses, list(FIGURE_SIGNATURES) if output_directory else ["svg"])
    table_paths, contents_by_path = [], {}
    if output_directory:
        table_paths = [output_directory / f"{name}.csv" for name in TABLE_NAMES]
        contents_by_path = {
            output_directory / f"{figure.stem}.{suffix}": content
            for figure in figures
            for suffix, content in figure.contents.items()
        }
    for path in table_paths:
        check_csv_output(path, CSV_SIGNATURE)
    for path in contents_by_path:
        check_output_path(path, FIGURE_SIGNATURES[path.suffix[1:]])
    if report_path:
        _write_report(report_path, analyses, figures)
    for path in table_paths:
        write_csv_table(path, _build_table(path.stem, analyses), CSV_SIGNATURE, {"simulated": "g", "transient": "g"})
    for path, content in contents_by_path.items():
        with write_atomically(path, FIGURE_SIGNATURES[path.suffix[1:]]) as temp_path:
            temp_path.write_bytes(content)
    return [*([report_path] if report_path else []), *table_paths, *contents_by_path]


def _iter_figures(analyses: Sequence[RunAnalysis]) -> Iterator[tuple[str, str | None, Figure | None]]:
    """Yield each figure's file stem, its run's name and the figure. An overlay has at most one run for each colour."""
    curve_analyses = [analysis for analysis in analyses if analysis.summary["max_wall_c"] is not None]
    for index, start in enumerate(range(0, len(curve_analyses), len(COLORS))):
        group, suffix = curve_analyses[start : start + len(COLORS)], f"-{index + 1}" if index else ""
        yield f"boiling-curve{suffix}", None, draw_boiling_curve(group)
        yield f"heat-transfer-coefficient{suffix}", None, draw_coefficient(group)
    used_stems: set[str] = set()
    for analysis in analyses:
        stem = "timeline-" + re.sub(r"[^\w.-]+", "_", analysis.name.removesuffix(".run"))[-48:]
        while stem.casefold() in used_stems:
            stem += f"-{len(used_stems) + 1}"
        used_stems.add(stem.casefold())
        yield stem, analysis.name, draw_timeline(analysis)


def _render_figures(analyses: Sequence[RunAnalysis], suffixes: Sequence[str]) -> list[RenderedFigure]:
    figures = []
    with (
        matplotlib.style.context(["default", STYLE]),
        warnings.catch_warnings(),
        track_progress("Plotting", len(analyses)) as advance,
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing from font")  # an SVG viewer supplies its own fonts
        for stem, run_name, figure in _iter_figures(analyses):
            if figure:
                contents = {}
                for suffix in suffixes:
                    date_key = "Date" if suffix == "svg" else "CreationDate"
                    figure.savefig(buffer := io.BytesIO(), format=suffix, metadata={date_key: None})
                    figure.set_layout_engine(None)  # the next format reuses this layout
                    contents[suffix] = buffer.getvalue()
                figures.append(RenderedFigure(stem, run_name, contents))
            advance(run_name is not None)
    return figures


def _write_report(path: Path, analyses: Sequence[RunAnalysis], figures: Sequence[RenderedFigure]) -> None:
    uris = [
        (figure, f"data:image/svg+xml;base64,{base64.b64encode(figure.contents['svg']).decode()}") for figure in figures
    ]
    write_page(
        path,
        Path(__file__).with_name("report.html.j2"),
        analyses=analyses,
        formatting=formatting,
        escape_text=escape_control_characters,
        overlay_uris={figure.stem: uri for figure, uri in uris if figure.run_name is None},
        timeline_uris={figure.run_name: uri for figure, uri in uris},
        max_event_count=MAX_REPORT_EVENTS,
    )


def _build_table(name: str, analyses: Sequence[RunAnalysis]) -> Table:
    """Return the table `name` for all `analyses`, with the run's name and whether it is simulated in every row."""
    tables = []
    for analysis in analyses:
        if name == "summary":
            table = {
                key: _make_cell(value)
                for key, value in analysis.summary.items()
                if key not in ("name", "simulated", "plateaus")
            }
        elif name == "events":
            table = {"time_s": np.array([event.time_s for event in analysis.events])}
            table |= {
                key: np.array([getattr(event, key) for event in analysis.events], object) for key in ("kind", "text")
            }
        else:
            table = getattr(analysis, name)
        row_count = len(next(iter(table.values())))
        simulated = np.full(row_count, float(analysis.summary["simulated"]))
        tables.append({"run": np.array([analysis.name] * row_count, object), "simulated": simulated} | table)
    return {key: np.concatenate([table[key] for table in tables]) for key in tables[0]}


def _make_cell(value: Any) -> Any:
    return np.array([" | ".join(value) if isinstance(value, list) else value], object)
