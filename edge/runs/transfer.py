"""Sends runs over a pipe. The server writes no file, so it needs no free disk space and never blocks a recording.

A closed run is sent as bytes. A run that has a write-ahead log (open or interrupted) is sent as rows from one read
transaction. Rows are append-only, so both transfers can resume. The frames' tags and field names are the wire format.
"""

import hashlib
import struct
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import IO, Any

import msgspec

from edge.errors import UserError
from edge.runs.journal import get_journal_path
from edge.runs.reader import Run, is_run_file
from edge.runs.schema import FORMAT_VERSION, SUFFIX

PROTOCOL_HEADER = f"hit2flux runs 1, format {FORMAT_VERSION}\n".encode()
APPEND_ONLY_TABLES = ("hits", "waveforms", "temperatures", "events")
CHUNK_BYTES = 1 << 20
CHUNK_ROWS = 100
MAX_FRAME_BYTES = 64 << 20

_LENGTH_PREFIX = struct.Struct(">I")


class RunExtent(msgspec.Struct, frozen=True):
    """A run's metadata and row counts. Two copies of a run with equal extents have the same content."""

    info: str
    last_rows: dict[str, int]  # the highest rowid of each table


class ListingEntry(msgspec.Struct, frozen=True, tag="Listed"):
    """One entry of the listing. `error_message` is the error message for an unreadable run."""

    name: str
    id: str = ""
    extent: RunExtent | None = None
    size_bytes: int = msgspec.field(default=0, name="size")
    closed: bool = False
    error_message: str | None = msgspec.field(default=None, name="problem")


class RunRequest(msgspec.Struct, frozen=True, tag="Request"):
    """The client's request for one run."""

    index: int  # in the listing: the protocol never transmits a path
    offset: int = 0  # of a closed run
    after: dict[str, int] = {}  # of an open run: the rows that need not be sent


class DeleteRequest(msgspec.Struct, frozen=True, tag="Delete"):
    """The client's request to delete a closed run. The other fields describe the client's copy."""

    index: int
    info: str
    rows_sha256: str
    inode: int
    modified_ns: int


class DataChunk(msgspec.Struct, frozen=True, tag="Chunk"):
    """Part of a run: `data` of a closed run, or `rows` of `table` of an open one."""

    data: bytes = b""
    table: str = ""
    rows: list[list[Any]] = []


class EndOfStream(msgspec.Struct, frozen=True, tag="End"):
    """Terminates the listing or a run. `error_message` is the error message of a failed transfer."""

    sha256: str = ""  # of the whole run, including the part that was not sent
    info: str = ""
    error_message: str | None = msgspec.field(default=None, name="problem")
    can_delete: bool = False  # at the end of the listing: the server accepts `DeleteRequest`. 0.1.0 does not


Frame = ListingEntry | RunRequest | DeleteRequest | DataChunk | EndOfStream


def send_frame(pipe: IO[bytes], frame: Frame) -> None:
    """Write `frame` to `pipe` as length-prefixed MessagePack."""
    body = msgspec.msgpack.encode(frame)
    pipe.write(_LENGTH_PREFIX.pack(len(body)) + body)
    pipe.flush()


def receive_frame(pipe: IO[bytes]) -> Frame:
    """Return the next frame from `pipe`. Raises `EOFError` if the pipe is closed or the frame is malformed."""
    try:
        (length,) = _LENGTH_PREFIX.unpack(pipe.read(_LENGTH_PREFIX.size))
        return msgspec.msgpack.decode(pipe.read(min(length, MAX_FRAME_BYTES)), type=Frame)
    except (struct.error, msgspec.DecodeError) as error:
        raise EOFError from error


def read_extent(run: Run) -> RunExtent:
    """Return the extent of `run`."""
    last_rows = {
        table: next(run.query(f"SELECT coalesce(max(rowid), 0) FROM {table}"))[0] for table in APPEND_ONLY_TABLES
    }
    return RunExtent(next(run.query("SELECT json FROM info"))[0], last_rows)


def compute_rows_sha256(run: Run, last_rows: dict[str, int]) -> str:
    """Return the hexadecimal SHA-256 of the rows of `run`, up to each table's rowid in `last_rows`."""
    digest = hashlib.sha256()
    for table in APPEND_ONLY_TABLES:
        digest.update(table.encode())
        for row in run.query(f"SELECT * FROM {table} WHERE rowid <= ? ORDER BY rowid", (last_rows[table],)):
            digest.update(msgspec.msgpack.encode(row))
    return digest.hexdigest()


def compute_file_sha256(path: Path) -> str:
    """Return the hexadecimal SHA-256 of the file `path`."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def build_delete_request(index: int, path: Path) -> DeleteRequest:
    """Return the request to delete entry `index` of the listing, given its copy at `path`. It reads every row."""
    with Run(path) as run:
        extent, file_stat = read_extent(run), path.stat()
        rows_sha256 = compute_rows_sha256(run, extent.last_rows)
    return DeleteRequest(index, extent.info, rows_sha256, file_stat.st_ino, file_stat.st_mtime_ns)


def serve_runs(runs_directory: Path, requests: IO[bytes], replies: IO[bytes]) -> None:
    """Write a listing of `runs_directory` to `replies`, then send or delete each run requested on `requests`."""
    paths = sorted(
        path for path in runs_directory.iterdir() if not path.name.startswith(".") and _is_run_candidate(path)
    )
    listing = [_build_listing_entry(path) for path in paths]
    replies.write(b"\n" + PROTOCOL_HEADER)  # a login script may have written output first
    for entry in listing:
        send_frame(replies, entry)
    send_frame(replies, EndOfStream(can_delete=True))
    with suppress(EOFError):
        while isinstance(request := receive_frame(requests), RunRequest | DeleteRequest):
            path = paths[request.index]
            if isinstance(request, DeleteRequest):
                frames = _delete_copied_run(path, request)
            elif listing[request.index].closed:
                frames = _iter_byte_frames(path, request.offset)
            else:
                frames = _iter_row_frames(path, request.after)
            for reply in _convert_errors_to_frames(frames):
                send_frame(replies, reply)


def _delete_copied_run(path: Path, request: DeleteRequest) -> Iterator[Frame]:
    """Delete the run at `path` if it is closed and `request` describes a separate, identical copy."""
    original = build_delete_request(request.index, path)
    if (original.info, original.rows_sha256) != (request.info, request.rows_sha256):
        raise UserError("Not deleted: the local copy has different rows. Move that copy away, and pull again.")
    if (original.inode, original.modified_ns) == (request.inode, request.modified_ns):
        raise UserError("Not deleted: the local copy is the same file. Pull into another directory.")
    if get_journal_path(path).exists():
        raise UserError("Not deleted: the run is open.")
    path.unlink()
    yield EndOfStream()


def _is_run_candidate(path: Path) -> bool:
    """Match by suffix as well as by header, so that a run with a corrupt header is reported."""
    return path.is_file() and (path.suffix == SUFFIX or is_run_file(path))


def _build_listing_entry(path: Path) -> ListingEntry:
    name = path.name.encode(errors="replace").decode()
    wal_path = get_journal_path(path)
    try:
        with Run(path) as run:
            size_bytes = path.stat().st_size + (wal_path.stat().st_size if wal_path.exists() else 0)
            return ListingEntry(name, run.info.id, read_extent(run), size_bytes, closed=not wal_path.exists())
    except (UserError, OSError) as error:
        return ListingEntry(name, error_message=str(error))


def _convert_errors_to_frames(frames: Iterator[Frame]) -> Iterator[Frame]:
    try:
        yield from frames
    except (UserError, OSError) as error:
        yield EndOfStream(error_message=str(error))


def _iter_byte_frames(path: Path, offset: int) -> Iterator[Frame]:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(CHUNK_BYTES):
            digest.update(chunk)
            if file.tell() > offset:
                yield DataChunk(data=chunk[offset - file.tell() :])
    yield EndOfStream(digest.hexdigest())


def _iter_row_frames(path: Path, after: dict[str, int]) -> Iterator[Frame]:
    with Run(path) as run:
        extent = read_extent(run)
        for table in APPEND_ONLY_TABLES:
            rows = run.query(f"SELECT * FROM {table} WHERE rowid > ? ORDER BY rowid", (after.get(table, 0),))
            while batch := list(map(list, islice(rows, CHUNK_ROWS))):
                yield DataChunk(table=table, rows=batch)
        yield EndOfStream(compute_rows_sha256(run, extent.last_rows), extent.info)
