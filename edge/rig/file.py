"""Reads and writes rig files."""

import tomllib
from importlib.resources import files
from pathlib import Path
from typing import TypeVar

import msgspec

from edge.errors import UserError
from edge.rig.settings import FORMAT_VERSION, HeaterBlockSettings, ProbeSettings, Rig
from edge.system.files import write_atomically

MAX_BYTES = 1 << 20

T = TypeVar("T")

# The paper omits the distance from the thermocouples to the surface, so its wall temperature is unknown.
PAPER_RIG = Rig(
    name="paper",
    block=HeaterBlockSettings(conductivity_w_m_k=392.0),
    probes=tuple(ProbeSettings(position_mm=position) for position in (0.0, 2.54, 5.08, 7.62)),
)


def load_rig(source: str | Path) -> Rig:
    """Return the rig in the file `source`, or the published rig if `source` is "paper"."""
    if str(source) == "paper":
        return PAPER_RIG
    return load_settings(Path(source), Rig, "rig file", "`hit2flux init` writes a rig file that explains every key.")


def load_settings(path: Path, settings_type: type[T], file_description: str, hint: str) -> T:
    """Return the TOML file `path` as a `settings_type`. Error messages include `file_description` and `hint`."""
    if not path.is_file():
        raise UserError(f"There is no {file_description} {path}. {hint}")
    if not (size_bytes := path.stat().st_size):
        raise UserError(f"The {file_description} {path} is empty. {hint}")
    if size_bytes > MAX_BYTES:
        raise UserError(
            f"{path} is too large for a {file_description}: {size_bytes:,} bytes (limit {MAX_BYTES:,}). {hint}"
        )
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise UserError(f"{path} is not TOML in UTF-8: {error}. {hint}") from error
    version = table.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise UserError(f"{path} has rig format {version}; this release reads {FORMAT_VERSION}. Upgrade hit2flux.")
    try:
        return msgspec.convert(table, settings_type)
    except msgspec.ValidationError as error:
        raise UserError(f"{path}: {str(error).replace('`$.', '`')}. {hint}") from error


def write_template(path: Path) -> None:
    """Write the commented rig template to `path`, which must not exist."""
    with write_atomically(path) as temp_path:
        temp_path.write_bytes(files(__package__).joinpath("template.toml").read_bytes())
