"""Writes tables of numbers and users' text as CSV files. This module needs only the base install."""

import codecs
import csv
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from edge.system.files import check_output_path, has_signature, write_atomically
from edge.system.progress import track_progress
from edge.system.text import format_csv_text

BLOCK_ROW_COUNT = 4096
DEFAULT_NUMBER_FORMAT = "z.4f"


def check_csv_output(path: Path, signature: bytes) -> None:
    """Raise UserError unless `path` is unused, or is an earlier table whose header begins with `signature`."""
    check_output_path(path, _add_existing_bom(path, signature))


def write_csv_table(
    path: Path, table: Mapping[str, NDArray[Any]], signature: bytes, number_formats: Mapping[str, str] | None = None
) -> int:
    """Write the columns of `table` to `path`, and return the row count. NaN and None are empty cells.

    Only a file that begins with `signature` is overwritten. `number_formats` holds format specifications by column.
    """
    row_count = len(next(iter(table.values())))
    text_columns = [set(values.tolist()) for values in table.values() if values.dtype.kind != "f"]
    is_ascii = all(str(text).isascii() for texts in (table, *text_columns) for text in texts)
    with (
        write_atomically(path, replaces=_add_existing_bom(path, signature)) as temp_path,
        # Spreadsheets need a byte order mark to detect UTF-8, but some scripts fail on one.
        temp_path.open("w", encoding="utf-8" if is_ascii else "utf-8-sig", newline="") as file,
        track_progress(f"Writing {path.name}", row_count) as advance,
    ):
        writer = csv.writer(file)
        writer.writerow(map(format_csv_text, table))
        for start in range(0, row_count, BLOCK_ROW_COUNT):
            columns = [
                _format_cells(values[start : start + BLOCK_ROW_COUNT], (number_formats or {}).get(name))
                for name, values in table.items()
            ]
            writer.writerows(zip(*columns, strict=True))
            advance(len(columns[0]))
    return row_count


def _add_existing_bom(path: Path, signature: bytes) -> bytes:
    return (codecs.BOM_UTF8 if has_signature(path, codecs.BOM_UTF8) else b"") + signature


def _format_cells(values: NDArray[Any], number_format: str | None) -> list[Any]:
    items = values.tolist()
    if values.dtype.kind == "f":
        specification = number_format or DEFAULT_NUMBER_FORMAT
        return [format(item, specification) if item == item else "" for item in items]
    texts = {item: format_csv_text(item) for item in set(items) if isinstance(item, str)}
    return [int(item) if isinstance(item, bool) else texts.get(item, item) for item in items]
