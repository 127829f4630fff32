import re

from edge.console.port_check import get_header_port, get_port_error
from tests.support.null_modem import PseudoTerminalPort


def create_fake_root(root, *, uart, cmdline="console=tty1", active_units=()):
    for directory in ("dev", "proc", "run/systemd/units"):
        (root / directory).mkdir(parents=True)
    (root / "dev" / uart).touch()
    (root / "dev/serial0").symlink_to(uart)
    (root / "proc/cmdline").write_text(cmdline)
    for unit in active_units:
        (root / "run/systemd/units" / f"invocation:{unit}").symlink_to("0123abcd")
    return root


def test_usable_port_has_no_error(tmp_path):
    port = PseudoTerminalPort(tmp_path / "tty")
    port_error = get_port_error(str(port.path))
    port.disconnect()
    assert port_error is None


def test_kernel_console_on_port_is_reported(tmp_path):
    root = create_fake_root(tmp_path, uart="ttyS0", cmdline="console=ttyS0,115200 console=tty1")
    assert re.search("login console.*cmdline.txt", get_port_error("/dev/serial0", root))


def test_getty_on_port_is_reported(tmp_path):
    root = create_fake_root(tmp_path, uart="ttyAMA0", active_units=["serial-getty@ttyAMA0.service"])
    assert "systemctl mask --now serial-getty@ttyAMA0.service" in get_port_error("/dev/serial0", root)


def test_serial0_on_pi_5_is_reported(tmp_path):
    root = create_fake_root(tmp_path, uart="ttyAMA10")
    assert re.search("Pi 5.*/dev/ttyAMA0", get_port_error("/dev/serial0", root))


def test_missing_port_is_reported(tmp_path):
    assert "no serial port" in get_port_error("/dev/ttyAMA3", create_fake_root(tmp_path, uart="ttyAMA0"))


def test_regular_file_is_reported(tmp_path):
    assert "not a serial port" in get_port_error("/dev/serial0", create_fake_root(tmp_path, uart="ttyAMA0"))


def test_header_port_is_serial0_on_pi_4(tmp_path):
    assert get_header_port(create_fake_root(tmp_path, uart="ttyAMA0")) == str(tmp_path / "dev/serial0")


def test_header_port_is_ttyama0_on_pi_5(tmp_path):
    assert get_header_port(create_fake_root(tmp_path, uart="ttyAMA10")) == str(tmp_path / "dev/ttyAMA0")
