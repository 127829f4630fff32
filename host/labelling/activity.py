"""The AE features that a log's clock is checked against: each hit's time and level, and a sample of the spectra."""

from array import array
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge.runs import Run
from edge.signal.batch import HitBatch
from edge.signal.hit_features import compute_sums_of_squares

MAX_SPECTRA = 2048  # evenly spaced over the hits, so the cost does not grow with the record
MAX_FFT_SAMPLES = 4096
BAND_COUNT = 16
FIRST_FFT_BIN = 3

Floats = NDArray[np.float64]


class Activity(NamedTuple):
    """The features of one AE record."""

    hit_s: Floats
    rms_v: Floats
    spectrum_s: Floats  # the times of the sampled hits
    band_db: Floats  # one row for each of `spectrum_s`, less the row's mean


class ActivitySampler:
    """Collects the `Activity` of a stream of hits whose length is unknown."""

    def __init__(self) -> None:
        self._hit_s, self._rms_v = array("d"), array("d")
        self._waveforms: list[NDArray[np.int16]] = []
        self._stride = 1

    def add_hits(self, batch: HitBatch) -> None:
        """Record `batch`, which follows the previous one in time."""
        for hit in batch.hits:
            if len(self._hit_s) % self._stride == 0:
                self._waveforms.append(hit.waveform[:MAX_FFT_SAMPLES].copy())
                if len(self._waveforms) > MAX_SPECTRA:
                    self._waveforms, self._stride = self._waveforms[::2], 2 * self._stride
            self._hit_s.append(hit.time_s)
        mean_squares = compute_sums_of_squares(batch.waveforms) / batch.waveforms.shape[1]
        self._rms_v.extend(np.sqrt(mean_squares) * batch.volts_per_count)

    def build_activity(self) -> Activity:
        """Return the features of the hits added so far."""
        hit_s = np.array(self._hit_s)
        return Activity(hit_s, np.array(self._rms_v), hit_s[:: self._stride], _compute_band_db(self._waveforms))


def read_activity(run: Run) -> Activity:
    """Return the features of `run`, reading only the sampled waveforms."""
    hit_s, energy_v2_s = run.columns("time_s", "energy_v2_s")
    acquisition = run.info.acquisition
    rows = list(
        run.query(
            "SELECT time_s, substr(samples, 1, ?) FROM hits CROSS JOIN waveforms USING (id) "
            "WHERE hits.id % ? = 0 AND length(samples) = ? ORDER BY hits.id",
            (2 * MAX_FFT_SAMPLES, hit_s.size // MAX_SPECTRA + 1, 2 * acquisition.samples_per_hit),
        )
    )
    band_db = _compute_band_db([np.frombuffer(samples, "<i2") for _, samples in rows])
    return Activity(hit_s, np.sqrt(energy_v2_s / acquisition.duration_s), np.array([row[0] for row in rows]), band_db)


def _compute_band_db(waveforms: Sequence[NDArray[np.int16]]) -> Floats:
    """Return the power in logarithmic bands, in dB from each waveform's mean. Short waveforms give no bands."""
    if not waveforms or (sample_count := waveforms[0].size) < 8 * FIRST_FFT_BIN:
        return np.empty((len(waveforms), 0))
    band_starts = np.unique(np.geomspace(FIRST_FFT_BIN, sample_count // 2, BAND_COUNT, endpoint=False).astype(int))
    window, blocks = np.hanning(sample_count).astype(np.float32), []
    for start in range(0, len(waveforms), 64):
        power = np.abs(np.fft.rfft(np.array(waveforms[start : start + 64]) * window)) ** 2
        blocks.append(np.add.reduceat(power, band_starts, axis=1))
    band_db = 10 * np.log10(np.concatenate(blocks, dtype=np.float64) + 1)
    return np.asarray(band_db - band_db.mean(axis=1, keepdims=True))
