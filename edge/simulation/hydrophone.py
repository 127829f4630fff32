"""A simulated hydrophone in the pool, recorded at the same time as an AE run.

It records the same bubbles as the AE sensor, but only up to 7.8 kHz, without a threshold, and with mains hum and
low-frequency ambient noise. No public figures describe such a signal, so these constants are plausible, not measured.
Like the rest of the simulator, they are not to be changed to improve a model's scores.
"""

import hashlib
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from edge.runs import Run, TemperatureRow, create_run
from edge.signal.acquisition import Acquisition
from edge.signal.hit import hit_from_volts
from edge.simulation.acoustic_signal import AcousticSignal, Chamber
from edge.simulation.load import HeatLoadProfile

# 16 bits over ±1 V, of unknown gain, in clips of 50 ms: the result of importing the signal as a WAV file.
ACQUISITION = Acquisition(sample_rate_hz=15_625.0, samples_per_hit=781, step_v=2.0**-15)

_GAIN_DB = 54.0
_RUN_GAIN_DB = 1.3  # standard deviation from run to run, as its position varies
_AMBIENT_NOISE_V = 8e-6  # RMS before the gain: equal to the background of boiling at 30 W/cm²
_AMBIENT_CORNER_HZ = 500.0
_HUM_V = {60.0: 6e-6, 180.0: 3e-6}  # amplitudes
_RUN_NOISE_DB = 3.0


def synthesize_hydrophone_volts(
    load: HeatLoadProfile, seed: int, chamber: Chamber | None = None
) -> NDArray[np.float64]:
    """Return the digitized hydrophone signal, in volts, for the whole of `load` with `seed` and `chamber`."""
    sample_rate_hz, rng = ACQUISITION.sample_rate_hz, np.random.default_rng([seed, 5])
    sample_count = round(load.duration_s * sample_rate_hz)
    boiling_v = AcousticSignal(load, seed, sample_rate_hz, replace(chamber or Chamber(), run_gain_db=0.0)).read(
        0, sample_count
    )

    fft_size = 1 << sample_count.bit_length()
    noise_spectrum = np.fft.rfft(rng.standard_normal(fft_size)) / np.hypot(
        1, np.fft.rfftfreq(fft_size, 1 / sample_rate_hz) / _AMBIENT_CORNER_HZ
    )
    noise = np.fft.irfft(noise_spectrum)[:sample_count]
    noise *= _AMBIENT_NOISE_V / noise.std()
    for frequency_hz, volts in _HUM_V.items():
        noise += volts * np.sin(2 * np.pi * (frequency_hz * np.arange(sample_count) / sample_rate_hz + rng.random()))

    gain, noise_gain = 10 ** (rng.normal((_GAIN_DB, 0), (_RUN_GAIN_DB, _RUN_NOISE_DB)) / 20)
    step_v = ACQUISITION.step_v
    return (np.rint(gain * (boiling_v + noise_gain * noise) / step_v) * step_v).clip(-1, 1 - step_v)


def simulate_hydrophone(
    path: Path, ae_path: Path, load: HeatLoadProfile, seed: int, chamber: Chamber | None = None
) -> None:
    """Write to `path` the hydrophone run for `ae_path`, which was simulated with `load`, `seed` and `chamber`.

    The two runs share a clock and a temperature log.
    """
    with Run(ae_path) as ae_run:
        info, log, events = ae_run.info, ae_run.temperatures(), ae_run.events()
    volts, clip_samples = synthesize_hydrophone_volts(load, seed, chamber), ACQUISITION.samples_per_hit
    run_id = hashlib.sha256(volts.tobytes()).hexdigest()[:32]
    info = msgspec.structs.replace(info, acquisition=ACQUISITION, id=run_id, source="the simulated hydrophone")
    with create_run(path, info) as writer:
        for first_sample in range(0, volts.size - clip_samples + 1, clip_samples):
            clip = volts[first_sample : first_sample + clip_samples]
            clipped = bool(np.abs(clip).max() >= 1 - ACQUISITION.step_v)
            writer.add_hit(hit_from_volts(first_sample / ACQUISITION.sample_rate_hz, clip, clipped))
        writer.add_temperatures(map(TemperatureRow, *log))
        for event in events:
            writer.add_event(event)
