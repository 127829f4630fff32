"""The `analyze` command."""

import logging
from pathlib import Path

import click

from edge.cli.common import PATH, FiniteRange, json_option
from host.cli.options import report_option, runs_argument

logger = logging.getLogger(__name__)


@click.command()
@runs_argument
@click.option(
    "--saturation-temperature",
    "saturation_temperature_c",
    type=FiniteRange(-273, 2000),
    metavar="C",
    help="Saturation temperature in °C, for the wall superheat and the heat transfer coefficient.  "
    "[default: from the rig file]",
)
@click.option(
    "--rig",
    metavar="FILE",
    help="Rig file whose [analysis] keys and surface_position_mm apply.  [default: the run's own]",
)
@click.option(
    "--model",
    "model_path",
    type=PATH,
    metavar="MODEL",
    help="Show this model's predictions in the timeline, instead of the stored ones.",
)
@json_option
@report_option
@click.option(
    "-o",
    "--output",
    "output_directory",
    type=PATH,
    metavar="DIR",
    help="Also write CSV tables, and SVG and PDF figures, to DIR.",
)
def analyze(
    run_paths: tuple[Path, ...],
    saturation_temperature_c: float | None,
    rig: str | None,
    model_path: Path | None,
    as_json: bool,
    report_path: Path | None,
    output_directory: Path | None,
) -> None:
    """Compute boiling curves and the critical heat flux (CHF).

    Also finds the onset of nucleate boiling and the steady-state plateaus. Uncertainties need the rig file's [analysis]
    table. RUN is a run file or a directory of runs.
    """
    import json

    from edge.model.file import load_model
    from edge.rig import load_rig
    from host.analysis.formatting import format_analyses
    from host.analysis.results import analyze_runs

    if report_path:
        from host.reports.page import check_page_output

        check_page_output(report_path)
    analyses = analyze_runs(
        run_paths,
        saturation_temperature_c,
        load_rig(rig) if rig else None,
        load_model(model_path) if model_path else None,
    )
    if report_path or output_directory:
        from host.analysis.outputs import write_outputs

        write_outputs(analyses, report_path, output_directory)
        logger.info(f"Wrote {' and '.join(str(path) for path in (report_path, output_directory) if path)}")
    summaries = [analysis.summary for analysis in analyses]
    click.echo(json.dumps({"runs": summaries}, indent=2) if as_json else format_analyses(analyses))


COMMANDS: list[click.Command] = [analyze]
