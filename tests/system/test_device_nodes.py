"""The real spidev and smbus2 packages, making real system calls to emulated device nodes."""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from edge.runs import Run

SYSTEM_PYTHON = "/usr/bin/python3"
RIG = """
probes = [
    {position_mm = 0.0, address = 0x28, select = 0},
    {position_mm = 2.54, address = 0x28, select = 1},
    {position_mm = 5.08, address = 0x28, select = 2},
    {position_mm = 7.62, spi_device = "/dev/spidev1.0"},
]
block = {conductivity_w_m_k = 392, surface_position_mm = 13}
"""

# A vfork child shares its parent's memory, so closing its descriptors clears the parent's table in umockdev's preloaded
# library. With a `preexec_fn`, subprocess uses fork.
EDGE_WITHOUT_VFORK = """
import functools, subprocess
subprocess.Popen.__init__ = functools.partialmethod(subprocess.Popen.__init__, preexec_fn=lambda: None)
from edge.cli import main
main()
"""


@pytest.fixture
def run_with_device_nodes(tmp_path):
    import_check = [SYSTEM_PYTHON, "-c", "import gi; gi.require_version('UMockdev', '1.0')"]
    has_umockdev = (
        shutil.which("umockdev-wrapper") and subprocess.run(import_check, capture_output=True).returncode == 0
    )
    if not (has_umockdev and find_spec("spidev") and find_spec("smbus2")):
        skip_or_fail = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        skip_or_fail("needs the [pi] extra, and Debian's umockdev, gir1.2-umockdev-1.0 and python3-gi")
    (tmp_path / "rig.toml").write_text(RIG)

    def run_python(*command, bufsiz=65536):
        script = Path(__file__).with_name("device_nodes.py")
        argv = ["umockdev-wrapper", SYSTEM_PYTHON, script, bufsiz, sys.executable, *command]
        result = subprocess.run(list(map(str, argv)), capture_output=True, text=True, timeout=120)
        assert "Traceback" not in result.stderr, result.stderr
        return result

    return run_python


def build_edge_arguments(tmp_path, command, *args):
    return ["-c", EDGE_WITHOUT_VFORK, command, "--rig", tmp_path / "rig.toml", "--state-dir", tmp_path / "state", *args]


def test_live_run_records_from_device_nodes(run_with_device_nodes, tmp_path, model_path):
    result = run_with_device_nodes(
        *build_edge_arguments(tmp_path, "run", "--model", model_path, "--record", tmp_path / "runs", "--duration", 6)
    )
    assert result.returncode == 0, result.stderr
    assert "SIMULATED" not in result.stdout
    with Run(next((tmp_path / "runs").iterdir())) as run:
        assert run.info.origin == "recorded"
        assert np.isfinite(run.columns("flux_w_cm2")).any(), result.stdout
        volts = run.waveforms()
        assert np.nanmedian(run.temperatures().reference_w_cm2) == pytest.approx(101.5, abs=1.5)
    assert set(np.abs(np.fft.rfft(volts)).argmax(axis=1)) == {56}  # a period of 100 samples, in 5600
    assert np.abs(volts).max() == pytest.approx(61 * 3.3 / 4096)


def test_control_words_select_another_channel(run_with_device_nodes):
    script = (
        "from edge.drivers.adc import Adc; from edge.drivers.linux import LinuxBoard;"
        "print([any(Adc(LinuxBoard(), '/dev/spidev0.0', 12_500_000, index).read().raw_samples) for index in (1, 2)])"
    )
    assert run_with_device_nodes("-c", script).stdout == "[False, True]\n"


def test_default_kernel_buffer_is_rejected(run_with_device_nodes, tmp_path):
    result = run_with_device_nodes(*build_edge_arguments(tmp_path, "run"), bufsiz=4096)
    assert result.returncode == 1
    assert "spidev.bufsiz=65536" in result.stderr


def test_second_runtime_cannot_claim_device(run_with_device_nodes, tmp_path):
    lock_holder_script = (
        "import subprocess, sys; from edge.drivers.adc import Adc; from edge.drivers.linux import LinuxBoard;"
        "adc = Adc(LinuxBoard(), '/dev/spidev0.0', 12_500_000, 0); adc.acquire_lock();"
        "sys.exit(subprocess.call([sys.executable, *sys.argv[1:]]))"
    )
    result = run_with_device_nodes("-c", lock_holder_script, *build_edge_arguments(tmp_path, "run", "--duration", 1))
    assert result.returncode == 1
    assert "Another hit2flux-edge is using /dev/spidev0.0" in result.stderr
