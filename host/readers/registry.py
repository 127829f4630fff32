"""The registry of file formats. To add one, write its reader module and add an entry to FORMATS.

Readers are imported on first use, so `--help` and format detection need no library of the host extra.
"""

from __future__ import annotations

import codecs
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from edge.errors import UserError

if TYPE_CHECKING:
    from datetime import datetime

    from host.readers.dates import DateHint
    from host.readers.recording import HitTable, ReadOptions, Recording
    from host.readers.series import Series

HEAD_BYTES = 1 << 14

_HEADER_LINE = re.compile(rb"\n[^\w\n]*+([a-z_][^\n]*)")


@dataclass(frozen=True)
class FileHead:
    """A file's path and its first HEAD_BYTES: the input of format detection."""

    path: Path
    data: bytes

    @property
    def is_text(self) -> bool:
        """Whether the file is neither binary nor a ZIP archive."""
        return self._is_utf16 or (b"\0" not in self.data[:512] and not self.data.startswith(b"PK"))

    @property
    def _is_utf16(self) -> bool:
        return self.data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))

    @cached_property
    def header_lines(self) -> bytes:
        """The lines that are not numeric data, in lower case, each from its first letter and between line feeds."""
        data = self.data
        if self._is_utf16:  # the other encodings agree with ASCII
            data = _import_lazily("host.readers.text:read_text")(self.path, 2 * HEAD_BYTES, HEAD_BYTES).encode()
        text = b"\n" + data.lower().replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        return b"\n".join([b"", *_HEADER_LINE.findall(text), b""])


@dataclass(frozen=True, kw_only=True)
class FileFormat:
    """A format's name, detection and reader functions. A function is None where the format has no such content."""

    name: str  # the `kind` in the output of `inspect`
    suffixes: tuple[str, ...] = ()  # lower case; they select the files to examine in a directory
    matches: Callable[[FileHead], bool]
    open_recordings: Callable[[Path, ReadOptions], list[Recording]] | None = None
    # Opens all of a directory's files of this format as one AE source.
    open_recording_set: Callable[[list[Path], ReadOptions], list[Recording]] | None = None
    # One series for each time axis. Without `open_recordings`, fast series also serve as continuous AE signals.
    open_series: Callable[[Path, DateHint], list[Series]] | None = None
    open_hit_table: Callable[[Path, DateHint], HitTable] | None = None
    read_start: Callable[[Path, DateHint], datetime | None] | None = None  # works for a file without hits
    is_stream: bool = False  # hits are detected on import, with `ReadOptions.sensor`
    is_data_set: bool = False  # derived from original recordings, with one labelled run in each file

    @property
    def is_log(self) -> bool:
        """Whether the format holds only series."""
        return self.open_series is not None and self.open_recordings is None


def _import_lazily(qualified_name: str) -> Callable[..., Any]:
    """Return a function that imports and calls `qualified_name` ("module:function")."""
    return lambda *arguments: resolve_name(qualified_name)(*arguments)


def _match_header(pattern: bytes) -> Callable[[FileHead], bool]:
    return lambda head: head.is_text and re.search(pattern, head.header_lines) is not None


DIRECTORY = FileFormat(name="folder", matches=lambda head: False)
RUN = FileFormat(
    name="run", matches=lambda head: not head.is_text and _import_lazily("edge.runs:is_run_file")(head.path)
)
MODEL = FileFormat(
    name="model",
    suffixes=(".model",),
    matches=lambda head: not head.is_text and _import_lazily("edge.model.file:is_model_file")(head.path),
)

# The first match wins. Where a directory holds one test in several formats, the earliest is used.
FORMATS = (
    FileFormat(
        name="NI .tdms file",
        suffixes=(".tdms",),
        matches=lambda head: head.data.startswith(b"TDSm"),
        open_series=_import_lazily("host.readers.tdms:open_tdms"),
    ),
    FileFormat(
        name="sound file",
        suffixes=(".wav",),
        matches=lambda head: head.data.startswith((b"RIFF", b"RF64", b"fLaC")),
        open_recordings=_import_lazily("host.readers.wav:open_wav"),
    ),
    FileFormat(
        name="AEWin .DTA file",
        suffixes=(".dta",),
        matches=lambda head: head.path.suffix.lower() == ".dta",
        open_recordings=_import_lazily("host.readers.dta:open_dta"),
        open_recording_set=_import_lazily("host.readers.dta:open_dta_set"),
        read_start=_import_lazily("host.readers.dta:read_start"),
    ),
    FileFormat(
        name="AEWin .wfs stream",
        suffixes=(".wfs",),
        matches=lambda head: head.path.suffix.lower() == ".wfs",
        open_recordings=_import_lazily("host.readers.wfs:open_wfs"),
        is_stream=True,
    ),
    FileFormat(
        name="Vallen .tradb file",
        suffixes=(".tradb",),
        matches=lambda head: head.path.suffix.lower() == ".tradb",
        open_recordings=_import_lazily("host.readers.tradb:open_tradb"),
    ),
    FileFormat(
        name="Excel .xlsx workbook",
        suffixes=(".xlsx", ".xlsm"),
        matches=lambda head: head.data.startswith(b"PK") and head.path.suffix.lower() in (".xlsx", ".xlsm"),
        open_series=_import_lazily("host.readers.workbook:open_workbook"),
    ),
    RUN,
    MODEL,
    FileFormat(
        name="LabVIEW .lvm file",
        suffixes=(".lvm",),
        matches=_match_header(rb"labview measurement\W*\n|\nx_value\W|end_of_header\*"),
        open_series=_import_lazily("host.readers.lvm:open_lvm"),
    ),
    FileFormat(
        name="AEWin waveform export",
        suffixes=(".csv", ".txt"),
        matches=_match_header(
            rb"\n(time of test|sample interval \(seconds\)|source file name) *:[^\0]*\n(time|channel|hit) "
        ),
        open_recordings=_import_lazily("host.readers.aewin_export:open_export"),
        open_recording_set=_import_lazily("host.readers.aewin_export:open_export_set"),
    ),
    FileFormat(
        name="AEWin hit table",
        suffixes=(".txt",),
        matches=_match_header(rb"\nid\W+\S*ss[.,]mmm"),
        open_hit_table=_import_lazily("host.readers.hit_table:open_hit_table"),
        read_start=_import_lazily("host.readers.hit_table:read_start"),
    ),
    FileFormat(
        name="SeqReg data set",
        suffixes=(".csv", ".txt"),
        matches=_match_header(
            rb"\n(?=[^\n]*time)(?=[^\n]*((sound|waveform)[ _]*path|(?<![a-z] )\bsound\"? *[,;\t|\n]))"
        ),
        open_recordings=_import_lazily("host.readers.seqreg:open_seqreg"),
        open_recording_set=_import_lazily("host.readers.seqreg:open_seqreg_set"),
        open_series=_import_lazily("host.readers.csv_table:open_csv"),
        is_data_set=True,
    ),
    FileFormat(  # matches any text, so it must be last
        name="CSV log",
        suffixes=(".csv", ".txt"),
        matches=lambda head: head.is_text,
        open_series=_import_lazily("host.readers.csv_table:open_csv"),
    ),
)

_UNSUPPORTED_SUFFIXES = {".pridb": "a Vallen .pridb, which holds no waveforms. Use the same test's .tradb file"}


def detect_format(path: Path) -> FileFormat:
    """Return the format of `path` from its content, or DIRECTORY. Raise UserError if no format matches."""
    if path.is_dir():
        return DIRECTORY
    if not path.is_file():
        raise UserError(f"There is no file or directory {path}. Check the name.")
    if description := _UNSUPPORTED_SUFFIXES.get(path.suffix.lower()):
        raise UserError(f"{path} is {description}.")
    with path.open("rb") as file:
        head = FileHead(path, file.read(HEAD_BYTES))
    if not head.data.strip():
        raise UserError(f"{path} is empty. Copy it again from where it was recorded.")
    for file_format in FORMATS:
        if file_format.matches(head):
            return file_format
    raise UserError(
        f"{path} is not a file that hit2flux reads, or is damaged. Supported formats: {join_format_names()}. "
        "Save an .xls or .ods workbook as .xlsx or CSV."
    )


def join_format_names(predicate: Callable[[FileFormat], object] = lambda _: True) -> str:
    """Return the comma-separated names of the formats that satisfy `predicate`."""
    return ", ".join(file_format.name for file_format in FORMATS if predicate(file_format))


def get_suffixes(predicate: Callable[[FileFormat], object] = lambda _: True) -> set[str]:
    """Return the lower-case suffixes of the formats that satisfy `predicate`."""
    return {suffix for file_format in FORMATS if predicate(file_format) for suffix in file_format.suffixes}


def find_formats_by_suffix(path: Path) -> list[FileFormat]:
    """Return the formats that are registered for the suffix of `path`."""
    return [file_format for file_format in FORMATS if path.suffix.lower() in file_format.suffixes]
