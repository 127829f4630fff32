"""A run's write-ahead log (its `-wal` journal). SQLite applies any file of that name, and does not miss an absent one.

The offsets are those of the SQLite file format. Closing any descriptor of a database releases this process's POSIX
locks on it, so these functions must not be called on a run that this process is writing.
"""

import re
import sqlite3
import struct
from contextlib import closing, suppress
from enum import Enum, auto
from pathlib import Path
from typing import BinaryIO

_WAL_HEADER = struct.Struct(">8xI4x8s8x")  # page size, salts
_FRAME_HEADER = struct.Struct(">I4x8s8x")  # page number, salts
_DATABASE_HEADER = struct.Struct(">16xHB")  # page size, write version
_WAL_WRITE_VERSION = 2
_INFO_PAGE_NUMBER = 2  # the info table is created first
_RUN_ID_PATTERN = re.compile(rb'"id": ?"([^"]+)"')


class JournalState(Enum):
    """How a run file relates to the journal beside it."""

    NOT_NEEDED = auto()  # the run is closed, and has no journal with data
    OBSOLETE = auto()  # the run is closed, and the journal is an earlier one of its own
    MATCHING = auto()
    UNIDENTIFIED = auto()  # the run is not closed, and the journal holds no run id
    FOREIGN = auto()  # the journal is another run's
    EMPTY = auto()  # the run is not closed, and the journal has no data
    MISSING = auto()  # the run is not closed, and there is no journal


def get_journal_path(run_path: Path, suffix: str = "-wal") -> Path:
    """Return the path of the journal of `run_path`, or with the `suffix` "-shm" that of the journal's index."""
    resolved_path = run_path.resolve()
    return resolved_path.with_name(resolved_path.name + suffix)


def read_run_ids(run_file: BinaryIO) -> set[bytes]:
    """Return the run ids in the info page of the open `run_file`, ignoring any journal."""
    page_bytes, _ = _read_database_header(run_file)
    run_file.seek((_INFO_PAGE_NUMBER - 1) * page_bytes)
    return set(_RUN_ID_PATTERN.findall(run_file.read(page_bytes)))


def read_journal_state(run_path: Path) -> JournalState:
    """Return the state of the journal of `run_path`. Another process may be recording the run."""
    journal_bytes, journal_ids = None, set()
    with suppress(FileNotFoundError), get_journal_path(run_path).open("rb") as journal_file:
        journal_ids = _read_journal_run_ids(journal_file)
        journal_bytes = journal_file.seek(0, 2)
    with run_path.open("rb") as run_file:
        is_closed, run_ids = _read_database_header(run_file)[1] != _WAL_WRITE_VERSION, read_run_ids(run_file)
    if journal_ids and run_ids:
        if journal_ids.isdisjoint(run_ids):
            return JournalState.FOREIGN
        return JournalState.OBSOLETE if is_closed else JournalState.MATCHING
    if is_closed:
        return JournalState.FOREIGN if journal_bytes else JournalState.NOT_NEEDED
    if journal_bytes is None:
        return JournalState.MISSING
    return JournalState.UNIDENTIFIED if journal_bytes else JournalState.EMPTY


def delete_journal(run_path: Path) -> None:
    """Delete the journal of `run_path` and its index."""
    for suffix in ("-wal", "-shm"):
        get_journal_path(run_path, suffix).unlink(missing_ok=True)


def checkpoint_journal(run_path: Path) -> bool:
    """Move the journal's rows into the run at `run_path`, and delete the journal.

    Returns False, and changes nothing, if another process has the run open.
    """
    if read_journal_state(run_path) in (JournalState.NOT_NEEDED, JournalState.OBSOLETE):
        delete_journal(run_path)
        return True
    with closing(sqlite3.connect(run_path, timeout=0)) as db:
        return leave_wal_mode(db)


def leave_wal_mode(db: sqlite3.Connection) -> bool:
    """Checkpoint and delete the journal of `db`. Returns False if another connection requires it to remain."""
    try:
        db.execute("PRAGMA journal_mode=OFF")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise
        return False
    return True


def _read_database_header(run_file: BinaryIO) -> tuple[int, int]:
    run_file.seek(0)
    header = run_file.read(_DATABASE_HEADER.size).ljust(_DATABASE_HEADER.size, b"\0")
    page_bytes, write_version = _DATABASE_HEADER.unpack(header)
    return 65_536 if page_bytes == 1 else page_bytes, write_version


def _read_journal_run_ids(journal_file: BinaryIO) -> set[bytes]:
    """Return the run ids in the journal's first copy of the info page. A frame with other salts ends the journal."""
    with suppress(struct.error):  # the end of the file
        page_bytes, journal_salts = _WAL_HEADER.unpack(journal_file.read(_WAL_HEADER.size))
        while True:
            page_number, frame_salts = _FRAME_HEADER.unpack(journal_file.read(_FRAME_HEADER.size))
            if frame_salts != journal_salts:
                break
            if page_number == _INFO_PAGE_NUMBER:
                return set(_RUN_ID_PATTERN.findall(journal_file.read(min(page_bytes, 65_536))))
            journal_file.seek(page_bytes, 1)
    return set()
