"""Read rows of delimited text in blocks, and parse them with Arrow."""

import csv
import logging
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from edge.errors import UserError
from edge.system.progress import track_progress
from host.readers.text import open_text

logger = logging.getLogger(__name__)

BLOCK_BYTES = 1 << 21  # also the maximum line length
MAX_COLUMNS = 512
OVERLOAD = 1e30  # instruments write an overload as 9.9e37
SEPARATORS = "\t;,|"

_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")
_PADDED_SIGN = re.compile(r"^([-+]) +")  # as in "+ 85.00"
_LAST_DECIMALS = re.compile(rb"[.,](\d+)$")
_SWAP_DECIMAL_MARKS = bytes.maketrans(b".,", b",.")


def split_row(line: str, separator: str) -> list[str]:
    """Return the stripped cells of `line`, or an empty list if it is malformed."""
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
    except csv.Error:
        return []


def parse_float(text: str) -> float:
    """Parse `text` with either decimal mark. Return NaN unless it is a finite number."""
    text = _PADDED_SIGN.sub(r"\1", text.strip().replace(",", ".").replace("−", "-"))
    value = float(text) if _NUMBER.fullmatch(text) else math.nan
    return value if math.isfinite(value) else math.nan


def detect_decimal_mark(lines: Sequence[str], separator: str) -> str:
    """Return the decimal mark that most numbers in `lines` use."""
    cells = [cell for line in lines for cell in split_row(line, separator) if not math.isnan(parse_float(cell))]
    return "," if sum("," in cell for cell in cells) > sum("." in cell for cell in cells) else "."


def iter_line_blocks(path: Path, offset: int = 0) -> Iterator[bytes]:
    """Yield `path` from character `offset`, as UTF-8 blocks of complete lines that end in a line feed."""
    remainder = previous_block = b""
    with open_text(path) as file, track_progress(f"Reading {path.name}", path.stat().st_size) as advance:
        file.read(offset)
        while data := file.read(BLOCK_BYTES).encode():
            advance(len(data))
            data = remainder + (data if b"\n" in data else data.replace(b"\r", b"\n"))
            end = data.rfind(b"\n") + 1
            remainder = data[end:]
            if len(remainder) > BLOCK_BYTES:
                raise UserError(f"{path} has a line of over {BLOCK_BYTES >> 20} MB, so it is damaged. Copy it again.")
            if end:
                previous_block = data[:end]
                yield previous_block
    if remainder.strip() and is_last_number_truncated(previous_block[-4096:] + remainder):
        logger.info(f"{path.name} is cut off in its last row, which is skipped.")
    elif remainder.strip():
        yield remainder + b"\n"


def is_last_number_truncated(text: bytes) -> bool:
    """Return whether `text` ends in an unterminated line with fewer decimals than all the preceding lines."""
    if text.endswith((b"\n", b"\r")):
        return False
    *previous_matches, last_match = [_LAST_DECIMALS.search(line[-40:]) for line in text[-4096:].splitlines()[-21:]] or [
        None
    ]
    decimal_counts = {len(match[1]) if match else 0 for match in previous_matches}
    return (
        len(previous_matches) > 4
        and len(decimal_counts) == 1
        and (len(last_match[1]) if last_match else 0) < min(decimal_counts)
    )


@dataclass(frozen=True)
class Dialect:
    """The separator, decimal mark and row width of a delimited file."""

    path: Path  # for messages
    separator: str
    decimal: str
    width: int  # the number of cells in a full row
    allows_trailing_cells: bool = False  # a row may end with a comment

    def __post_init__(self) -> None:
        if self.width > MAX_COLUMNS:
            raise UserError(
                f"{self.path} has {self.width} columns; the limit is {MAX_COLUMNS}. Save it with fewer columns."
            )

    def split_columns(self, block: bytes) -> list[pa.StringArray]:
        """Return the columns of the UTF-8 `block` as text, with null for an empty or missing cell."""
        first_lines = [line[0] for line in islice(re.finditer(rb"[^\r\n]+", block), 2)]
        width = len(split_row(first_lines[-1].decode(), self.separator)) if first_lines else 0
        width = min(max(width, 1), MAX_COLUMNS)
        ragged_rows: dict[int, list[str]] = {}

        def store_ragged_row(row: pyarrow.csv.InvalidRow) -> str:
            ragged_rows[row.number - 1] = split_row(row.text, self.separator)
            return "skip"

        names = [str(index) for index in range(width)]
        # An inch mark in a comment must not start a quoted cell that spans the following rows.
        is_quoted = b'"' in block and all(line.count(b'"') % 2 == 0 for line in block.splitlines())
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(block or b"\n"),
                pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(block) + 1),
                pyarrow.csv.ParseOptions(
                    delimiter=self.separator, quote_char=is_quoted and '"', invalid_row_handler=store_ragged_row
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
                ),
            )
        except pa.ArrowInvalid as error:
            raise UserError(f"{self.path} is damaged ({str(error)[:100]}). Save or copy it again.") from error
        columns = [column.combine_chunks() for column in table.columns]
        has_extra_cells = any(
            pc.any(pc.not_equal(pc.utf8_trim_whitespace(column), "")).as_py() for column in columns[self.width :]
        )
        if not self.allows_trailing_cells and (
            has_extra_cells or any(any(row[self.width :]) for row in ragged_rows.values())
        ):
            raise UserError(
                f"{self.path} has a row with more than the {self.width} cells expected, so its columns are ambiguous. "
                "If a comma is both its separator and its decimal mark, save it with semicolons or tabs."
            )
        columns = columns[: self.width] + [pa.nulls(len(table), pa.string())] * (self.width - width)
        return _insert_rows(columns, ragged_rows) if ragged_rows else columns

    def parse_last_column(self, block: bytes) -> NDArray[np.float64] | None:
        """Fast path: return the last column of `block` if every row is full and ends in a number, else None."""
        names = [str(index) for index in range(self.width)]
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(block),
                pyarrow.csv.ReadOptions(column_names=names, use_threads=False),
                pyarrow.csv.ParseOptions(delimiter=self.separator, quote_char=False),
                pyarrow.csv.ConvertOptions(
                    column_types={names[-1]: pa.float64()},
                    include_columns=names[-1:],
                    decimal_point=self.decimal,
                    null_values=[],
                ),
            )
        except pa.ArrowInvalid:
            return None
        values = table[0].to_numpy()
        return values if np.all(np.abs(values) < OVERLOAD) else None

    def parse_numbers(self, cells: pa.StringArray) -> NDArray[np.float64]:
        """Parse `cells`. Text such as OPEN or #N/A becomes NaN; a malformed number raises UserError."""
        text = cells
        if self.decimal == "," and len(cells) > cells.null_count:
            validity, offsets, data = cells.buffers()
            swapped = pa.py_buffer(data.to_pybytes().translate(_SWAP_DECIMAL_MARKS))
            text = pa.Array.from_buffers(pa.string(), len(cells), [validity, offsets, swapped], offset=cells.offset)
        try:
            values = pc.cast(text, pa.float64())
        except pa.ArrowInvalid:
            text = pc.replace_substring(pc.utf8_trim(text, " \t\xa0\"'"), "−", "-")
            text = pc.replace_substring_regex(text, _PADDED_SIGN.pattern, r"\1")
            is_valid_number = pc.match_substring_regex(text, f"^{_NUMBER.pattern}$")
            malformed = cells.filter(
                pc.and_not(pc.match_substring_regex(text, r"^[-+(]?[.,]?\d[^#]*$"), is_valid_number)
            )
            if len(malformed):
                raise UserError(
                    f'{self.path} has "{malformed[0].as_py()[:40]}" where a number belongs; its other numbers have '
                    f'the decimal mark "{self.decimal}". Save it with plain numbers: no units or thousands separators.'
                ) from None
            values = pc.cast(pc.if_else(is_valid_number, text, None), pa.float64())
        result = values.to_numpy(zero_copy_only=False)
        return np.where(np.abs(result) < OVERLOAD, result, np.nan)


def _insert_rows(columns: list[pa.StringArray], rows: dict[int, list[str]]) -> list[pa.StringArray]:
    """Return `columns` with the ragged `rows` inserted at their original row indices."""
    row_count = len(columns[0])
    order = np.insert(
        np.arange(row_count), np.fromiter(rows, int) - np.arange(len(rows)), row_count + np.arange(len(rows))
    )
    return [
        pa.concat_arrays(
            [column, pa.array(["".join(row[index : index + 1]) or None for row in rows.values()], pa.string())]
        ).take(order)
        for index, column in enumerate(columns)
    ]
