"""Commands that change the installed release, and hidden commands that systemd and the workstation invoke."""

import logging
import os
import signal
import sys
from pathlib import Path
from typing import BinaryIO

import click

from edge.cli.common import PATH, add_release_options

logger = logging.getLogger(__name__)

root_option = click.option(
    "--root", type=PATH, default="/", metavar="DIR", help="Directory to use as the file system root, for testing."
)


@click.command()
@add_release_options
@click.option(
    "--bundle", type=click.File("rb"), metavar="FILE", help="Install a bundle from `hit2flux deploy --bundle`."
)
@click.option("--rollback", is_flag=True, help="Restore the previous model and rig file.")
@root_option
def install(
    model: Path | None, rig: Path | None, no_model: bool, bundle: BinaryIO | None, rollback: bool, root: Path
) -> None:
    """Install a model and a rig file on this provisioned Pi.

    Verifies both files, restarts the runtime, and rolls back if the health check fails. It refuses while the heater is
    armed.
    """
    from edge.deployment import releases
    from edge.deployment.bundle import read_bundle_files, unpack_bundle
    from edge.deployment.service import SystemdService
    from edge.system.paths import InstallPaths
    from edge.system.text import escape_control_characters

    if bool(model or rig or no_model) + bool(bundle) + rollback > 1:
        raise click.UsageError("Specify only one of: --bundle; --rollback; --model, --rig or --no-model.")
    if sys.platform != "linux":
        raise click.UsageError("This command is for the Pi. On a workstation, use `hit2flux deploy`.")
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # finish the install even if ssh disconnects
    os.umask(0o002)  # the service, and the group's other members, need write access to the new files
    paths = InstallPaths(root.resolve())
    service = SystemdService(paths)
    if rollback:
        summary = releases.roll_back_release(paths, service)
    else:
        summary = releases.install_release(
            paths, unpack_bundle(bundle) if bundle else read_bundle_files(rig, model, no_model), service
        )
    click.echo(escape_control_characters(summary))
    for warning in releases.get_release_warnings(paths):
        logger.warning(f"Warning: {warning}")


@click.command(hidden=True)
@click.option("--emulate", is_flag=True, help="Pass --emulate to `run`.")
@root_option
def serve(emulate: bool, root: Path) -> None:
    """Execute `run` on the installed release. This is the systemd unit's ExecStart."""
    from edge.deployment.releases import build_run_arguments, select_release
    from edge.system.paths import InstallPaths

    paths = InstallPaths(root.resolve())
    arguments = build_run_arguments(paths, select_release(paths))
    if emulate:
        arguments.append("--emulate")
    # exec keeps the PID, which systemd uses for readiness and watchdog notifications.
    os.execv(sys.executable, [sys.executable, "-P", "-m", "edge", "run", *arguments])


@click.command("send-runs", hidden=True)
@root_option
def send_runs(root: Path) -> None:
    """Serve the recorded runs to `hit2flux pull` over standard input and output."""
    from edge.runs.transfer import serve_runs
    from edge.system.paths import InstallPaths

    if sys.platform == "linux":
        os.nice(10)  # the runtime has CPU priority
    serve_runs(InstallPaths(root).runs, sys.stdin.buffer, sys.stdout.buffer)


COMMANDS: list[click.Command] = [install, serve, send_runs]
