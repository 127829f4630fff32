import logging

import pytest

from edge.errors import UserError
from edge.signal.acquisition import Acquisition
from host.study.pairing import pair_runs
from tests.support.tone_runs import write_tone_run


def test_runs_are_matched_by_labels_with_their_clock_offsets(tone_runs):
    matches = pair_runs(tone_runs.ae_paths[1:], tone_runs.hydrophone_paths[::-1])
    assert [match.path for match in matches] == tone_runs.hydrophone_paths[1:]
    assert [match.clock_offset_s for match in matches] == pytest.approx([7, 14, 21], abs=1e-3)


def test_unmatched_recording_is_logged(tone_runs, caplog):
    caplog.set_level(logging.INFO, logger="host")
    pair_runs(tone_runs.ae_paths[1:], tone_runs.hydrophone_paths)
    assert "ignored: h0.run" in caplog.text


def test_missing_recording_is_rejected(tone_runs):
    with pytest.raises(UserError, match=r"No hydrophone run has the labels of .*ae3"):
        pair_runs(tone_runs.ae_paths, tone_runs.hydrophone_paths[:3])


def test_ae_run_is_rejected_as_a_recording(tone_runs):
    with pytest.raises(UserError, match="not continuous audio"):
        pair_runs(tone_runs.ae_paths, tone_runs.ae_paths)


def test_different_sample_rates_are_rejected(tone_runs, tmp_path):
    acquisition = Acquisition(sample_rate_hz=4000.0, samples_per_hit=400)
    low_rate_path = write_tone_run(tmp_path / "4khz.run", seed=3, hydrophone=True, acquisition=acquisition)
    with pytest.raises(UserError, match="differ in sample rate"):
        pair_runs(tone_runs.ae_paths, [*tone_runs.hydrophone_paths[:3], low_rate_path])


def test_recording_that_matches_two_runs_is_rejected(tone_runs, tmp_path):
    duplicate_path = write_tone_run(tmp_path / "duplicate.run", seed=0)
    with pytest.raises(UserError, match="matches both"):
        pair_runs([tone_runs.ae_paths[0], duplicate_path], tone_runs.hydrophone_paths)


@pytest.fixture(scope="module")
def constant_flux_paths(tmp_path_factory):
    directory = tmp_path_factory.mktemp("constant")
    return {
        name: write_tone_run(directory / f"{name}.run", seed=seed, hydrophone=name.endswith("-h"), flux_range=(60, 60))
        for seed, name in enumerate(["one", "two", "three", "two-h", "one-h"])
    }


def test_equal_labels_are_matched_by_file_name(constant_flux_paths):
    paths = constant_flux_paths
    matches = pair_runs([paths["one"], paths["two"]], [paths["two-h"], paths["one-h"]])
    assert [match.path for match in matches] == [paths["one-h"], paths["two-h"]]


def test_equal_labels_without_a_matching_file_name_are_rejected(constant_flux_paths):
    paths = constant_flux_paths
    with pytest.raises(UserError, match="both have the labels"):
        pair_runs([paths["three"]], [paths["two-h"], paths["one-h"]])
