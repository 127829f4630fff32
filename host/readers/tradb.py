"""Vallen transient databases (.tradb): SQLite, with one row for each waveform."""

import io
import logging
import math
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
from numpy.typing import NDArray

from edge.errors import UserError
from edge.signal.acquisition import MAX_SAMPLES_PER_HIT
from edge.signal.hit import Hit
from edge.system.progress import track_progress
from host.readers.recording import LabelledHit, ReadOptions, Recording, check_hit_count, find_clipped

logger = logging.getLogger(__name__)

INT16_FORMAT, FLAC_FORMAT = 0, 2
MAX_SETTINGS = 1024  # combinations of channel and settings in one file

_WAVEFORMS = "FROM tr_data AS d LEFT JOIN tr_params AS p ON p.ID = d.ParamID WHERE Samples > 0"


class WaveformGroup(NamedTuple):
    """The waveforms that share a channel, sample rate and pre-trigger."""

    channel: int
    rate_hz: int
    pretrigger_samples: int
    hit_count: int
    min_samples: int
    max_samples: int
    threshold_uv: float | None
    step_mv: float


def open_tradb(path: Path, options: ReadOptions) -> list[Recording]:
    """Return one recording for each channel and setting of `path`. Its volts are at the sensor, so the gain is 0 dB."""
    with _open_database(path) as connection:
        rows = connection.execute(
            "SELECT d.Chan, SampleRate, Pretrigger, COUNT(*), MIN(Samples), MAX(Samples), MIN(Thr * ADC_µV), "
            f"MAX(TR_mV) {_WAVEFORMS} GROUP BY 1, 2, 3"
        ).fetchmany(MAX_SETTINGS + 1)
        if len(rows) > MAX_SETTINGS:
            raise ValueError(f"over {MAX_SETTINGS:,} combinations of channel and settings")
        return [_build_recording(path, WaveformGroup(*row), options.clip_samples) for row in rows]


@contextmanager
def _open_database(path: Path) -> Iterator[sqlite3.Connection]:
    # Immutable mode creates no file beside the source, but would ignore the rows in a write-ahead log.
    mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?{mode}", uri=True)) as connection:
            yield connection
    except (sqlite3.Error, soundfile.SoundFileError, TypeError, ValueError) as error:  # SQLite columns are untyped
        raise UserError(f"{path} is damaged or not a Vallen .tradb ({str(error)[:100]}). Copy it again.") from error


def _build_recording(path: Path, group: WaveformGroup, clip_samples: int | None) -> Recording:
    check_hit_count(group.hit_count, path)
    if not (group.rate_hz > 0 and group.step_mv > 0):
        raise ValueError(f"SampleRate={group.rate_hz}, TR_mV={group.step_mv}")
    sample_count = clip_samples or min(int(group.min_samples), MAX_SAMPLES_PER_HIT)
    if clip_samples and not group.pretrigger_samples < clip_samples:
        raise UserError(f"--clip-samples must exceed the {group.pretrigger_samples:,} pre-trigger samples of {path}.")
    return Recording(
        test=path.stem,
        files=path.name,
        iter_hits=partial(_iter_hits, path, group, sample_count),
        samples_per_hit=sample_count,
        channel=int(group.channel),
        sample_rate_hz=float(group.rate_hz),
        pretrigger_samples=int(group.pretrigger_samples),
        gain_db=0.0,
        threshold_db=round(20 * math.log10(group.threshold_uv), 1) if group.threshold_uv else None,
        step_v=group.step_mv / 1000,
        expects_metadata=True,
    )


def _iter_hits(path: Path, group: WaveformGroup, sample_count: int) -> Iterator[LabelledHit]:
    if group.max_samples > sample_count:
        logger.info(
            f"{path.name}: channel {group.channel} has waveforms of {group.min_samples:,} to {group.max_samples:,} "
            f"samples. The first {sample_count:,} of each are kept; --clip-samples sets that number."
        )
    skipped_count = 0
    with _open_database(path) as connection, track_progress(f"Reading {path.name}", group.hit_count) as advance:
        time_base_hz = float(*connection.execute("SELECT Value FROM tr_globalinfo WHERE Key = 'TimeBase'").fetchone())
        if not time_base_hz > 0:
            raise ValueError(f"TimeBase={time_base_hz}")
        for row_id, ticks, step_mv, stored_count in connection.execute(  # sorted without the samples
            f"SELECT d.rowid, Time, TR_mV, Samples {_WAVEFORMS} AND d.Chan = ? AND SampleRate = ? AND Pretrigger = ? "
            "ORDER BY Time",
            group[:3],
        ):
            advance(1)
            if stored_count < sample_count:
                skipped_count += 1
                continue
            row = connection.execute("SELECT DataFormat, Data FROM tr_data WHERE rowid = ?", (row_id,)).fetchone()
            counts = _decode_samples(row[0], row[1], sample_count)
            yield Hit(ticks / time_base_hz, counts, step_mv / 1000, find_clipped(counts[None])[0]), math.nan
    if skipped_count:
        logger.info(f"{path.name}: waveforms of under {sample_count:,} samples are skipped ({skipped_count:,}).")


def _decode_samples(data_format: int, data: bytes, sample_count: int) -> NDArray[np.int16]:
    """Return the first `sample_count` samples of `data`."""
    if data_format == INT16_FORMAT:
        counts = np.frombuffer(data, "<i2", sample_count)
    elif data_format == FLAC_FORMAT:
        counts = soundfile.read(io.BytesIO(data), sample_count, dtype="int16")[0]
    else:
        raise ValueError(f"DataFormat={data_format}")
    if counts.shape != (sample_count,):
        raise ValueError(f"a waveform has {counts.size:,} samples where {sample_count:,} are expected")
    return counts
