"""AEWin waveform exports: one text file for each hit. Metadata comes from headers, never from file names."""

import logging
import math
import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from edge.errors import UserError
from edge.system.progress import track_progress
from host.readers.dates import DateHint, parse_date
from host.readers.delimited import parse_float
from host.readers.recording import LabelledHit, ReadOptions, Recording, check_hit_count, unwrap_aewin_time
from host.readers.text import read_text
from host.readers.time_units import parse_time_unit
from host.readers.waveform_text import HEADER_BYTES, detect_aewin_step_v, read_columns, read_hit

logger = logging.getLogger(__name__)

_FIELD = re.compile(
    r"(source file name|date|time of test|time|sample interval|(?:signal )?units|number of data points|channel number"
    r"|time units)(?: \((\w+)\)| per waveform)?\s*:(.*)",
    re.IGNORECASE,
)
_VOLTS_PER_UNIT = {"volts": 1.0, "volt": 1.0, "v": 1.0, "millivolts": 1e-3, "mv": 1e-3}


class ExportGroup(NamedTuple):
    """The header values that all exports of one channel in one test share."""

    source: str
    start: datetime | None
    channel: int
    sample_rate_hz: float | None
    volts_per_unit: float
    sample_count: int | None  # the older header omits it


def open_export(path: Path, options: ReadOptions) -> list[Recording]:
    """Return the single-hit recording in the export at `path`."""
    return open_export_set([path], options)


def open_export_set(paths: Sequence[Path], options: ReadOptions) -> list[Recording]:
    """Return one recording for each test and channel among the exports at `paths`."""
    check_hit_count(len(paths), paths[0].parent)
    groups: dict[ExportGroup, dict[float, Path]] = {}
    with track_progress("Reading headers", len(paths)) as advance:
        for path in paths:
            group, time_s = _read_header(path, options.date_hint)
            groups.setdefault(group, {}).setdefault(time_s, path)
            advance(1)
    if duplicate_count := len(paths) - sum(map(len, groups.values())):
        logger.info(f"Exports that repeat another's channel and time are skipped ({duplicate_count:,}).")
    return [_build_recording(group, sorted(hits.items())) for group, hits in groups.items()]


def _read_header(path: Path, hint: DateHint) -> tuple[ExportGroup, float]:
    """Return the export's group and its hit time in seconds."""
    lines = read_text(path, HEADER_BYTES, HEADER_BYTES).splitlines()[:40]
    matches = [match for line in lines if ":" in line and (match := _FIELD.match(line.replace('"', "").strip()))]
    fields = {match[1].lower(): match[3].strip(" \t,;") for match in matches}
    for time_unit in [fields.get("time units"), *(match[2] for match in matches if "interval" in match[1].lower())]:
        if time_unit and parse_time_unit(re.split(r"[\t,;]", time_unit)[0]) != 1:
            raise UserError(f'{path} has times in "{time_unit}". Export the waveforms with times in seconds.')
    time_s, channel = parse_float(fields.get("time of test", "")), parse_float(fields.get("channel number", "1"))
    if not (abs(time_s) < 1e9 and 0 <= channel < 1e4):
        raise UserError(
            f"{path} has no readable TIME OF TEST or CHANNEL NUMBER. Export it again, or move it out of the directory."
        )
    unit = fields.get("signal units") or fields.get("units") or "volts"
    if unit.lower() not in _VOLTS_PER_UNIT:
        raise UserError(f'{path} has samples in "{unit}". Export the waveforms in volts.')
    date, time = re.sub(r"[\t;]", ",", fields.get("date", "")), fields.get("time")
    interval_s, sample_count = (
        parse_float(fields.get(key, "")) for key in ("sample interval", "number of data points")
    )
    group = ExportGroup(
        fields.get("source file name", ""),
        parse_date(f"{date} {time}", path, hint) if date and time else None,
        int(channel),
        float(f"{1 / interval_s:.9g}") if 1e-10 < interval_s <= 1 else None,
        _VOLTS_PER_UNIT[unit.lower()],
        int(sample_count) if sample_count > 0 else None,
    )
    # A continuation file belongs to the same test.
    return group._replace(source=re.sub(r"__\d+$", "", PureWindowsPath(group.source).stem)), unwrap_aewin_time(time_s)


def _build_recording(group: ExportGroup, hits: list[tuple[float, Path]]) -> Recording:
    first_path = hits[0][1]
    *time_columns, volts = read_columns(first_path)
    sample_count = group.sample_count or volts.size
    pretrigger_count = round(-time_columns[0][0] * group.sample_rate_hz) if time_columns and group.sample_rate_hz else 0
    return Recording(
        test=group.source or first_path.resolve().parent.name,
        files=f"{len(hits):,} exports in {first_path.resolve().parent.name}",
        iter_hits=partial(_iter_hits, hits, sample_count, group.volts_per_unit),
        samples_per_hit=sample_count,
        channel=group.channel,
        start=group.start,
        sample_rate_hz=group.sample_rate_hz,
        pretrigger_samples=pretrigger_count if 0 < pretrigger_count < sample_count else 0,
        step_v=detect_aewin_step_v(volts * group.volts_per_unit),
        expects_metadata=True,
    )


def _iter_hits(hits: list[tuple[float, Path]], sample_count: int, volts_per_unit: float) -> Iterator[LabelledHit]:
    with track_progress("Reading exports", len(hits)) as advance:
        for time_s, path in hits:
            yield read_hit(path, time_s, sample_count, volts_per_unit), math.nan
            advance(1)
