import numpy as np
import pytest

from edge.runs import Run
from host.study.dataset import load_spectra
from host.study.hydrophone import align_to_hits, build_hydrophone_split
from tests.support.tone_runs import write_tone_run


@pytest.fixture(scope="module")
def paths(tone_runs, tmp_path_factory):
    """A contiguous recording, and one that lacks the clip at 5 s."""
    gap_path = tmp_path_factory.mktemp("hydrophone") / "gap.run"
    return [tone_runs.hydrophone_paths[0], write_tone_run(gap_path, seed=1, hydrophone=True, dropped_indices=[100])]


@pytest.fixture(scope="module")
def clip_spectra(paths):
    return load_spectra(paths[:1], paths[1:], max_frequency_hz=None)


def test_spectrum_is_pooled_to_37_bins(clip_spectra, paths):
    assert build_hydrophone_split("spectrum", clip_spectra, paths).runs[0].inputs.shape == (198, 37)


def test_long_spectrum_is_the_fft_of_concatenated_clips(clip_spectra, paths):
    segment = build_hydrophone_split("long spectrum", clip_spectra, paths).runs[0]
    with Run(paths[0]) as run:
        volts = run.waveforms()[:10].ravel()
    assert segment.time_s[0] == pytest.approx(0.45)
    assert segment.inputs[0] == pytest.approx(np.abs(np.fft.rfft(volts - volts.mean()))[:2000] / 2000, abs=1e-7)


def test_long_spectrum_never_spans_a_gap(clip_spectra, paths):
    time_s = build_hydrophone_split("long spectrum", clip_spectra, paths).runs[1].time_s
    assert not ((time_s > 4.99) & (time_s < 5.49)).any() and time_s[-1] > 9


def test_hit_is_aligned_to_the_latest_complete_clip_unless_stale(tone_runs):
    clips = load_spectra(tone_runs.hydrophone_paths[2:], tone_runs.hydrophone_paths[:2], max_frequency_hz=None)
    aligned = align_to_hits(np.arange(2 * 198.0), clips, [np.array([0.04, 0.06, 0.149, 12]), np.array([7.051])])
    np.testing.assert_array_equal(aligned, [np.nan, 0, 1, np.nan, 198])
