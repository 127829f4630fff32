"""Computes only the low bins of a real FFT, faster than the full transform."""

import numpy as np
from numpy.typing import NDArray

PHASE_COUNT = 4  # the float32 values in a vector register of SSE or NEON


class PartialRfft:
    """A callable that returns `rfft(waveforms[:, :sample_count])[:, :bin_count] / sample_count` in single precision.

    numpy transforms four sequences in about the time of one. If `bin_count` is small, each waveform is therefore
    decimated into four phases, and the final FFT stage, which combines them, is computed for those bins only.
    """

    def __init__(self, sample_count: int, bin_count: int) -> None:
        self._phase_count = (
            PHASE_COUNT if sample_count % PHASE_COUNT == 0 and bin_count <= sample_count // PHASE_COUNT else 1
        )
        self._sample_count, self._bin_count = sample_count, bin_count
        phase_length = sample_count // self._phase_count
        # A real sequence's upper bins are the conjugates of its lower ones.
        self._conjugate_bins = (
            slice((phase_length - 1) // 2, phase_length - bin_count, -1) if bin_count > phase_length // 2 + 1 else None
        )
        delay = np.outer(np.arange(bin_count), np.arange(self._phase_count)) / sample_count
        # With the leading axis, a batch of one has the same shape and avoids numpy's slower broadcasting loop.
        self._twiddles = (np.exp(-2j * np.pi * delay[None]) / self._phase_count).astype(np.complex64)

    def __call__(self, waveforms: NDArray[np.int16]) -> NDArray[np.complex64]:
        hit_count = len(waveforms)
        phases = waveforms[:, : self._sample_count].astype(np.float32).reshape(hit_count, -1, self._phase_count)
        # With the default norm numpy 2 computes in double precision, and numpy 1 always does.
        spectra = np.fft.rfft(phases, axis=1, norm="forward").astype(np.complex64, copy=False)
        if self._phase_count == 1:
            return np.ascontiguousarray(spectra[:, : self._bin_count, 0])
        if self._conjugate_bins:
            spectra = np.concatenate([spectra, spectra[:, self._conjugate_bins].conj()], axis=1)
        terms = (spectra[:, : self._bin_count] * self._twiddles).ravel()
        pair_sums = terms[::2] + terms[1::2]  # several times as fast as a sum along an axis of length 4
        return (pair_sums[::2] + pair_sums[1::2]).reshape(hit_count, -1)
