"""Restarts the systemd service and checks its health."""

import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from edge.status import State
from edge.system.paths import UNIT_NAME, InstallPaths, resolve_symlink
from edge.system.state_directory import Heartbeat, read_heartbeat

START_TIMEOUT_S = 100.0  # longer than the unit's TimeoutStartSec
HEALTH_CHECK_TIMEOUT_S = 15.0
MIN_HEALTHY_DURATION_S = 3.0
MAX_HEARTBEAT_AGE_S = 8.0  # the heartbeat is written to the SD card, which can stall


class SystemdService:
    """The hit2flux service of the installation at `paths`."""

    def __init__(self, paths: InstallPaths) -> None:
        self._paths = paths

    def is_running(self, release: Path) -> bool:
        """Return whether a runtime on `release` has a recent heartbeat."""
        return self._read_release_heartbeat(release) is not None

    def start(self, release: Path) -> str | None:
        """Restart the service. Return None if `release` is healthy, and otherwise the error and the journal."""
        start_timestamp = int(time.time())
        # Provisioning lets the group run this one command without a password.
        has_failed, output = self._run_tool("sudo", "-n", "/usr/bin/systemctl", "restart", UNIT_NAME)
        error_message = (
            "it did not start." if has_failed else get_health_error(lambda: self._read_release_heartbeat(release))
        )
        if error_message is None:
            return None
        _, journal = self._run_tool(
            "journalctl", "--quiet", "--output=cat", f"--unit={UNIT_NAME}", f"--since=@{start_timestamp}", "-n20"
        )
        return f"{error_message}\n{journal or output}".rstrip()

    def _read_release_heartbeat(self, release: Path) -> Heartbeat | None:
        heartbeat = read_heartbeat(self._paths.state)
        is_alive = (
            heartbeat and heartbeat.age_s < MAX_HEARTBEAT_AGE_S and resolve_symlink(self._paths.running) == release
        )
        return heartbeat if is_alive else None

    def _run_tool(self, tool: str, *arguments: str) -> tuple[bool, str]:
        """Return whether `tool` failed, and its output.

        `tool` is resolved under the installation's root, so that a test root never controls this machine's services.
        """
        command = [str(self._paths.root / "usr/bin" / tool), *arguments]
        try:
            result = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=START_TIMEOUT_S)
        except (OSError, subprocess.TimeoutExpired) as error:
            return True, str(error)
        return result.returncode != 0, result.stdout + result.stderr


def get_health_error(
    get_heartbeat: Callable[[], Heartbeat | None],
    get_time: Callable[[], float] = time.monotonic,
    sleep: Callable[[float], None] = time.sleep,
) -> str | None:
    """Poll `get_heartbeat`, and return None if the runtime is healthy, or an error message.

    Healthy means that one process reports for MIN_HEALTHY_DURATION_S with no AE input fault. Having no hits is not a
    fault. `get_time` and `sleep` use seconds.
    """
    deadline_s = get_time() + HEALTH_CHECK_TIMEOUT_S
    first_heartbeat = None
    while get_time() < deadline_s:
        heartbeat = get_heartbeat()
        if first_heartbeat is None:
            first_heartbeat = heartbeat
        elif heartbeat is None or heartbeat.pid != first_heartbeat.pid:
            return "it stopped soon after it started."
        elif heartbeat.status.time_s - first_heartbeat.status.time_s >= MIN_HEALTHY_DURATION_S:
            if heartbeat.status.state is State.SENSOR_FAULT:
                return f"its AE input has a fault ({', '.join(heartbeat.status.faults)})."
            return None
        sleep(0.1)
    return f"it did not report its status for {MIN_HEALTHY_DURATION_S:g} s within {HEALTH_CHECK_TIMEOUT_S:g} s."
