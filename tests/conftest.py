import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared_data():
    """The directory of real instrument files, which is not part of the project."""
    if not SHARED_DATA.is_dir():
        pytest.skip("the real instrument files (../shared/data) are absent")
    return SHARED_DATA


@pytest.fixture
def port(tmp_path):
    """A pseudo-terminal that acts as a serial port."""
    from tests.support.null_modem import PseudoTerminalPort

    port = PseudoTerminalPort(tmp_path / "tty")
    yield port
    port.disconnect()


def _make_program_runner(package):
    def run_program(*args, ok=True, timeout=300, **options):
        command = [sys.executable, "-m", package, *map(os.fspath, map(str, args))]
        result = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=timeout, **options)
        assert "Traceback" not in result.stderr, result.stderr
        assert (result.returncode == 0) == ok, result.stdout + result.stderr
        return result

    return run_program


@pytest.fixture(scope="session")
def hit2flux():
    """Runs the program. It must succeed, or fail when `ok=False`, and never print a traceback."""
    return _make_program_runner("host")


@pytest.fixture(scope="session")
def hit2flux_edge():
    return _make_program_runner("edge")


@pytest.fixture(scope="session")
def simulated_runs(tmp_path_factory):
    """Four short labelled runs, each a ramp up and down."""
    from edge.simulation.load import make_piecewise_load
    from edge.simulation.recording import simulate_run

    directory = tmp_path_factory.mktemp("simulated")
    for seed in range(4):
        simulate_run(directory / f"{seed}.run", make_piecewise_load([(0, 20), (35, 185), (40, 185), (55, 30)]), seed)
    return sorted(directory.iterdir())


@pytest.fixture(scope="session")
def model_path(simulated_runs, tmp_path_factory, hit2flux):
    """A briefly trained model. Its training data excludes the last of `simulated_runs`."""
    path = tmp_path_factory.mktemp("model") / "simulated.model"
    hit2flux("train", *simulated_runs[:3], "-o", path, "--steps", 100)
    return path


@pytest.fixture(scope="session")
def audio_model_path(simulated_runs, tmp_path_factory, hit2flux):
    """A briefly trained model for a 192 kHz audio input, from runs at AEWin's 1 MS/s."""
    directory = tmp_path_factory.mktemp("audio-model")
    (directory / "rig.toml").write_text('[sensor]\nsource = "audio"\n')
    options = ["--rig", directory / "rig.toml", "--steps", 20]
    hit2flux("train", *simulated_runs[:3], "-o", directory / "audio.model", *options)
    return directory / "audio.model"
