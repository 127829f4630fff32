"""The types that AE readers return, and the selection of one test and channel."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge.errors import UserError
from edge.rig.settings import SensorSettings
from edge.signal.hit import Hit
from edge.signal.hit_features import compute_magnitudes
from host.readers.dates import DateHint

MAX_HITS = 5_000_000
AEWIN_STEP_V = 10 / 32768  # of AEWin's ADC, before the internal gain
AEWIN_CLOCK_PERIOD_S = 2**48 * 0.25e-6

LabelledHit = tuple[Hit, float]  # with the label that the source gives in W/cm², or NaN


class ReadOptions(NamedTuple):
    """The import options that readers of AE files use."""

    date_hint: DateHint = DateHint()
    sample_rate_hz: float | None = None
    clip_samples: int | None = None
    sensor: SensorSettings | None = None  # the rig file's hit detection settings, for a stream
    gain_db: float | None = None  # overrides `sensor.gain_db`
    flux_column: str | None = None  # this and `flux_unit` apply to a source that has its own labels
    flux_unit: str | None = None
    ignores_labels: bool = False  # a log replaces the source's own labels


class HitTable(NamedTuple):
    """Hit features without waveforms: one array element for each hit."""

    start: datetime | None
    columns: list[str]
    time_s: NDArray[np.float64]
    channel: NDArray[np.float64]
    amplitude_db: NDArray[np.float64]  # NaN without an amplitude column


@dataclass(frozen=True, kw_only=True)
class Recording:
    """The hits of one channel in one test. A field is None if the source does not record it."""

    test: str
    files: str  # for messages and the run's `source`
    iter_hits: Callable[[], Iterator[LabelledHit]]  # reads the source, in time order
    samples_per_hit: int
    channel: int = 1
    channel_name: str = ""
    start: datetime | None = None
    sample_rate_hz: float | None = None
    pretrigger_samples: int = 0
    gain_db: float | None = None
    threshold_db: float | None = None
    step_v: float = 0.0
    expects_metadata: bool = False  # a start and a gain are expected, and reported if missing
    primary_path: Path | None = None  # a hit table with the same stem can supply the start


def compute_peak_v(hit: Hit) -> float:
    """Return the largest absolute sample of `hit`, in volts."""
    return max(int(hit.waveform.max()), -int(hit.waveform.min())) * hit.volts_per_count


def find_clipped(waveforms: NDArray[np.int16]) -> list[bool]:
    """Return whether each row of `waveforms` reaches the range of a 16-bit ADC."""
    return (compute_magnitudes(waveforms).max(axis=1) >= 32767).tolist()


def unwrap_aewin_time(time_s: float) -> float:
    """Return `time_s` as a signed time: AEWin's 48-bit clock wraps for a hit before the test's start."""
    return time_s - AEWIN_CLOCK_PERIOD_S if 0.5 < time_s / AEWIN_CLOCK_PERIOD_S < 1.001 else time_s


def check_hit_count(hit_count: int, path: Path) -> None:
    """Raise UserError if `hit_count`, read from `path`, exceeds MAX_HITS."""
    if hit_count > MAX_HITS:
        raise UserError(f"{path} has over {MAX_HITS:,} hits, the limit for one source. Split the file.")


def disambiguate_test_names(recordings: Sequence[Recording]) -> list[Recording]:
    """Append a number to test names that repeat with another start or, on one channel, other settings."""
    version_by_key: dict[tuple[str, datetime | None, int], int] = {}
    channel_counts: Counter[tuple[str, datetime | None, int]] = Counter()
    version_counts: Counter[str] = Counter()
    keys = []
    for recording in recordings:
        channel_key = (recording.test, recording.start, recording.channel)
        keys.append(key := (recording.test, recording.start, channel_counts[channel_key]))
        channel_counts[channel_key] += 1
        if key not in version_by_key:
            version_counts[recording.test] += 1
            version_by_key[key] = version_counts[recording.test]
    return [
        replace(recording, test=f"{recording.test}-{version_by_key[key]}")
        if version_counts[recording.test] > 1
        else recording
        for recording, key in zip(recordings, keys, strict=True)
    ]


def select_recordings(
    recordings: Sequence[Recording], source: Path, test: str | None, channel: int | None
) -> list[Recording]:
    """Return the `recordings` of `source` that match `test` and `channel`. None matches all."""
    selected = list(recordings)
    if test is not None:
        selected = [
            recording for recording in recordings if recording.test.lower() in (test.lower(), Path(test).stem.lower())
        ]
        if not selected:
            raise UserError(f'{source} has no test "{test}". Give --test one of: {_format_test_names(recordings)}.')
    if channel is not None and selected:
        if not any(recording.channel == channel for recording in selected):
            raise UserError(
                f"{source} has no hits on channel {channel}. Give --channel one of: {_format_channel_names(selected)}."
            )
        selected = [recording for recording in selected if recording.channel == channel]
    return selected


def get_single_recording(recordings: Sequence[Recording], source: Path) -> Recording:
    """Return the only one of `recordings`, or raise UserError: a run holds one channel of one test."""
    if not recordings:
        raise UserError(f"{source} holds no hit waveforms. Choose a test that was recorded with waveforms enabled.")
    if len({recording.test for recording in recordings}) > 1:
        raise UserError(f"{source} holds several tests: {_format_test_names(recordings)}. Select one with --test NAME.")
    if len(recordings) > 1:
        raise UserError(
            f"{source} holds several channels: {_format_channel_names(recordings)}. Select one with --channel N."
        )
    return recordings[0]


def _format_test_names(recordings: Sequence[Recording]) -> str:
    names = (
        f'"{recording.test}"' + (f" (started {recording.start:%F %T})" if recording.start else "")
        for recording in recordings
    )
    return ", ".join(dict.fromkeys(names))


def _format_channel_names(recordings: Sequence[Recording]) -> str:
    names = sorted({(recording.channel, recording.channel_name) for recording in recordings})
    return ", ".join(f"{channel} ({name})" if name else str(channel) for channel, name in names)
