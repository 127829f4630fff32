"""Runs commands on a Pi through the system's ssh, so that the user's configuration and host-key checking apply."""

import logging
import posixpath
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from edge.errors import UserError
from edge.system.closed_pipe import is_closed_pipe
from edge.system.paths import PROGRAM_PATH

logger = logging.getLogger(__name__)

EXIT_SSH_ERROR = 255
EXIT_COMMAND_NOT_FOUND = 127


@dataclass(frozen=True)
class SshTarget:
    """A Pi that is reachable over ssh."""

    host: str  # an ssh destination: user@hostname, or an alias from the user's configuration
    root: str = "/"  # the remote directory that is treated as the filesystem root
    ssh_config: Path | None = None

    def __post_init__(self) -> None:
        # ssh would parse a leading dash as an option, and may pass the hostname to a shell in a ProxyCommand.
        if not self.host or self.host[0] == "-" or not all(char.isalnum() or char in "@.-_:%/[]" for char in self.host):
            raise UserError(f'"{self.host}" is not a host. Specify an ssh destination, such as pi@raspberrypi.local.')
        if not self.root.startswith("/") or not self.root.isprintable():
            raise UserError(f"--root must be an absolute path on the remote machine, not {self.root!r}.")

    def build_edge_command(self, *arguments: str) -> str:
        """Return the shell command that runs the provisioned `hit2flux-edge` with `arguments`."""
        return shlex.join([posixpath.join(self.root, PROGRAM_PATH), *arguments, f"--root={self.root}"])

    def build_ssh_argv(self, command: str, allocate_tty: bool = False) -> list[str]:
        """Return the local argument vector that runs the shell command `command` on the host."""
        executable = shutil.which("ssh")
        if executable is None:
            raise UserError("ssh is not on the PATH. Install the OpenSSH client; on Windows it is an optional feature.")
        config_options = ["-F", str(self.ssh_config)] if self.ssh_config else []
        tty_option = "-t" if allocate_tty else "-T"
        # Without keep-alives, a disconnected cable would block the command for hours.
        return [executable, *config_options, tty_option, "-o", "ServerAliveInterval=10", "--", self.host, command]

    def run(self, command: str, stdin: bytes = b"") -> str:
        """Run the shell command `command` with the input `stdin`, log its warnings and return its standard output."""
        result = subprocess.run(self.build_ssh_argv(command), input=stdin, capture_output=True)
        if result.returncode:
            raise self.make_error(result.returncode, result.stderr)
        for line in result.stderr.decode(errors="replace").splitlines():
            if line.startswith("Warning"):  # excludes the login banner and the TFLite interpreter's log
                logger.warning(line)
        return result.stdout.decode(errors="replace")

    @contextmanager
    def open_pipes(self, command: str) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
        """Start `command` and yield its standard input and output.

        An EOFError or a closed pipe in the block becomes a UserError built from the exit status and standard error.
        """
        with tempfile.TemporaryFile() as stderr_file:
            process = subprocess.Popen(
                self.build_ssh_argv(command), stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=stderr_file
            )
            assert process.stdin and process.stdout
            try:
                yield process.stdin, process.stdout
            except (EOFError, OSError) as error:
                if not isinstance(error, EOFError) and not is_closed_pipe(error):
                    raise
                with suppress(subprocess.TimeoutExpired):
                    process.wait(5)
                stderr_file.seek(0)
                raise self.make_error(process.returncode, stderr_file.read()) from error
            finally:
                process.kill()
                with suppress(OSError), process:
                    pass

    def make_error(self, exit_status: int | None, stderr: bytes) -> UserError:
        """Return the error for a remote command that failed. `exit_status` is None if it has not exited."""
        stderr_text = "\n".join(stderr.decode(errors="replace").strip().splitlines())
        if exit_status == EXIT_COMMAND_NOT_FOUND and PROGRAM_PATH in stderr_text:
            return UserError(f"{self.host} has not been provisioned. Run: hit2flux provision {self.host}")
        if exit_status != EXIT_SSH_ERROR and stderr_text:
            return UserError(f"On {self.host}: {re.split('(?m)^Error: ', stderr_text, maxsplit=1)[-1]}")
        return UserError(
            f"{stderr_text}\nThe connection to {self.host} failed or was interrupted. "
            f"Check that `ssh {self.host}` works, and run this command again.".lstrip()
        )
