"""Plain-text tables for the terminal."""

import io
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from edge.system.text import escape_control_characters

_UNLIMITED_WIDTH = 100_000  # a cell is never wrapped or truncated


def format_table(rows: Iterable[Sequence[str]], text_column_count: int | None = None) -> str:
    """Return `rows` in aligned columns. Columns after the first `text_column_count` (default: all) align right."""
    table = Table.grid(padding=(0, 2))
    for row in rows:
        table.add_row(*(Text(escape_control_characters(cell)) for cell in row))
    if text_column_count is not None:
        for column in table.columns[text_column_count:]:
            column.justify = "right"
    output = io.StringIO()
    Console(file=output, width=_UNLIMITED_WIDTH, color_system=None, force_jupyter=False).print(table)
    return "\n".join(line.rstrip() for line in output.getvalue().splitlines())
