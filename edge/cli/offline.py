"""Commands that run a model or the alarms without hardware."""

import sys
from pathlib import Path

import click

from edge.cli.common import PATH, json_option


@click.command()
@click.argument("model", type=PATH)
@click.argument("run", type=PATH)
def replay(model: Path, run: Path) -> None:
    """Print a model's prediction for each hit of a run, as CSV.

    Heat fluxes are in W/cm². An unknown value is an empty cell.
    """
    from edge.model.file import load_model
    from edge.model.replay import write_csv
    from edge.runs import Run

    loaded_model = load_model(model)
    with Run(run) as open_run:
        write_csv(loaded_model, open_run, sys.stdout)


@click.command()
@click.argument("model", type=PATH)
@json_option
def bench(model: Path, as_json: bool) -> None:
    """Measure a model's prediction time on this machine.

    Also reports the peak memory, and whether the throughput suffices for the maximum hit rate.
    """
    import json

    from edge.model.benchmark import benchmark_model, format_metrics
    from edge.model.file import load_model

    metrics = benchmark_model(load_model(model))
    click.echo(json.dumps(metrics, indent=2) if as_json else format_metrics(metrics))


@click.command()
@click.argument("run", type=PATH)
@click.option("--rig", required=True, metavar="FILE", help="Rig file with the block geometry and the alarm limits.")
@click.option("--model", type=PATH, metavar="MODEL", help="Also evaluate the AE alarms, with this model's predictions.")
@json_option
def backtest(run: Path, rig: str, model: Path | None, as_json: bool) -> None:
    """List the alarms that a stored run would have raised.

    The heater is assumed to be armed from the first valid reading.
    """
    import msgspec

    from edge.model.file import load_model
    from edge.rig import load_rig
    from edge.runs import Run
    from edge.runtime.backtest import backtest_run, format_backtest
    from edge.system.text import escape_lines

    with Run(run) as open_run:
        result = backtest_run(open_run, load_rig(rig), load_model(model) if model else None)
    if as_json:
        click.echo(msgspec.json.format(msgspec.json.encode(result)))
    else:
        click.echo(escape_lines(format_backtest(result)))


COMMANDS: list[click.Command] = [replay, backtest, bench]
