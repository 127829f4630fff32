"""One hit's waveform as text: one sample on each line, in the last of one or two columns."""

import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edge.errors import UserError
from edge.signal.acquisition import MAX_SAMPLES_PER_HIT
from edge.signal.hit import Hit, hit_from_volts
from host.readers.delimited import Dialect, detect_decimal_mark, is_last_number_truncated, split_row
from host.readers.recording import AEWIN_STEP_V
from host.readers.text import read_text

HEADER_BYTES = 2048
MAX_BYTES = 64 << 20
CLIPPED_V = 9.999  # AEWin's range is 10 V

_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_NON_ASCII_BYTES = bytes(range(128, 256))
_SAMPLE_LINE = re.compile(rb'(?:^|[\r\n])([ \t"]*[-+]?[.,]?\d[-+\d.,;|eE \t"]*)(?=[\r\n]|\Z)')


def read_columns(path: Path, include_times: bool = True) -> list[NDArray[np.float64]]:
    """Return the numeric columns of `path`. Without `include_times`, only the samples are guaranteed."""
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is over {MAX_BYTES >> 20} MB, too large for one hit. Move it out of the directory.")
    data = read_text(path, sample_bytes=HEADER_BYTES).encode()
    first_sample = _SAMPLE_LINE.search(data, 0, 1 << 16)
    if not first_sample or is_last_number_truncated(data):
        raise UserError(f"{path} is cut off or holds no samples. Export it again, or move it out of the directory.")
    data = data[first_sample.start(1) :]
    line_patterns = dict.fromkeys(
        data[:1024].translate(_DIGITS_TO_ZERO, b"-" + _NON_ASCII_BYTES).decode().splitlines()[:12]
    )
    dialect = _detect_dialect(path, [line.strip() for line in line_patterns])
    if dialect.separator == " ":
        data = re.sub(rb"(?m)^ +| +(?= )", b"", data)
    volts = None if include_times else dialect.parse_last_column(data)
    columns = _parse_non_empty_rows(dialect, data) if volts is None else [volts]
    if not 0 < columns[0].size <= MAX_SAMPLES_PER_HIT:
        raise UserError(f"{path} has {columns[0].size:,} samples; a hit may have 1 to {MAX_SAMPLES_PER_HIT:,}.")
    return columns


def read_hit(path: Path, time_s: float, sample_count: int, volts_per_unit: float = 1.0) -> Hit:
    """Return the hit at `time_s` in `path`, which must have `sample_count` samples in units of `volts_per_unit`."""
    volts = read_columns(path, include_times=False)[-1] * volts_per_unit
    if volts.size != sample_count:
        raise UserError(
            f"{path} has {volts.size:,} samples where {sample_count:,} are expected. "
            "Export it again, or move it out of the directory."
        )
    return hit_from_volts(time_s, volts, clipped=bool(CLIPPED_V <= np.abs(volts).max() <= 10))


def detect_aewin_step_v(volts: NDArray[np.float64]) -> float:
    """Return AEWin's ADC step in volts if `volts` are multiples of it at one of its internal gains, else 0."""
    for gain_db in (0, 6, 12, 20):
        counts = volts / (step_v := AEWIN_STEP_V / 10 ** (gain_db / 20))
        if np.abs(counts - np.rint(counts)).max() < 0.05 and np.unique(counts).size > 2:
            return step_v
    return 0.0


def _parse_non_empty_rows(dialect: Dialect, data: bytes) -> list[NDArray[np.float64]]:
    cells = dialect.split_columns(data)
    columns = [dialect.parse_numbers(column) for column in cells]
    is_valid = ~np.isnan(columns).any(axis=0)
    if any((column[row].as_py() or "").strip() for row in np.flatnonzero(~is_valid) for column in cells):
        raise UserError(
            f"{dialect.path} has a sample that is not a number. Export it again, or move it out of the directory."
        )
    return [column[is_valid] for column in columns]


def _detect_dialect(path: Path, lines: list[str]) -> Dialect:
    has_trailing_comma = lines[0].endswith(",")  # a spreadsheet pads the rows to the width of the header
    lines = [line.rstrip(",;") for line in lines if line.strip(",;")]
    line = lines[0]
    separator = next((candidate for candidate in "\t;|" if candidate in line), None)
    if separator is None and (has_trailing_comma or ("," in line and ("." in "".join(lines) or '"' in line))):
        separator = ","
    elif separator is None:
        separator = " " if " " in line else ";"  # one column, in which a comma is a decimal mark
    width = min(2, sum(map(bool, split_row(line, separator))))
    return Dialect(path, separator, detect_decimal_mark(lines, separator), max(width, 1))
