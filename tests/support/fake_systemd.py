"""A fake of sudo and systemd for a fake Pi root, where neither can run.

It follows the sudoers rule and the unit that provisioning wrote: the command, the user, the umask, and Type=notify.
Usage: fake_systemd.py ROOT (stop | boot | -n COMMAND...)
"""

import os
import shlex
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path


def is_process_alive(pid):
    """Return whether process `pid` exists and is not a zombie."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def stop_service(root):
    """Send SIGTERM to the service under `root`, and wait until it exits."""
    pid_file = root / "run/service.pid"
    if pid_file.exists():
        pid = int(pid_file.read_text())
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGTERM)
        while is_process_alive(pid):
            time.sleep(0.02)
        pid_file.unlink()


def read_account_ids(root, file_name):
    """Return the numeric ids in etc/`file_name` under `root`, keyed by the user or group name."""
    rows = (line.split(":") for line in (root / "etc" / file_name).read_text().splitlines())
    return {row[0]: int(row[2]) for row in rows}


def get_account_options(root, unit):
    """Return the Popen options for the user and groups of `unit`. Empty unless this process runs as root."""
    group_ids = read_account_ids(root, "group")
    extra_group_ids = [group_ids[name] for name in unit["SupplementaryGroups"].split()]
    options = {
        "user": read_account_ids(root, "passwd")[unit["User"]],
        "group": group_ids[unit["Group"]],
        "extra_groups": extra_group_ids,
    }
    return options if os.geteuid() == 0 else {}


def start_service(root):
    """Start the unit under `root`. Return 0 once it is ready or if its condition fails, else an error message."""
    lines = (root / "etc/systemd/system/hit2flux.service").read_text().splitlines()
    unit = dict(line.split("=", 1) for line in lines if "=" in line and not line.startswith("#"))
    if not Path(unit["ConditionPathExists"].replace("%%", "%")).exists():
        return 0
    command = shlex.split(unit["ExecStart"].replace("%%", "%").replace("$$", "$"))
    address = f"hit2flux-test-{os.getpid()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener, (root / "run/journal").open("w") as journal:
        listener.bind(f"\0{address}")
        listener.settimeout(0.1)
        service = subprocess.Popen(
            command,
            env={"NOTIFY_SOCKET": f"@{address}", "PATH": "/usr/bin:/bin"},
            cwd="/",
            umask=int(unit["UMask"], 8),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=journal,
            start_new_session=True,
            **get_account_options(root, unit),
        )
        (root / "run/service.pid").write_text(str(service.pid))
        while service.poll() is None:
            with suppress(TimeoutError):
                if b"READY=1" in listener.recv(4096):
                    return 0
    (root / "run/service.pid").unlink()
    return "Job for hit2flux.service failed."


def main(root, action, *command):
    if action == "-n" and f"NOPASSWD: {' '.join(command)}\n" not in (root / "etc/sudoers.d/hit2flux").read_text():
        return "sudo: a password is required"
    stop_service(root)
    return 0 if action == "stop" else start_service(root)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), *sys.argv[2:]))
