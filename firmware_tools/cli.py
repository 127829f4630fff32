"""Commands that act on a Pi."""

import logging
from collections.abc import Callable
from pathlib import Path

import click

from edge.cli.common import PATH, FiniteRange, add_release_options

logger = logging.getLogger(__name__)


def _add_ssh_options(command: Callable[..., None]) -> Callable[..., None]:
    config_option = click.option(
        "--ssh-config",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="ssh configuration file.  [default: ~/.ssh/config]",
    )
    root_option = click.option(
        "--root", default="/", metavar="DIR", help="Directory on HOST to use as the file system root, for testing."
    )
    return config_option(root_option(command))


def _print_escaped(text: str) -> None:
    from edge.system.text import escape_control_characters

    click.echo("\n".join(map(escape_control_characters, text.strip().splitlines())))


@click.command()
@click.argument("host")
@click.option("--dry-run", is_flag=True, help="List the changes without making them.")
@click.option(
    "--wheels",
    type=PATH,
    metavar="DIR",
    help="For an offline Pi: download its packages to DIR on this computer, and upload them.",
)
@click.option("--emulate", is_flag=True, help="Run the service on emulated chips, with no hardware.")
@_add_ssh_options
def provision(host: str, dry_run: bool, wheels: Path | None, emulate: bool, root: str, ssh_config: Path | None) -> None:
    """Install the runtime on a Raspberry Pi 4 or 5 over ssh.

    HOST is an ssh destination, such as pi@raspberrypi.local. Repeat the command to upgrade the Pi to this version, or
    to complete an interrupted installation.
    """
    from firmware_tools.provisioning import workstation
    from firmware_tools.ssh import SshTarget

    if not workstation.provision_host(SshTarget(host, root, ssh_config), wheels, emulate, dry_run):
        raise SystemExit(1)


@click.command()
@click.argument("host", required=False)
@add_release_options
@click.option(
    "--bundle",
    type=PATH,
    metavar="FILE",
    help="Instead of deploying to HOST, write a bundle for `hit2flux-edge install`.",
)
@_add_ssh_options
def deploy(
    host: str | None,
    model: Path | None,
    rig: Path | None,
    no_model: bool,
    bundle: Path | None,
    root: str,
    ssh_config: Path | None,
) -> None:
    """Install a model and a rig file on a Pi over ssh.

    HOST is an ssh destination. The Pi verifies both files, restarts the runtime, and rolls back if the health check
    fails. It refuses while the heater is armed.
    """
    from edge.deployment.bundle import pack_bundle, read_bundle_files
    from edge.system.files import write_atomically
    from firmware_tools.ssh import SshTarget

    if (host is None) == (bundle is None):
        raise click.UsageError("Specify either a HOST, such as pi@raspberrypi.local, or --bundle FILE.")
    archive_bytes = pack_bundle(read_bundle_files(rig, model, no_model))
    if bundle:
        with write_atomically(bundle) as temp_path:
            temp_path.write_bytes(archive_bytes)
        _print_escaped(f"Wrote {bundle}. On the Pi, pass it to `hit2flux-edge install --bundle`.")
    elif host is not None:
        target = SshTarget(host, root, ssh_config)
        logger.info(f"Installing on {host}, and waiting for the health check")
        _print_escaped(target.run(target.build_edge_command("install", "--bundle=-"), archive_bytes))


@click.command()
@click.argument("host")
@_add_ssh_options
def rollback(host: str, root: str, ssh_config: Path | None) -> None:
    """Restore a Pi's previous model and rig file.

    HOST is an ssh destination. A second rollback undoes the first.
    """
    from firmware_tools.ssh import SshTarget

    target = SshTarget(host, root, ssh_config)
    _print_escaped(target.run(target.build_edge_command("install", "--rollback")))


@click.command()
@click.argument("host")
@click.option(
    "-o",
    "--out",
    "output_directory",
    type=PATH,
    default="runs",
    metavar="DIR",
    show_default=True,
    help="Output directory.",
)
@click.option("--delete", is_flag=True, help="Delete each closed run from the Pi after its local copy is verified.")
@_add_ssh_options
def pull(host: str, output_directory: Path, delete: bool, root: str, ssh_config: Path | None) -> None:
    """Download a Pi's new runs, and verify their checksums.

    HOST is an ssh destination. Repeat an interrupted command to resume. A run that is still being recorded is
    downloaded as a snapshot, which a later pull completes.
    """
    from edge.errors import UserError
    from edge.system.text import escape_control_characters
    from firmware_tools.pull.client import pull_runs
    from firmware_tools.ssh import SshTarget

    target, results = SshTarget(host, root, ssh_config), []
    with target.open_pipes(target.build_edge_command("send-runs")) as pipes:
        for result in pull_runs(*pipes, output_directory, delete):
            results.append(result)
            if result.outcome:
                click.echo(escape_control_characters(f"{result.outcome:<9}{result.path}"))
            if result.is_deleted:
                click.echo(escape_control_characters(f"{'deleted':<9}{host}:{result.name}"))
    error_messages = [f"{result.name}: {result.error_message}" for result in results if result.error_message]
    fetched_count = sum(bool(result.outcome) for result in results)
    up_to_date_count = sum(result.path is not None for result in results) - fetched_count
    logger.info(f"Runs on {host}: {len(results)}. Fetched: {fetched_count}. Already here: {up_to_date_count}.")
    if error_messages:
        raise UserError(
            "\n".join([f"These runs could not be fetched{' or deleted' if delete else ''}:", *error_messages])
        )


@click.command()
@click.argument("port", required=False)
@click.option(
    "--baud",
    type=click.IntRange(9600, 4_000_000),
    default=115_200,
    show_default=True,
    metavar="N",
    help="Baud rate in bit/s.",
)
@click.option("--csv", "csv_path", type=PATH, metavar="FILE", help="Also log every message to a new CSV file.")
@click.option(
    "--send",
    multiple=True,
    metavar="COMMAND",
    help="Send a console command, such as status, and print the reply. Exits unless --duration is given. Repeatable.",
)
@click.option("--duration", type=FiniteRange(0, min_open=True), metavar="S", help="Exit after S seconds.")
@click.option(
    "--span",
    type=FiniteRange(10, 3600),
    default=120,
    metavar="S",
    show_default=True,
    help="Time span of the trend chart, in seconds.",
)
@click.option(
    "--plain",
    is_flag=True,
    help="Print text lines instead of the dashboard.  [default: if the output is not a terminal]",
)
def monitor(
    port: str | None,
    baud: int,
    csv_path: Path | None,
    send: tuple[str, ...],
    duration: float | None,
    span: float,
    plain: bool,
) -> None:
    """Monitor and control a Pi over its serial console.

    PORT is a serial port, such as /dev/ttyUSB0 or COM3. Without it, the available ports are listed.
    """
    from firmware_tools.monitor.app import run_monitor
    from firmware_tools.monitor.serial_connection import format_port_listing

    if port is None:
        for name, value in (("--send", send), ("--csv", csv_path), ("--duration", duration)):
            if value:
                raise click.UsageError(f"{name} requires PORT. `hit2flux monitor` alone lists the serial ports.")
        _print_escaped(format_port_listing())
    else:
        run_monitor(port, baud, csv_path=csv_path, commands=send, duration_s=duration, span_s=span, plain=plain)


COMMANDS: list[click.Command] = [provision, deploy, rollback, pull, monitor]
