"""Recognises runs that hold the same test, such as the imports of a truncated `.DTA` file and of its full copy."""

import hashlib
from itertools import islice

import numpy as np

from edge.runs.reader import Run
from edge.signal.batch import HitBatch, stack_hits
from edge.signal.hit_features import compute_magnitudes

LEADING_WAVEFORM_COUNT = 8

_PEAK_STEP_V = 10 / 32768  # AEWin's ADC step. Run ids depend on this value.


def compute_fingerprints(batch: HitBatch) -> list[bytes]:
    """Return each hit's sample signs and its peak in ADC steps, which are the same in every format that holds it."""
    peak_v = compute_magnitudes(batch.waveforms).max(axis=1) * batch.volts_per_count
    peak_steps = peak_v / _PEAK_STEP_V + 0.05  # avoids the rounding ties that an internal gain of 20 dB gives
    signs = np.packbits(batch.waveforms > 0, axis=1)
    return [row.tobytes() + b"%.0f " % steps for row, steps in zip(signs, peak_steps.tolist(), strict=True)]


def compute_test_id(run: Run) -> str:
    """Return an id that is equal for two runs of one test, even if one of them ends early.

    An imported run's `info.id` covers all of its hits, so this is a digest of its leading waveforms instead. Other
    runs, and those with under LEADING_WAVEFORM_COUNT waveforms, return `info.id`.
    """
    if run.info.origin != "imported":
        return run.info.id
    # Constant waveforms are skipped: unrelated audio files can begin with the same digital silence.
    varying_hits = (hit for hit in run.hits() if (hit.waveform != hit.waveform[:1]).any())
    leading_hits = list(islice(varying_hits, LEADING_WAVEFORM_COUNT))
    if len(leading_hits) < LEADING_WAVEFORM_COUNT:
        return run.info.id
    digest = hashlib.sha256()
    fingerprints = compute_fingerprints(stack_hits(leading_hits, run.info.acquisition.samples_per_hit))
    for hit, fingerprint in zip(leading_hits, fingerprints, strict=True):
        # The signs of the slopes distinguish signals whose DC offset makes every sample positive.
        digest.update(fingerprint + np.packbits(hit.waveform[1:] > hit.waveform[:-1]).tobytes())
    return digest.hexdigest()[:32]
