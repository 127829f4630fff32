"""The command that runs the paper's study."""

from typing import Any

import click

from edge.cli.common import PATH, FiniteRange
from host.cli.options import make_max_frequency_option, make_window_option, runs_argument, seed_option
from host.study.plan import MODEL_NAMES


class MultiValueCommand(click.Command):
    """A command whose repeatable options also take every value up to the next option, as in `--test c.run d.run`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Rewrite `--test a b` in `args` as `--test=a --test=b`, then parse them as click does."""
        options = {
            name: parameter
            for parameter in self.params
            if isinstance(parameter, click.Option)
            for name in parameter.opts
        }
        groups: list[list[str]] = [[""]]  # each option name, followed by its arguments
        for token in args:
            if token.startswith("-"):
                groups.append(token.split("=", 1) if token.startswith("--") else [token])
            else:
                groups[-1].append(token)
        expanded_args, last_list_option, has_positional = [], "", False
        for name, *tokens in groups:
            option = options.get(name)
            if option and option.multiple:
                if not tokens:
                    raise click.UsageError(f"Give at least one value after {name}.", ctx)
                expanded_args += [f"{name}={token}" for token in tokens]
                last_list_option = name
                continue
            positional_tokens = tokens[1:] if option and not option.is_flag else tokens
            if positional_tokens and last_list_option and has_positional:
                raise click.UsageError(
                    f"The argument {positional_tokens[0]} is ambiguous. "
                    f"Put it with the training runs, or directly after {last_list_option}.",
                    ctx,
                )
            has_positional |= bool(positional_tokens)
            expanded_args += [name, *tokens] if name else tokens
        return super().parse_args(ctx, expanded_args)


@click.command(cls=MultiValueCommand)
@runs_argument
@click.option(
    "--test",
    "test_paths",
    type=PATH,
    multiple=True,
    required=True,
    metavar="RUN...",
    help="Test runs, or directories of them.",
)
@click.option(
    "--hydrophone",
    "hydrophone_paths",
    type=PATH,
    multiple=True,
    metavar="RUN...",
    help="Hydrophone runs, one for each training and test run, in any order.",
)
@click.option(
    "-o",
    "--out",
    "output_directory",
    type=PATH,
    default="hit2flux-study",
    show_default=True,
    metavar="DIR",
    help="Output directory for the report, the CSV files and the cached experiments.",
)
@make_window_option("Window length in hits. The window sweep runs from 1 to N.")
@make_max_frequency_option("100 kHz; the Nyquist frequency with --full")
@seed_option
@click.option(
    "--only",
    "model_names",
    type=click.Choice(list(MODEL_NAMES)),
    multiple=True,
    metavar="MODEL...",
    help=f"Train only these models: {', '.join(MODEL_NAMES)}.",
)
@click.option("--full", is_flag=True, help="Train full-size models, with early stopping. Needs GPUs or a cluster.")
@click.option(
    "--width",
    type=FiniteRange(1e-6, 1),
    metavar="FACTOR",
    help="Scale factor for the MLP, CNN and LSTM layer sizes.  [default: 0.03125; 1 with --full]",
)
@click.option(
    "--steps",
    type=click.IntRange(1, 10**7),
    metavar="N",
    help="Training steps of each network.  [default: 1500, or no limit with --full; 200 for the edge preset]",
)
@click.option(
    "--jobs",
    "job_count",
    type=click.IntRange(1, 256),
    metavar="N",
    help="Number of parallel experiments on this machine.  [default: one per core, up to 4; 1 with --full]",
)
@click.option(
    "--cluster",
    "cluster_address",
    metavar="ADDRESS",
    help="Run the experiments on this Dask scheduler, such as tcp://HOST:8786.",
)
def compare(**options: Any) -> None:
    """Compare inputs, models, window lengths and sensors.

    Trains the paper's models on RUN..., which are labelled runs or directories of them, and scores them on the test
    runs. By default the models and their training are reduced, to finish in minutes; the output lists each reduction.
    Repeat an interrupted command to resume.
    """
    if options["job_count"] and options["cluster_address"]:
        raise click.UsageError("--jobs is for this machine, and a cluster uses all its workers. Give one of the two.")

    from host.study import job

    click.echo(job.compare_models(job.StudyOptions(**options)))


COMMANDS: list[click.Command] = [compare]
