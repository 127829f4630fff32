"""Commands that train, import and evaluate models."""

from pathlib import Path
from typing import Any

import click

from edge.cli.common import PATH, FiniteRange, json_option
from host.cli.options import (
    WINDOW_RANGE,
    make_max_frequency_option,
    make_window_option,
    report_option,
    runs_argument,
    seed_option,
)
from host.training.options import DEFAULT_PRESET, DEFAULT_WINDOW
from host.training.presets import PRESETS

output_option = click.option(
    "-o", "--output", "output_path", type=PATH, required=True, metavar="MODEL", help="Model file to write."
)


@click.command()
@runs_argument
@output_option
@click.option(
    "--preset",
    type=click.Choice(list(PRESETS)),
    help=f"edge: a Bayes filter and a small LSTM. paper: the published network.  [default: {DEFAULT_PRESET}]",
)
@click.option(
    "--window",
    type=WINDOW_RANGE,
    metavar="N",
    help=f"Window length: the hits that the LSTM reads for one prediction.  [default: {DEFAULT_WINDOW}]",
)
@make_max_frequency_option("100 kHz for edge, the Nyquist frequency for paper")
@click.option(
    "--rig", metavar="FILE", help="Limit the frequency band and the hit length to those of this rig file's AE input."
)
@seed_option
@click.option(
    "--from",
    "parent_path",
    type=PATH,
    metavar="MODEL",
    help="Adapt this edge-preset model to a new surface, fluid or sensor mounting.",
)
@click.option(
    "--trust-labels", is_flag=True, default=None, help="Skip the check of each run's labels against the other runs."
)
@click.option(
    "--keep-post-chf",
    is_flag=True,
    default=None,
    help="Also train on hits after the critical heat flux (CHF). Edge preset only.",
)
@click.option(
    "--steps",
    type=click.IntRange(1, 10**6),
    metavar="N",
    help="Training steps of the LSTM. Edge preset only.  [default: 200]",
)
@click.option(
    "--width",
    type=FiniteRange(0, 1, min_open=True),
    metavar="FACTOR",
    help="Scale factor for the layer sizes. Paper preset only.  [default: 1]",
)
@click.option(
    "--epochs",
    type=click.IntRange(1, 10**5),
    metavar="N",
    help="Maximum number of epochs. Paper preset only.  [default: 1000]",
)
def train(run_paths: tuple[Path, ...], output_path: Path, parent_path: Path | None, **options: Any) -> None:
    """Train and quantize a model on labelled runs.

    RUN is a run file or a directory of runs. The paper preset saves MODEL.checkpoint as it trains: repeat an
    interrupted command to resume.
    """
    from host.training.job import train_to_file

    click.echo(
        train_to_file(
            run_paths, output_path, parent_path, {name: value for name, value in options.items() if value is not None}
        )
    )


@click.command("import-weights")
@click.argument("weights_path", type=PATH, metavar="FILE.h5")
@output_option
@click.option(
    "--calibrate",
    "run_paths",
    type=PATH,
    multiple=True,
    metavar="RUN",
    help="Labelled run, or directory of runs, to calibrate the prediction interval and out-of-distribution detection. "
    "Repeatable.",
)
@click.option(
    "--sample-rate",
    "sample_rate_hz",
    type=FiniteRange(1, 1e9),
    default=1_000_000,
    show_default=True,
    metavar="HZ",
    help="Sample rate, in Hz, of the hits that the weights were trained on.",
)
@make_window_option("Window length, in hits, that the weights were trained with.")
def import_weights(
    weights_path: Path, output_path: Path, run_paths: tuple[Path, ...], sample_rate_hz: float, window: int
) -> None:
    """Convert the paper's published Keras weights to a model."""
    from host.training.job import import_to_file

    click.echo(import_to_file(weights_path, output_path, run_paths, sample_rate_hz, window))


@click.command()
@click.argument("model_path", type=PATH, metavar="MODEL")
@runs_argument
@json_option
@report_option
def evaluate(model_path: Path, run_paths: tuple[Path, ...], as_json: bool, report_path: Path | None) -> None:
    """Score a model against the reference heat flux of runs.

    Prints R², MSE, RMSE, bias and the coverage of the prediction interval. For an unlabelled run, it summarises the
    predicted heat flux. RUN is a run file or a directory of runs.
    """
    import json

    from edge.model.file import load_model
    from edge.runs import find_runs
    from host.evaluation.evaluate import summarise_traces, trace_runs
    from host.evaluation.formatting import format_evaluation

    model = load_model(model_path)
    if report_path:
        from host.reports.page import check_page_output

        check_page_output(report_path)
    traces = trace_runs(model, find_runs(run_paths))
    summary = summarise_traces(model, traces)
    if report_path:
        from host.reports.evaluation import write_report

        write_report(report_path, model_path.name, model, traces, summary)
    click.echo(json.dumps(summary, indent=2) if as_json else format_evaluation(summary))


COMMANDS: list[click.Command] = [train, import_weights, evaluate]
