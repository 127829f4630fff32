"""The output directory: the runs in it, names for new files, and the record of which snapshots `pull` wrote."""

import os
import re
from itertools import chain, count
from pathlib import Path
from typing import NamedTuple

import msgspec

from edge.errors import UserError
from edge.runs import SUFFIX, Run, is_run_file
from edge.runs.journal import get_journal_path
from edge.runs.transfer import RunExtent, compute_file_sha256, read_extent
from edge.system.files import write_atomically


class LocalRun(NamedTuple):
    """A run file in the output directory."""

    path: Path
    extent: RunExtent


class SnapshotRecord(msgspec.Struct, frozen=True):
    """Identifies a snapshot file as `pull` wrote it. A run id cannot, since a user's corrected copy has the same id."""

    name: str
    inode: int  # survives a rename, but not a copy; 0 on a filesystem that has no inode numbers
    sha256: str

    def matches_file(self, path: Path) -> bool:
        """Return whether `path` is the recorded file, possibly renamed, with unchanged content."""
        is_same_file = path.name == self.name or (self.inode != 0 and path.lstat().st_ino == self.inode)
        return is_same_file and not path.is_symlink() and compute_file_sha256(path) == self.sha256


def write_snapshot_record(record_path: Path, snapshot_path: Path) -> None:
    """Store the name, inode and checksum of `snapshot_path` in `record_path`."""
    record = SnapshotRecord(snapshot_path.name, snapshot_path.stat().st_ino, compute_file_sha256(snapshot_path))
    with write_atomically(record_path, overwrite=True) as temp_path:
        temp_path.write_bytes(msgspec.json.encode(record))


def find_unmodified_snapshot(record_path: Path, local_runs: list[LocalRun]) -> LocalRun | None:
    """Return the member of `local_runs` that `record_path` identifies. None if the record is missing or corrupt."""
    try:
        record = msgspec.json.decode(record_path.read_bytes(), type=SnapshotRecord)
    except (FileNotFoundError, msgspec.DecodeError):
        return None
    return next((run for run in local_runs if run.path.exists() and record.matches_file(run.path)), None)


def find_local_runs(directory: Path) -> dict[str, list[LocalRun]]:
    """Return the readable runs in `directory`, grouped by run id."""
    runs_by_id: dict[str, list[LocalRun]] = {}
    for path in sorted(directory.iterdir()):
        if not path.name.startswith(".") and is_run_file(path):
            try:
                with Run(path) as run:
                    runs_by_id.setdefault(run.info.id, []).append(LocalRun(path, read_extent(run)))
            except UserError:
                continue  # a corrupt file is left unchanged, and the run is downloaded under another name
    return runs_by_id


def sanitize_file_name(name: str) -> str:
    """Return `name` as a run file name that has no directory part, is not hidden, and is valid on Windows."""
    stem = "".join(char if char.isprintable() and char not in '<>:"/\\|?*' else "_" for char in name)
    stem = stem.removesuffix(SUFFIX).lstrip(". -").encode()[:200].decode(errors="ignore") or "run"
    return re.sub(r"(?i)^(con|prn|aux|nul|com\d|lpt\d)(?=\.|$)", r"\1_", stem) + SUFFIX


def find_unused_path(directory: Path, name: str) -> Path:
    """Return a path in `directory` for the remote file `name`, with a numeric suffix if the name is in use."""
    base_path = directory / sanitize_file_name(name)
    candidates = chain([base_path], (base_path.with_stem(f"{base_path.stem}-{number}") for number in count(2)))
    return next(path for path in candidates if not (os.path.lexists(path) or get_journal_path(path).exists()))
