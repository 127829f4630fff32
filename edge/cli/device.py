"""Commands that use the hardware, or its emulation."""

import math
import os
import sys
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

import click

from edge.cli.common import PATH, FiniteRange

state_dir_option = click.option(
    "--state-dir",
    type=PATH,
    metavar="DIR",
    help="Directory for the runtime's status, locks and thermocouple offsets.  "
    "[default: /var/lib/hit2flux/state on a provisioned Pi, otherwise in ~/.local/state/hit2flux]",
)
record_option = click.option(
    "--record", type=PATH, metavar="DIR", help="Directory for recorded runs.  [default: no recording]"
)
console_option = click.option("--console", metavar="PORT", help="Serial console port.  [default: from the rig file]")
duration_option = click.option(
    "--duration", type=FiniteRange(min=0, min_open=True), metavar="S", help="Exit after S seconds."
)


def make_model_option(purpose: str) -> Callable[..., Any]:
    """Return the option --model, whose help starts with `purpose`."""
    return click.option(
        "--model",
        type=PATH,
        metavar="MODEL",
        help=f"{purpose}  [default: none; with the installed rig file, its model]",
    )


def add_rig_options(command: Callable[..., None]) -> Callable[..., None]:
    """Return `command` with the options --rig, --emulate and --scenario."""
    for option in (
        click.option(
            "--scenario",
            type=PATH,
            metavar="FILE",
            help="Scenario file: the heat load and the faults to emulate. Implies --emulate.",
        ),
        click.option(
            "--emulate", is_flag=True, help="Use emulated chips and simulated boiling instead of the hardware."
        ),
        click.option(
            "--rig",
            metavar="FILE",
            help="Rig file.  [default: the installed one, on a provisioned Pi]",
        ),
    ):
        command = option(command)
    return command


@click.command()
@add_rig_options
@make_model_option("Model that predicts the heat flux.")
@record_option
@console_option
@duration_option
@state_dir_option
def run(duration: float | None, **options: Any) -> None:
    """Predict the heat flux live, raise alarms and record.

    Starts the runtime, which acquires the AE signal and the thermocouples, and controls the heater interlock. It prints
    a status line each second.
    """
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin, and no matrix product here needs them
    from edge.app.device_config import load_device_config
    from edge.app.service import run_service

    run_service(load_device_config(**options), duration)


@click.command()
@add_rig_options
@make_model_option("Model to check.")
@record_option
@console_option
@state_dir_option
def check(**options: Any) -> None:
    """Check the hardware, the rig file and the model.

    Prints one line for each check, with a remedy for each failure.
    """
    from edge.app.device_config import load_device_config
    from edge.app.diagnostic_commands import run_checks
    from edge.system.check_result import Severity
    from edge.system.text import escape_control_characters

    failure_count = 0
    with closing(run_checks(load_device_config(**options))) as results:
        for result in results:
            click.echo(escape_control_characters(str(result)))
            if result.severity >= Severity.FAILED:
                failure_count += 1
    if failure_count:
        raise click.ClickException(f"{failure_count} of the checks failed. Each FAIL line says what to do.")


@click.command()
@add_rig_options
@make_model_option("Model for showing the change in sensor coupling, in dB.")
@duration_option
def scope(duration: float | None, **options: Any) -> None:
    """Show the live AE level, spectrum and hit rate.

    With the heater off, it suggests a threshold_db from the background noise.
    """
    from rich.live import Live
    from rich.text import Text

    from edge.app.device_config import load_device_config
    from edge.app.diagnostic_commands import run_scope
    from edge.diagnostics.scope import ScopeFrame, format_frame, format_threshold_hint, render_spectrum

    config, min_background_db = load_device_config(**options), math.inf
    suffix = "" if config.scenario is None else "  SIMULATED"
    with ExitStack() as stack:
        # A terminal shows a chart that is redrawn; a pipe or a file receives one line for each frame.
        screen = stack.enter_context(Live(auto_refresh=False)) if sys.stdout.isatty() else None
        with suppress(KeyboardInterrupt):
            for frame in stack.enter_context(closing(run_scope(config, duration or math.inf, bool(options["model"])))):
                if isinstance(frame, ScopeFrame):
                    min_background_db = min(min_background_db, frame.background_db)
                    text = render_spectrum(frame, config.rig.sensor.threshold_db) if screen else format_frame(frame)
                else:
                    text = frame.text
                if screen:
                    hint = format_threshold_hint(min_background_db)
                    screen.update(Text(f"{text}\n\n{hint}{suffix}", overflow="fold"), refresh=True)
                else:
                    click.echo(text + suffix)
    if min_background_db == math.inf:
        raise click.ClickException("The AE input gave no usable signal. Run `hit2flux-edge check`.")
    if not screen:
        click.echo(format_threshold_hint(min_background_db))


@click.command()
@add_rig_options
@click.option(
    "--duration",
    type=FiniteRange(20, 3600),
    default=60,
    show_default=True,
    metavar="S",
    help="Averaging time in seconds.",
)
@state_dir_option
def calibrate(duration: float, **options: Any) -> None:
    """Measure and store the thermocouple offsets.

    The heater must be off, and the block isothermal.
    """
    from edge.app.device_config import load_device_config
    from edge.app.diagnostic_commands import calibrate_probes
    from edge.thermal.readings import format_probe_name

    config = load_device_config(**options, zero_load=True)
    offsets_c, block_c = calibrate_probes(config, duration)
    for index, offset_c in enumerate(offsets_c):
        click.echo(f"{format_probe_name(config.rig, index)}: {offset_c:+z.2f} C")
    click.echo(f"Measured at {block_c:.1f} C, and stored in {config.offsets_path}. The next run uses them.")


@click.command(context_settings={"ignore_unknown_options": True})  # `disarm --now` must disarm
@click.argument("tokens", metavar="COMMAND", nargs=-1, required=True)
@click.option("--emulate", is_flag=True, help="Send to the runtime that was started with --emulate or --scenario.")
@state_dir_option
def send(tokens: tuple[str, ...], emulate: bool, state_dir: Path | None) -> None:
    """Send a command to the runtime on this machine.

    \b
    COMMAND is one of:
      status        print the status
      arm           close the interlock, which enables the heater
      disarm        open the interlock, which cuts the heater
      ack           clear the latched alarms whose cause has ended
      mark TEXT     store a timestamped note in the run
      record start  start a new run
      record stop   close the current run
    """
    from edge.console.commands import Command, CommandName, format_command_summary, parse_command
    from edge.console.control_socket import send_command
    from edge.system.state_directory import get_default_state_dir

    if sys.platform != "linux":
        raise click.ClickException("This command needs Linux. Use the serial console instead.")
    text = " ".join(tokens)
    command = parse_command(text)
    if not isinstance(command, Command):
        has_invalid_argument = command.command in (CommandName.MARK, CommandName.CLOCK)
        raise click.UsageError(command.text if has_invalid_argument else f"Give {format_command_summary()}.")
    click.echo(send_command(state_dir or get_default_state_dir(emulate), command))
    if command.name is CommandName.DISARM and text.lower().split()[0] == CommandName.MARK:
        raise click.ClickException("The mark is invalid and was not kept. It contains `disarm`, which was executed.")


@click.command("interlock-off")
@click.option("--rig", required=True, metavar="FILE", help="Rig file that names the GPIO pin.")
def force_interlock_off(rig: str) -> None:
    """Cut the heater by driving the interlock's GPIO pin low.

    The service calls it whenever the runtime exits. While a runtime holds the pin, use `send disarm` instead.
    """
    from edge.drivers.gpio import open_heater_pin
    from edge.drivers.linux import LinuxBoard
    from edge.rig import load_rig

    gpio = load_rig(rig).interlock.gpio
    if gpio is not None:
        open_heater_pin(LinuxBoard(), gpio).close()
    click.echo("The rig has no interlock." if gpio is None else f"GPIO {gpio} is low.")


COMMANDS: list[click.Command] = [run, check, scope, calibrate, send, force_interlock_off]
