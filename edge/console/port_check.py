"""Checks that a serial port is usable as the console."""

import os
from pathlib import Path

PI_5_HEADER_PORT = "/dev/ttyAMA0"
PI_5_DEBUG_UART = "ttyAMA10"


def get_header_port(root: Path = Path("/")) -> str:
    """Return the path, under the file system root `root`, of the serial port on GPIO 14 and 15."""
    serial0 = root / "dev/serial0"
    return str(root / PI_5_HEADER_PORT.lstrip("/") if serial0.resolve().name == PI_5_DEBUG_UART else serial0)


def get_port_error(port: str, root: Path = Path("/")) -> str | None:
    """Return the error message for `port`, or None if it is usable. `root` contains /dev, /proc and /run."""
    if os.name != "posix":
        return None  # COM ports are not files, and have no login console
    device_path = root / os.path.abspath(port).lstrip("/")
    device_name = device_path.resolve().name
    if device_path.name == "serial0" and device_name == PI_5_DEBUG_UART:
        return (
            f"On a Pi 5, {port} is the debug socket, not GPIO 14 and 15. "
            f'Set port = "{PI_5_HEADER_PORT}" under [console] in the rig file.'
        )
    if not device_path.exists():
        return (
            f"There is no serial port {port}. GPIO 14 and 15 are /dev/serial0 on a Pi 4 and {PI_5_HEADER_PORT} on a "
            "Pi 5, after `hit2flux provision` and a reboot."
        )
    if device_name in _read_kernel_consoles(root):
        return (
            f"A login console is using {port} and will consume its input. "
            "Run `hit2flux provision`, or remove console=serial0,115200 from cmdline.txt, and reboot."
        )
    getty_unit = f"serial-getty@{device_name}.service"
    if os.path.lexists(root / "run/systemd/units" / f"invocation:{getty_unit}"):  # exists while the unit is active
        return (
            f"A login console is using {port} and will consume its input. Run: sudo systemctl mask --now {getty_unit}"
        )
    if not device_path.is_char_device():
        return f"{port} is not a serial port. Check the name."
    if not os.access(device_path, os.R_OK | os.W_OK):
        return f"This user has no permission to open {port}. Add the user to the group dialout, and log in again."
    return None


def _read_kernel_consoles(root: Path) -> set[str]:
    """Return the kernel's console devices, on each of which systemd starts a login.

    The firmware has already replaced the alias serial0 with the device name.
    """
    cmdline_path = root / "proc/cmdline"
    parameters = cmdline_path.read_text().split() if cmdline_path.exists() else []
    return {
        parameter.removeprefix("console=").partition(",")[0]
        for parameter in parameters
        if parameter.startswith("console=")
    }
