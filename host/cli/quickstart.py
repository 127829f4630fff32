"""Commands for getting started."""

from pathlib import Path

import click

from edge.cli.common import PATH
from edge.system.text import escape_control_characters
from host.cli.options import seed_option


@click.command()
@click.option(
    "--out",
    "output_directory",
    type=PATH,
    metavar="DIR",
    help="Output directory, new or empty.  [default: hit2flux-demo, numbered if it exists]",
)
def demo(output_directory: Path | None) -> None:
    """Run the complete workflow on simulated data.

    Simulates runs, trains and evaluates a model, runs it live on emulated chips, and analyzes a boiling curve.
    """
    from host.demo import run_demo

    click.echo(run_demo(output_directory))


@click.command()
@click.argument("output_directory", type=PATH, metavar="DIR")
@click.option(
    "--runs",
    "run_count",
    type=click.IntRange(1, 1000),
    default=6,
    show_default=True,
    metavar="N",
    help="Number of runs. Each is about 200 s and 40 MB.",
)
@seed_option
@click.option(
    "--recorder",
    type=click.Choice(["aewin", "pi"]),
    default="aewin",
    show_default=True,
    help="Simulated digitizer: aewin is 16 bits at 1 MS/s, and pi is 12 bits at 781,250 S/s.",
)
@click.option("--hydrophone", is_flag=True, help="Also write a hydrophone run for each, in DIR/hydrophone.")
def simulate(output_directory: Path, run_count: int, seed: int, recorder: str, hydrophone: bool) -> None:
    """Write labelled runs of simulated boiling to DIR.

    Every third run reaches the critical heat flux (CHF). Different seeds give independent runs.
    """
    from edge.simulation.batch import simulate_runs
    from edge.simulation.recording import DIGITIZERS

    for path in simulate_runs(output_directory, run_count, seed, DIGITIZERS[recorder], hydrophone=hydrophone):
        click.echo(escape_control_characters(str(path)))


@click.command()
@click.argument("rig_path", type=PATH, metavar="[FILE]", default="rig.toml")
def init(rig_path: Path) -> None:
    """Write a commented rig file template. FILE defaults to rig.toml."""
    from edge.rig import write_template

    write_template(rig_path)
    click.echo(
        escape_control_characters(
            f"Wrote {rig_path}. Fill in [block] and [[probes]] from your heater block's drawings."
        )
    )


COMMANDS: list[click.Command] = [demo, simulate, init]
