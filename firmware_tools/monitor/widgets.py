"""The dashboard's rich primitives. Text from the Pi or the user is wrapped in `Text`, so markup is not interpreted."""

from rich.console import RenderableType
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from edge.system.text import escape_control_characters


def make_text(text: str, style: str = "") -> Text:
    """Return `text` in `style` as one line, with control characters escaped and overflow truncated."""
    return Text(escape_control_characters(text), style, no_wrap=True, overflow="ellipsis")


def join_texts(*parts: Text | str) -> Text:
    """Return `parts` concatenated into one line, with overflow truncated."""
    return Text.assemble(*parts, no_wrap=True, overflow="ellipsis")


def make_panel(title: Text | str, content: RenderableType) -> Panel:
    """Return `content` in a border with a left-aligned `title`."""
    title_text = Text(title, "default") if isinstance(title, str) else title
    return Panel(content, title=join_texts(title_text), title_align="left", border_style="bright_black")


def make_field_table(values_by_label: dict[str, Text]) -> Table:
    """Return a two-column table with one row per item of `values_by_label`."""
    table = Table.grid(padding=(0, 1), expand=True)
    table.add_column(style="dim", no_wrap=True, min_width=max(map(len, values_by_label)))
    table.add_column(ratio=1)
    for label, value in values_by_label.items():
        table.add_row(label, value)
    return table
