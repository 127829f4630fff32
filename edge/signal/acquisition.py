"""The recording parameters of a set of hits."""

from typing import Annotated

import msgspec

MAX_SAMPLES_PER_HIT = 1 << 20


class Acquisition(msgspec.Struct, frozen=True, kw_only=True):
    """A recorder's sample rate, waveform length, gain, threshold and ADC step."""

    sample_rate_hz: Annotated[float, msgspec.Meta(gt=0)]
    samples_per_hit: Annotated[int, msgspec.Meta(ge=1, le=MAX_SAMPLES_PER_HIT)]
    pretrigger_samples: int = 0  # samples stored from before the hit's time
    gain_db: float | None = None  # of the preamplifier; None when the source does not record it
    threshold_db: float | None = None  # dB AE; None when unknown, or for clips of a continuous signal
    step_v: float = 0.0  # one step of the recorder's ADC at the preamplifier's output; 0 when unknown

    @property
    def duration_s(self) -> float:
        return self.samples_per_hit / self.sample_rate_hz

    @property
    def label_delay_s(self) -> float:
        """Seconds from a hit's time to the end of its waveform, where its label is interpolated."""
        return (self.samples_per_hit - self.pretrigger_samples) / self.sample_rate_hz

    @property
    def threshold_v(self) -> float | None:
        """The threshold at the preamplifier's output."""
        if self.threshold_db is None or self.gain_db is None:
            return None
        return 1e-6 * 10 ** ((self.threshold_db + self.gain_db) / 20)
