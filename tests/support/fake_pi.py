"""A directory that mimics a newly flashed Pi's filesystem, and a private sshd to connect to it."""

import os
import shlex
import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.live_process import wait_until

CONFIG_TXT = "# For more options, see the documentation\ndtparam=audio=on\n\n[cm4]\notg_mode=1\n"
CMDLINE_TXT = "console=serial0,115200 console=tty1 root=PARTUUID=4e639091-02 rootfstype=ext4 rootwait\n"


def require_tools(*tools):
    """Skip the test if any of the executables `tools` is missing, or fail it in CI."""
    if missing_tools := [tool for tool in tools if not shutil.which(tool)]:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {', '.join(missing_tools)}")


def create_fake_root(root):
    """Create a new Pi's files under `root`, with fakes of sudo and journalctl, and return `root`."""
    quoted_root = shlex.quote(str(root))
    files = {
        "boot/firmware/config.txt": CONFIG_TXT,
        "boot/firmware/cmdline.txt": CMDLINE_TXT,
        "proc/device-tree/model": "Raspberry Pi 4 Model B Rev 1.5\0",
        "etc/passwd": "root:x:0:0:root:/root:/bin/bash\npi:x:1000:1000::/home/pi:/bin/bash\n",
        "etc/group": "root:x:0:\ndialout:x:20:pi\nspi:x:995:pi\npi:x:1000:\n",
        "etc/login.defs": "SYS_UID_MIN 61000\nSYS_UID_MAX 61099\nSYS_GID_MIN 61000\nSYS_GID_MAX 61099\n",
        "usr/bin/systemd.py": Path(__file__).with_name("fake_systemd.py").read_text(),
        "usr/bin/sudo": f'#!/bin/sh\nexec /usr/bin/python3 {quoted_root}/usr/bin/systemd.py {quoted_root} "$@"\n',
        "usr/bin/journalctl": f"#!/bin/sh\ncat {quoted_root}/run/journal\n",
        "run/journal": "",
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
        (root / name).chmod(0o755 if name.startswith("usr/bin") else 0o644)
    (root / "dev").mkdir()
    return root


def snapshot_directory(root):
    """Return every file's bytes and every symlink's target under `root`, except inside virtual environments."""
    return {
        path: os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
        for path in root.rglob("*")
        if not any(part.startswith("venv-") for part in path.parent.parts)
    }


@contextmanager
def start_sshd(directory):
    """Start an sshd on the loopback with new keys in `directory`. Yield an ssh configuration that maps hosts to it."""
    require_tools("/usr/sbin/sshd", "ssh", "ssh-keygen")
    for key_name in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", directory / key_name], check=True)
    with socket.socket() as port_socket:
        port_socket.bind(("127.0.0.1", 0))
        port = port_socket.getsockname()[1]
    (directory / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {directory}/host\nAuthorizedKeysFile {directory}/user.pub\n"
        "PidFile none\n"
        "StrictModes no\nUsePAM no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\nPermitUserRC no\n"
        f"SetEnv HOME={directory} PATH=/usr/bin:/bin\n"
    )
    (directory / "known_hosts").write_text(f"[127.0.0.1]:{port} {(directory / 'host.pub').read_text()}")
    (directory / "config").write_text(
        f"Host *\nHostName 127.0.0.1\nPort {port}\nIdentityFile {directory}/user\nIdentitiesOnly yes\n"
        "IdentityAgent none\n"
        f"UserKnownHostsFile {directory}/known_hosts\nGlobalKnownHostsFile none\nStrictHostKeyChecking yes\n"
        "BatchMode yes\n"
    )
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)  # sshd's privilege separation directory, normally created at boot
    log_path = directory / "sshd.log"
    log_path.touch()
    with subprocess.Popen(["/usr/sbin/sshd", "-D", "-f", directory / "sshd_config", "-E", log_path]) as server:
        try:
            wait_until(lambda: "Server listening" in log_path.read_text() or server.poll() is not None)
            assert server.poll() is None, log_path.read_text()
            yield directory / "config"
        finally:
            server.terminate()
