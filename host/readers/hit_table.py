"""AEWin hit tables (.TXT). They have no waveforms, so they serve only `inspect` and as a source of start times."""

import re
from array import array
from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from pathlib import Path

import numpy as np

from edge.errors import UserError
from host.readers.dates import DateHint, parse_date
from host.readers.delimited import iter_line_blocks, parse_float
from host.readers.recording import HitTable, check_hit_count, unwrap_aewin_time

_NAME = re.compile(r'(?:SIG\.? \w+|FREQ PP\d|[^\s;,"])+', re.IGNORECASE)
_TIME_NAME = re.compile(r"\S*SS[.,]mmm\w*", re.IGNORECASE)
_TIMESTAMP = re.compile(r"\d\d:\d\d:\d\d.*\d{4}|\d{4}.*\d:\d\d:\d\d")


def read_start(path: Path, hint: DateHint) -> datetime | None:
    """Return the start time above the header of `path`, or None."""
    return _read_header(path, _iter_lines(path), hint)[0]


def open_hit_table(path: Path, hint: DateHint) -> HitTable:
    """Return the time, channel and amplitude of every hit in `path`."""
    lines = _iter_lines(path)
    start, header = _read_header(path, lines, hint)
    names = list(_NAME.finditer(_TIME_NAME.sub(lambda name: name[0].replace(",", "."), header)))
    columns = [name[0].upper() for name in names]
    cell_pattern = re.compile(r'[^\s;,"]+' if "," in _TIME_NAME.sub("", header) else r'[^\s;"]+')
    values = array("d")
    for line in lines:
        cells = cell_pattern.findall(line)
        if len(cells) < 3 or cells[0] != "1" or (not line.endswith(("\n", "\r")) and len(cells) < len(names)):
            continue
        row = dict(zip(columns, cells, strict=False))
        if len(cells) != len(names):  # a blank cell: match cells to names by their right edges, which are aligned
            cells_by_end = {match.end(): match[0] for match in cell_pattern.finditer(line)}
            row = {column: cells_by_end.get(name.end(), "") for column, name in zip(columns, names, strict=True)}
        time_s, channel = _parse_seconds(cells[1]), parse_float(row.get("CH", "1"))
        if np.isfinite(time_s) and 0 <= channel < 1e4:
            values.extend((unwrap_aewin_time(time_s), channel, parse_float(row.get("AMP", ""))))
            check_hit_count(len(values) // 3, path)
    return HitTable(start, [name[0] for name in names], *np.array(values).reshape(-1, 3).T)


def _iter_lines(path: Path) -> Iterator[str]:
    for block in iter_line_blocks(path):
        yield from block.decode().splitlines(keepends=True)


def _read_header(path: Path, lines: Iterator[str], hint: DateHint) -> tuple[datetime | None, str]:
    """Consume `lines` up to the header row, and return the start time and that row."""
    timestamp = None
    for line in islice(lines, 200):
        if _TIME_NAME.search(line[:200]):
            return parse_date(timestamp, path, hint) if timestamp else None, line
        if len(line) < 100 and _TIMESTAMP.search(line):
            timestamp = line.strip('\r\n\t ,;"')
    raise UserError(f"{path} is not an AEWin hit table: it has no header with SSSSSSSS.mmmuuun. Check the name.")


def _parse_seconds(text: str) -> float:
    """Parse plain seconds or DDD:HH:MM:SS."""
    return sum(
        parse_float(part) * unit_s for part, unit_s in zip(text.split(":")[::-1], (1, 60, 3600, 86400), strict=False)
    )
