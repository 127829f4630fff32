"""Writes a self-contained HTML page, with no scripts and no external resources."""

import base64
import io
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from edge import __version__
from edge.system.files import check_output_path, write_atomically
from edge.system.text import escape_control_characters

SIGNATURE = b"<!doctype html><!-- Hit2Flux report -->"


def check_page_output(path: Path) -> None:
    """Raise UserError unless `path` is unused or is an earlier report."""
    check_output_path(path, replaces=SIGNATURE)


def escape_plot_text(text: str) -> str:
    """Return `text` escaped for matplotlib, which parses a pair of dollar signs as a formula."""
    return escape_control_characters(text).replace("$", r"\$")


def encode_figure_uri(figure: Figure) -> str:
    """Return `figure` as a PNG data URI."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=130)
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def write_page(path: Path, template_path: Path, **values: Any) -> None:
    """Render `template_path` with `values`, all escaped, and write the result to `path`.

    The template extends "page.html.j2" with the blocks `title` and `body`.
    """
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([template_path.parent, Path(__file__).parent]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    html = environment.get_template(template_path.name).render(version=__version__, **values)
    with write_atomically(path, replaces=SIGNATURE) as temp_path:
        temp_path.write_bytes(SIGNATURE + html.encode(errors="backslashreplace"))
