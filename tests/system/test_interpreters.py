"""Exported models on both TFLite interpreters with no TensorFlow, on this processor and on the Pi's under QEMU."""

import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from edge.model.file import load_model
from firmware_tools.provisioning.wheels import Platform, get_pinned_requirements
from tests.support.fake_pi import require_tools

ROOT = Path(__file__).parents[2]
# The package's requirements choose the interpreter by the machine's name.
MACHINES = {"ai_edge_litert": "aarch64", "tflite_runtime": "armv7l"}


def run_command(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=900, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def install_libraries(interpreter, python_version, directory, *flags):
    """Install into `directory` the pinned libraries for `interpreter`, except spidev, and return the environment."""
    pins = get_pinned_requirements(Platform(MACHINES[interpreter], python_version, glibc_minor=36, has_spidev=True))
    options = ["--target", directory, "--python-version", python_version, "--only-binary", ":all:", "--no-deps", *flags]
    run_command(sys.executable, "-m", "pip", "install", *options, *pins)
    assert [name for name in (*MACHINES, "tensorflow") if (directory / name).exists()] == [interpreter]
    return {"PYTHONPATH": os.pathsep.join([str(ROOT), str(directory)]), "HOME": str(directory), "PYTHONUTF8": "1"}


@pytest.fixture(scope="module")
def assert_replay_matches(model_path, simulated_runs, hit2flux, hit2flux_edge, tmp_path_factory):
    """A function that asserts that another Python replays both presets to the same results as this one."""
    paper, run = tmp_path_factory.mktemp("paper") / "paper.model", simulated_runs[3]
    flags = ("--preset", "paper", "--width", 0.02, "--window", 5, "--max-frequency", 30_000, "--epochs", 15)
    hit2flux("train", *simulated_runs[:3], "-o", paper, *flags)
    expected_by_model = {
        path: pd.read_csv(io.StringIO(hit2flux_edge("replay", path, run).stdout)) for path in (model_path, paper)
    }

    def compare_replays(python, environment):
        for path, expected in expected_by_model.items():
            manifest = load_model(path).manifest
            rows = pd.read_csv(io.StringIO(run_command(*python, "-m", "edge", "replay", path, run, env=environment)))
            np.testing.assert_allclose(rows.flux_w_cm2, expected.flux_w_cm2, atol=0.01 * manifest.span_w_cm2)
            assert manifest.weights == "int8" and (rows.state == expected.state).mean() > 0.98

    return compare_replays


@pytest.mark.parametrize(("interpreter", "python_version"), [("ai_edge_litert", "3.13"), ("tflite_runtime", "3.11")])
def test_a_clean_install_replays(interpreter, python_version, assert_replay_matches, tmp_path):
    run_command(sys.executable, "-m", "uv", "venv", "--python", python_version, tmp_path / "environment")
    assert_replay_matches(
        [tmp_path / "environment/bin/python", "-S"],
        install_libraries(interpreter, python_version, tmp_path / "libraries"),
    )


@pytest.fixture(scope="module")
def debian_arm64(tmp_path_factory):
    """Debian's Python for a 64-bit Pi, unpacked into a directory. apt keeps its state there too."""
    require_tools("qemu-aarch64-static", "apt-get", "dpkg-deb")
    directory = tmp_path_factory.mktemp("arm64")
    for subdirectory in ("lists/partial", "archives/partial"):
        (directory / subdirectory).mkdir(parents=True)
    (directory / "status").touch()
    settings = {
        "APT::Architecture": "arm64",
        "APT::Architectures": "arm64",
        "APT::Sandbox::User": "root",
        "Dir::State": directory,
        "Dir::State::status": directory / "status",
        "Dir::Cache": directory,
    }
    apt = ["apt-get", "-qqy", *(f"-o{name}={value}" for name, value in settings.items())]
    run_command(*apt, "update")
    run_command(*apt, "install", "--download-only", "--no-install-recommends", "python3", "libstdc++6")
    for package in directory.glob("archives/*.deb"):
        run_command("dpkg-deb", "-x", package, directory / "root")
    return directory / "root"


@pytest.mark.parametrize("interpreter", MACHINES)
def test_emulated_pi_processors_match_host_replay(
    interpreter, debian_arm64, assert_replay_matches, model_path, tmp_path
):
    python = (debian_arm64 / "usr/bin/python3").resolve()
    platforms = [f"--platform=manylinux_2_{minor}_aarch64" for minor in range(17, 37)]
    environment = install_libraries(interpreter, python.name.removeprefix("python"), tmp_path, *platforms)
    (debian_arm64 / "proc").mkdir(exist_ok=True)
    for processor, cpu_part in (("cortex-a72", "0xd08"), ("cortex-a76", "0xd0b")):
        # The interpreter selects its kernels from this file, and would otherwise read the x86 one.
        core = (
            f"CPU implementer\t: 0x41\nCPU architecture: 8\nCPU variant\t: 0x0\n"
            f"CPU part\t: {cpu_part}\nCPU revision\t: 1"
        )
        cores = (f"processor\t: {index}\n{core}\n\n" for index in range(os.cpu_count()))
        (debian_arm64 / "proc/cpuinfo").write_text("".join(cores))
        qemu = ["/usr/bin/qemu-aarch64-static", "-cpu", processor, "-L", debian_arm64, python, "-S"]
        assert run_command(*qemu, "-c", "import platform; print(platform.machine())", env=environment) == "aarch64\n"
        assert_replay_matches(qemu, environment)
