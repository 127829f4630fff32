"""Commands for lab files and runs."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import click

from edge.cli.common import PATH, json_option
from edge.errors import UserError
from host.readers.option_types import OPTION_TYPES
from host.readers.registry import detect_format, join_format_names

logger = logging.getLogger(__name__)

_SOURCE_FORMATS = join_format_names(lambda entry: entry.open_recordings)
_LOG_FORMATS = join_format_names(lambda entry: entry.is_log)


def _make_source_option(flag: str, metavar: str, help_text: str, **attributes: Any) -> Callable[..., Any]:
    attributes.setdefault("type", OPTION_TYPES.get(flag.removeprefix("--").replace("-", "_")))
    return click.option(flag, metavar=metavar, help=help_text, **attributes)


_SOURCE_OPTIONS = [
    _make_source_option("--channel", "N", "AE channel, if the source has several."),
    _make_source_option("--test", "NAME", "Test name, if the source has several tests."),
    _make_source_option("--sample-rate", "HZ", "AE sample rate in Hz. Required if the source does not record it."),
    _make_source_option("--gain-db", "DB", "Preamplifier gain in dB.  [default: from the source]"),
    _make_source_option(
        "--start",
        "TIME|TABLE",
        'Start of the AE record: a time such as "2024-03-05 14:02:51", or an AEWin hit table (.TXT).  '
        "[default: from the source]",
    ),
    _make_source_option(
        "--clip-samples",
        "N",
        "Samples in each clip of a continuous AE signal, or in each .tradb hit.  "
        "[default: 50 ms of signal; the shortest .tradb hit]",
    ),
    _make_source_option(
        "--temperatures",
        "FILE|DIR",
        "Temperature log for the reference heat flux, or a directory of logs for a batch import.",
        type=PATH,
    ),
    _make_source_option(
        "--rig",
        "FILE|paper",
        "Rig file with the block's conductivity and thermocouple positions, and the hit detection settings for a "
        ".wfs stream. `paper` is the published rig.",
    ),
    _make_source_option(
        "--clock-offset",
        "S|auto",
        "Seconds by which the log's clock is ahead of the AE clock. `auto` estimates it from the AE signal.",
    ),
    _make_source_option(
        "--chf-time",
        "S",
        "Time of the departure from nucleate boiling, in seconds from the start of the run.  "
        "[default: detected from the temperatures]",
    ),
    _make_source_option(
        "--exclude-thermocouple", "NAME", "Exclude this log column from the heat flux fit. Repeatable.", multiple=True
    ),
    _make_source_option("--temperature-unit", "C|K|F", "Temperature unit of the log.  [default: from its header]"),
    _make_source_option(
        "--flux-column", "NAME", "Read the reference heat flux from this column, instead of fitting it."
    ),
    _make_source_option(
        "--flux-unit",
        "UNIT",
        "Unit of the heat flux column: W/cm2, W/m2, kW/m2, MW/m2, W/mm2 or kW/cm2.  [default: from its header]",
    ),
    _make_source_option("--date-order", "dmy|mdy|ymd", "Field order of an ambiguous date, such as 03/04/2024."),
]


def _add_source_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_SOURCE_OPTIONS):
        command = option(command)
    return command


@click.command(
    "import",
    epilog=f"AE formats: {_SOURCE_FORMATS}.\n\nLog formats (also for a continuous AE signal): {_LOG_FORMATS}.",
)
@click.argument("source", type=PATH)
@click.option(
    "-o",
    "--output",
    type=PATH,
    required=True,
    metavar="RUN",
    help="Run file to write, or a directory for several runs.",
)
@_add_source_options
@click.option(
    "--trust-clocks", is_flag=True, help="Import even if the AE record and the log fail the clock alignment check."
)
def import_(source: Path, output: Path, **options: Any) -> None:
    """Convert AE files and temperature logs to labelled runs.

    SOURCE is an AE file, a directory of AE files, or a run to relabel. It may also be a temperature log, which with
    --rig gives a run with no hits. If --temperatures is a directory, each test under SOURCE is imported to its own run.
    """
    from edge.runs import Run
    from edge.system.text import escape_control_characters
    from host.importing.importer import import_source
    from host.importing.options import ImportOptions
    from host.inspection.runs import format_run_line

    if options["temperatures"] and options["temperatures"].is_dir():
        from host.importing.batch import import_archive
        from host.inspection.batch_table import format_failures, format_results

        results = import_archive(source, output, ImportOptions(**options))
        click.echo(format_results(results))
        if error_message := format_failures(results):
            raise UserError(error_message)
        return
    for path in import_source(source, output, ImportOptions(**options)):
        with Run(path) as run:
            click.echo(escape_control_characters(format_run_line(run)))


@click.command()
@click.argument("path", type=PATH)
@json_option
@click.option(
    "--plot",
    is_flag=False,
    flag_value="",
    metavar="[FILE]",
    help="Plot the AE signal, temperatures and heat flux against time, as .png, .svg or .pdf. For a directory of runs, "
    "plot an overview, or each run if FILE has no suffix.  [default: the name of PATH, with .png]",
)
@_add_source_options
def inspect(path: Path, as_json: bool, plot: str | None, **options: Any) -> None:
    """Summarise a lab file, a directory, a run or a model.

    With --plot, the options of `import` preview that import, without writing a run.
    """
    import msgspec

    from host.importing.options import ImportOptions
    from host.inspection.summary import format_summary, summarise_path

    if plot is None and (options["temperatures"] or (options["rig"] and not detect_format(path).is_stream)):
        raise click.UsageError("--temperatures and --rig apply to the plot. Add --plot, or inspect the log by itself.")
    summary = summarise_path(path, ImportOptions(**options))
    if plot is not None:
        from host.inspection.plot import plot_source

        plot_source(path, plot_path := Path(plot or f"{path.resolve().stem}.png"), ImportOptions(**options))
        logger.info(f"Wrote {plot_path}")
    click.echo(msgspec.json.format(msgspec.json.encode(summary)) if as_json else format_summary(summary))


@click.command()
@click.argument("run", type=PATH)
@click.option("-o", "--output", type=PATH, required=True, metavar="FILE.csv", help="CSV file to write.")
@click.option(
    "--rows",
    type=click.Choice(["hits", "temperatures"], case_sensitive=False),
    help="One row for each hit, or for each temperature reading and event.  [default: hits, if the run has any]",
)
@click.option(
    "--model",
    "model_path",
    type=PATH,
    metavar="MODEL",
    help="Replace the stored predictions with this model's, and add chf_risk.",
)
def export(run: Path, output: Path, rows: Literal["hits", "temperatures"] | None, model_path: Path | None) -> None:
    """Export a run as CSV.

    The columns hold the reference heat flux, hit features, temperatures, predictions, alarms and marks.
    """
    from edge.model.file import load_model
    from edge.runs import Run
    from edge.system.text import escape_control_characters
    from host.inspection.export import export_run

    with Run(run) as opened_run:
        row_count = export_run(opened_run, output, rows, load_model(model_path) if model_path else None)
    click.echo(escape_control_characters(f"{output}: {row_count:,} {'row' if row_count == 1 else 'rows'}"))


COMMANDS: list[click.Command] = [import_, inspect, export]
