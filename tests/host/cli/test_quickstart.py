"""`simulate --hydrophone`."""

from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner

from edge.runs import Run, find_runs
from edge.simulation import batch
from edge.simulation.acoustic_signal import AcousticSignal
from edge.simulation.hydrophone import ACQUISITION, synthesize_hydrophone_volts
from edge.simulation.load import make_piecewise_load
from host.cli import main
from host.study.pairing import pair_runs

LOAD = make_piecewise_load([(0, 40), (3, 150)])


@pytest.fixture(scope="module")
def simulation(tmp_path_factory):
    directory = tmp_path_factory.mktemp("simulate") / "runs"
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(batch, "make_random_load", lambda *args, **kwargs: LOAD)
        result = CliRunner().invoke(
            main, ["simulate", str(directory), "--runs", "1", "--hydrophone"], catch_exceptions=False
        )
    (ae_path,), (hydrophone_path,) = find_runs([directory]), find_runs([directory / "hydrophone"])
    return SimpleNamespace(stdout=result.stdout, ae_path=ae_path, hydrophone_path=hydrophone_path)


def test_simulate_prints_both_paths(simulation):
    assert simulation.stdout.splitlines() == [str(simulation.ae_path), str(simulation.hydrophone_path)]


def test_simulated_recording_matches_its_ae_run(simulation):
    assert pair_runs([simulation.ae_path], [simulation.hydrophone_path])[0].path == simulation.hydrophone_path


def test_simulated_recording_equals_its_imported_audio(simulation, tmp_path):
    wav_path, imported_path = tmp_path / "audio.wav", tmp_path / "imported.run"
    samples = (synthesize_hydrophone_volts(LOAD, 0) * 32768).astype(np.int16)
    soundfile.write(wav_path, samples, round(ACQUISITION.sample_rate_hz))
    CliRunner().invoke(main, ["import", str(wav_path), "-o", str(imported_path)], catch_exceptions=False)
    with Run(simulation.hydrophone_path) as simulated, Run(imported_path) as imported:
        assert simulated.info.origin == "simulated" and simulated.info.acquisition == imported.info.acquisition
        np.testing.assert_array_equal(simulated.columns("time_s"), imported.columns("time_s"))
        np.testing.assert_array_equal(simulated.waveforms(), imported.waveforms())


def test_simulated_hydrophone_correlates_only_with_the_ae_signal_of_its_seed():
    volts = synthesize_hydrophone_volts(LOAD, 1)
    same_seed, other_seed = (AcousticSignal(LOAD, seed, 1e6).read(0, 64 * volts.size)[::64] for seed in (1, 2))
    assert np.corrcoef(volts, same_seed)[0, 1] > 0.5 > 10 * abs(np.corrcoef(volts, other_seed)[0, 1])
