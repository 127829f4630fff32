"""Measures and formats the AE input's live levels, for mounting a sensor and choosing a threshold."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from edge.acquisition.hit_extractor import HitExtractor
from edge.acquisition.source import SampleBlock, SampleSource
from edge.diagnostics.levels import compute_background_db, counts_to_db, split_into_segments, suggest_threshold_db
from edge.drivers.board import Clock
from edge.errors import UserError
from edge.model.predictor import Predictor
from edge.rig.settings import SensorSettings
from edge.signal.acquisition import Acquisition
from edge.status import HealthFault

BAND_EDGES_HZ = np.geomspace(500, 128_000, 17)  # half octaves
FRAME_INTERVAL_S = 0.5
_READ_TIMEOUT_S = 0.05
_FFT_SIZE = 4096
_BAR_WIDTH = 50
_BAR_RANGE_DB = 90


class ScopeFrame(NamedTuple):
    """The measurements of one frame interval. Levels are in dB AE."""

    time_s: float
    background_db: float
    peak_db: float
    bands_db: list[float]
    full_scale_db: float
    hit_rate_hz: float
    clipped: bool
    coupling_db: float | None = None  # None without a model that measures it; NaN while it is unknown


def compute_band_levels_db(blocks: Sequence[SampleBlock], acquisition: Acquisition) -> list[float]:
    """Return the RMS of `blocks`, in dB AE, in each band of `BAND_EDGES_HZ` that starts below the Nyquist frequency."""
    segments = split_into_segments(blocks, _FFT_SIZE)
    window = np.hanning(fft_size := segments.shape[1])
    power = (np.abs(np.fft.rfft(segments * window)) ** 2).mean(axis=0) * 2 / (fft_size * window @ window)
    frequencies_hz = np.fft.rfftfreq(fft_size, 1 / acquisition.sample_rate_hz)
    band_powers = np.histogram(frequencies_hz, BAND_EDGES_HZ, weights=power)[0]
    band_powers = band_powers[BAND_EDGES_HZ[:-1] < frequencies_hz[-1]]
    return [counts_to_db(1, acquisition) + 10 * math.log10(max(band_power, 1e-6)) for band_power in band_powers]


def iter_frames(
    source: SampleSource, sensor: SensorSettings, clock: Clock, duration_s: float, predictor: Predictor | None = None
) -> Iterator[ScopeFrame | HealthFault]:
    """Read the started `source` for `duration_s` seconds. Each interval yields a frame or a fault.

    `predictor` supplies the coupling.
    """
    acquisition, fault = source.acquisition, None
    extractor = HitExtractor(sensor, acquisition)
    while (start_s := clock.get_time_s()) < duration_s:
        blocks: list[SampleBlock] = []
        while clock.get_time_s() < (start_s // FRAME_INTERVAL_S + 1) * FRAME_INTERVAL_S:
            if source.failure:
                raise UserError(f"{source.failure}. Run `hit2flux-edge check`.")
            if batch := source.read(_READ_TIMEOUT_S):
                blocks += batch.blocks
                fault = batch.fault
        if fault or not blocks:
            yield fault or HealthFault(source.timeout_fault_name, "No data is coming from the AE input.")
            continue
        now_s = clock.get_time_s()
        hits = [hit for block in blocks for hit in extractor.extract_hits(block)]
        yield ScopeFrame(
            time_s=now_s,
            background_db=compute_background_db(blocks, acquisition),
            peak_db=counts_to_db(max(int(np.abs(block.counts).max()) for block in blocks), acquisition),
            bands_db=compute_band_levels_db(blocks, acquisition),
            full_scale_db=counts_to_db(source.full_scale_counts, acquisition),
            hit_rate_hz=len(hits) / max(now_s - start_s, FRAME_INTERVAL_S),
            clipped=any(block.clip_limits for block in blocks),
            coupling_db=[math.nan, *(row.coupling_db for row in predictor.predict_batch(hits))][-1]
            if predictor
            else None,
        )


def format_frame(frame: ScopeFrame) -> str:
    """Return `frame` as one line."""
    return (
        f"{frame.time_s:6.1f} s  background {frame.background_db:4.1f} dB  peak {frame.peak_db:4.1f} dB  "
        f"loudest {_format_band(int(np.argmax(frame.bands_db)))}  "
        f"{frame.hit_rate_hz:3.0f} hits/s{_format_suffix(frame)}"
    )


def render_spectrum(frame: ScopeFrame, threshold_db: float) -> str:
    """Return `frame` as a bar chart under 80 columns wide, with a marker at `threshold_db`."""

    def get_column_index(level_db: float) -> int:
        fraction = (level_db - frame.full_scale_db + _BAR_RANGE_DB) / _BAR_RANGE_DB
        return min(max(round(fraction * _BAR_WIDTH), 0), _BAR_WIDTH - 1)

    def render_row(label: str, level_db: float) -> str:
        bar, marker_index = ("█" * get_column_index(level_db)).ljust(_BAR_WIDTH), get_column_index(threshold_db)
        return f"{label:>14} {level_db:5.1f} {bar[:marker_index]}│{bar[marker_index + 1 :]}"

    return "\n".join(
        [
            f"{frame.hit_rate_hz:.0f} hits/s{_format_suffix(frame)}",
            f"Levels are in dB AE, and │ is the threshold, {threshold_db:g}.",
            render_row("peak", frame.peak_db),
            render_row("background", frame.background_db),
            "",
            *(render_row(_format_band(index), level_db) for index, level_db in enumerate(frame.bands_db)),
        ]
    )


def format_threshold_hint(min_background_db: float) -> str:
    """Return the suggested threshold for `min_background_db` as a sentence. Infinity gives an empty string."""
    if min_background_db == math.inf:
        return ""
    return f"Suggested threshold_db, if the heater is off: {suggest_threshold_db(min_background_db)} or more."


def _format_suffix(frame: ScopeFrame) -> str:
    text = ""
    if frame.coupling_db is not None:
        text = "  coupling unknown" if math.isnan(frame.coupling_db) else f"  coupling {frame.coupling_db:+z.1f} dB"
    return text + ("  CLIPPED" if frame.clipped else "")


def _format_band(index: int) -> str:
    return f"{BAND_EDGES_HZ[index] / 1000:.3g}-{BAND_EDGES_HZ[index + 1] / 1000:.3g} kHz"
