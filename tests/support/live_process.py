"""`hit2flux-edge run` as a real process on emulated chips."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from edge.system.state_directory import read_heartbeat


def wait_until(condition, timeout_s=60.0):
    """Return the first true value of `condition()`, or fail after `timeout_s` seconds."""
    deadline_s = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline_s, "timed out"
        time.sleep(0.02)
    return value


def wait_for_status(state_dir, condition=lambda status: True):
    def get_matching_status():
        heartbeat = read_heartbeat(state_dir)
        return heartbeat and condition(heartbeat.status) and heartbeat.status

    return wait_until(get_matching_status)


def _read_stat_fields(pid):
    """Return the fields of /proc/PID/stat from the state onward. Empty once the process has exited."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return []


def get_child_pids(pid):
    return [
        int(entry.name) for entry in Path("/proc").glob("[0-9]*") if _read_stat_fields(entry.name)[1:2] == [str(pid)]
    ]


def is_process_alive(pid):
    return _read_stat_fields(pid)[:1] not in ([], ["Z"])


def get_cpu_time_s(pid):
    """Return the user and system time of all threads of `pid`."""
    return sum(map(int, _read_stat_fields(pid)[11:13])) / os.sysconf("SC_CLK_TCK")


def get_memory_mb(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


@contextmanager
def start_runtime(directory, *args, rig=None, scenario=None, **options):
    """Yield a runtime that uses `directory`/state and `directory`/runs. `rig` and `scenario` are the files' text."""
    command = [sys.executable, "-m", "edge", "run", "--emulate", *args]
    command += ["--state-dir", directory / "state", "--record", directory / "runs"]
    for name, text in (("rig", rig), ("scenario", scenario)):
        if text is not None:
            (directory / f"{name}.toml").write_text(text)
            command += [f"--{name}", directory / f"{name}.toml"]
    with (directory / "out").open("w") as stdout_file, (directory / "err").open("w") as stderr_file:
        process = subprocess.Popen(list(map(str, command)), **{"stdout": stdout_file, "stderr": stderr_file} | options)
    yield from supervise_process(process, directory)


def supervise_process(process, directory):
    """Yield `process`, then kill it, and require that `directory`/err has no traceback."""
    with process:
        try:
            yield process
        finally:
            process.kill()
    assert "Traceback" not in (directory / "err").read_text()


def make_rig_text(extra=""):
    """Return the emulated rig file's text, followed by `extra`."""
    probes = "".join(
        f"[[probes]]\nposition_mm = {2.54 * index}\naddress = 0x28\nselect = {index}\n" for index in range(4)
    )
    return f"[block]\nconductivity_w_m_k = 392\nsurface_position_mm = 13\n{probes}[interlock]\ngpio = 22\n{extra}"


# A threshold under the noise gives back-to-back hits, at the ADC's maximum of about 120 a second.
MAX_HIT_RATE_RIG_TEXT = make_rig_text("[sensor]\nthreshold_db = 10\n")
