"""Escapes user-supplied text for terminals and CSV files."""


def escape_control_characters(text: str) -> str:
    """Return `text` with non-printable characters escaped, so that it holds no line break or terminal sequence."""
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def escape_lines(text: str) -> str:
    """Return `text` with its line feeds kept, and every other non-printable character escaped."""
    return "\n".join(map(escape_control_characters, text.split("\n")))


def format_csv_text(text: str) -> str:
    """Return `text` escaped for a CSV cell, so that a spreadsheet does not evaluate it as a formula."""
    text = escape_control_characters(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def format_csv_number(value: float | None, decimals: int = 3) -> str:
    """Return `value` with `decimals` decimal places, or an empty string if it is None or NaN."""
    return "" if value is None or value != value else f"{value:.{decimals}f}"
