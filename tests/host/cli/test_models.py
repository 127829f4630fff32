"""Invalid input to `train`, `import-weights`, `evaluate` and `demo`."""

import shutil

import numpy as np
import pytest

from edge.runs import RunInfo, create_run
from edge.signal.hit import Hit
from edge.simulation.recording import AEWIN


def write_run(path, labels):
    waveform = np.random.default_rng(0).integers(-50, 50, 7168, np.int16)
    with create_run(path, RunInfo(acquisition=AEWIN.acquisition, origin="imported")) as writer:
        for index, label in enumerate(labels):
            writer.add_hit(Hit(index / 10, waveform, 3e-4), label)


@pytest.fixture(scope="module")
def directory(tmp_path_factory, simulated_runs, model_path):
    directory = tmp_path_factory.mktemp("invalid-input")
    for name, source in (("a.run", simulated_runs[0]), ("copy.run", simulated_runs[0]), ("old.model", model_path)):
        shutil.copy(source, directory / name)
    write_run(directory / "unlabelled.run", [np.nan] * 40)
    write_run(directory / "tiny.run", range(10))
    write_run(directory / "short.run", range(40))
    write_run(directory / "steady.run", [80] * 200)
    (directory / "empty").mkdir()
    return directory


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train missing.run -o m", "There is no run"),
        ("train empty -o m", "holds no runs"),
        ("train old.model -o m", "not a Hit2Flux run"),
        ("train a.run unlabelled.run -o m", "unlabelled.run has no labelled hits"),
        ("train a.run copy.run -o m", "hold the same hits"),
        ("train tiny.run -o m", "at least 30 labelled waveforms, and the runs have 10"),
        ("train short.run -o m", "Lower --window"),
        ("train steady.run -o m", "Every label is 80"),
        ("train a.run -o copy.run", "will not be overwritten"),
        ("train a.run -o m --width 0.1", "belongs to --preset paper"),
        ("train a.run -o m --preset paper --steps 5", "belongs to --preset edge"),
        ("train a.run -o m --preset paper --keep-post-chf", "--keep-post-chf belongs to --preset edge"),
        ("train a.run -o m --preset paper --from old.model", "edge preset only"),
        ("train a.run -o m --max-frequency 10", "Raise --max-frequency"),
        ("train a.run -o old.model --from old.model", "would replace"),
        ("train a.run -o m --from old.model --window 5", "keeps its window"),
        ("import-weights a.run -o m", "not a valid file of Keras 2 weights"),
        ("evaluate old.model tiny.run", "25 consecutive hits"),
        ("evaluate old.model a.run --report copy.run", "will not be overwritten"),
        ("demo --out .", "will not be overwritten"),
    ],
)
def test_invalid_input_gives_one_error_and_modifies_no_file(hit2flux, directory, command, message):
    original_mtimes = {path: path.stat().st_mtime_ns for path in directory.iterdir()}
    result = hit2flux(*command.split(), ok=False, cwd=directory)
    assert message in result.stderr.splitlines()[-1] and result.stdout == ""
    assert {path: path.stat().st_mtime_ns for path in directory.iterdir()} == original_mtimes
