import sqlite3
from contextlib import closing

import msgspec
import numpy as np
import pytest

from edge.errors import UserError
from edge.runs import RunInfo, create_run
from edge.signal.hit import Hit
from edge.simulation.recording import AEWIN
from host.training.loading import load_dataset
from tests.support.memory import measure_peak_bytes


def write_noise_run(path, seed, hit_count=40, **acquisition_changes):
    acquisition, rng = msgspec.structs.replace(AEWIN.acquisition, **acquisition_changes), np.random.default_rng(seed)
    with create_run(path, RunInfo(acquisition=acquisition, origin="imported")) as writer:
        for index in range(hit_count):
            writer.add_hit(Hit(index / 10, rng.integers(-50, 50, acquisition.samples_per_hit, np.int16), 3e-4), index)
    return path


@pytest.fixture
def usual_paths(tmp_path):
    return [write_noise_run(tmp_path / f"usual-{seed}.run", seed) for seed in range(2)]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"samples_per_hit": 1024}, r"odd\.run has hits of 1,024 samples"),
        ({"sample_rate_hz": 96e3, "samples_per_hit": 1024}, r"odd\.run reaches 48 kHz.*--max-frequency 48000"),
    ],
)
def test_run_that_would_truncate_the_others_is_named(usual_paths, tmp_path, changes, message):
    with pytest.raises(UserError, match=message):
        load_dataset([write_noise_run(tmp_path / "odd.run", 9, **changes), *usual_paths])


def test_longer_hits_and_other_sample_rates_are_accepted(usual_paths, tmp_path):
    longer = write_noise_run(tmp_path / "longer.run", 8, samples_per_hit=15_000)
    slower = write_noise_run(tmp_path / "slower.run", 9, sample_rate_hz=781_250.0, samples_per_hit=5600)
    assert load_dataset([longer, slower, *usual_paths]).features.duration_s == pytest.approx(7.168e-3)


def test_truncated_copy_of_a_run_is_rejected(usual_paths, tmp_path):
    with pytest.raises(UserError, match="hold the same hits"):
        load_dataset([*usual_paths, write_noise_run(tmp_path / "truncated.run", 0, hit_count=20)])


def delete_waveform(path, hit_index):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("DELETE FROM waveforms WHERE id = ?", (hit_index + 1,))


@pytest.mark.parametrize("magnitudes", [False, True])
def test_a_hit_without_a_waveform_is_omitted(tmp_path, magnitudes):
    path = write_noise_run(tmp_path / "a.run", 0, hit_count=200)
    dataset = load_dataset([path], magnitudes=magnitudes)
    delete_waveform(path, 80)
    (segment,) = load_dataset([path], features=dataset.features).run_segments
    np.testing.assert_equal(vars(segment), vars(dataset.run_segments[0][np.delete(np.arange(200), 80)]))


def test_a_missing_waveform_does_not_double_the_memory_of_the_features(tmp_path):
    path = write_noise_run(tmp_path / "a.run", 0, hit_count=3000)
    complete_bytes = measure_peak_bytes(load_dataset, [path], magnitudes=True)
    delete_waveform(path, 80)
    assert measure_peak_bytes(load_dataset, [path], magnitudes=True) < 1.2 * complete_bytes
