"""Atomic file writes, and checks against overwriting. Provisioning needs this module to use no third-party library."""

import glob
import os
import re
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from edge.errors import UserError

if sys.platform != "win32":
    import fcntl

_TEMP_NAME = re.compile(r"\.(.+)\.[0-9a-f]{8}\.partial", re.DOTALL)
_LOCK_SUFFIX = ".writer-lock"


def has_signature(path: Path, signature: bytes) -> bool:
    """Return whether `path` is a file that begins with the bytes `signature`."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(signature)) == signature


def check_output_path(path: Path, replaces: bytes | None = None) -> None:
    """Raise `UserError` if `path` exists, unless it is an earlier output that begins with the bytes `replaces`."""
    if path.exists() and not (replaces and has_signature(path, replaces)):
        raise UserError(f"{path} already exists and will not be overwritten. Choose another name, or move it.")


@contextmanager
def write_atomically(
    path: Path, replaces: bytes | None = None, *, overwrite: bool = False, fsync: bool = True
) -> Iterator[Path]:
    """Yield a temporary path that is renamed to `path` if the block succeeds, and deleted otherwise.

    An existing `path` is an error, unless it begins with the bytes `replaces`, or `overwrite` is set. Without `fsync`
    the content may not survive a power loss.
    """
    if not overwrite:
        check_output_path(path, replaces)
    with reserve_temp_path(path) as temp_path:
        try:
            temp_path.touch()
        except OSError as error:
            raise _make_write_error(path, error) from error
        yield temp_path
        if fsync:
            with temp_path.open("r+b") as file:
                os.fsync(file.fileno())
        if not overwrite:
            check_output_path(path, replaces)
        temp_path.replace(path)


@contextmanager
def reserve_temp_path(path: Path) -> Iterator[Path]:
    """Yield an unused path beside `path` for a file or directory, and delete whatever is there when the block ends.

    A lock marks it as in use, so that the next writer in the directory can delete it if this process is killed. The
    lock has a file of its own, since on NFS and macOS it would conflict with SQLite's locks on the temporary file.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    delete_abandoned_files(path.parent, path.name)
    temp_path = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    lock_path = temp_path.with_suffix(_LOCK_SUFFIX)
    try:
        lock_file = lock_path.open("xb")
    except OSError as error:
        raise _make_write_error(path, error) from error
    try:
        with lock_file:
            if sys.platform != "win32":
                with suppress(OSError):  # on a file system without locks, `_delete_lock_file` fails too
                    fcntl.flock(lock_file, fcntl.LOCK_EX)
            try:
                yield temp_path
            finally:
                _delete_path(temp_path)
    finally:
        lock_path.unlink(missing_ok=True)


def delete_abandoned_files(directory: Path, output_name: str = "") -> None:
    """Delete the temporary files in `directory` whose writers were killed. Those of live writers are kept.

    A file that has no lock file may belong to another program, so it is deleted only if it is for `output_name`.
    """
    for temp_path in directory.glob(".*.partial"):
        match, lock_path = _TEMP_NAME.fullmatch(temp_path.name), temp_path.with_suffix(_LOCK_SUFFIX)
        with suppress(OSError):  # the writer is alive, or the file belongs to another user
            if match and lock_path.exists():
                _delete_lock_file(lock_path)
                _delete_path(temp_path)
            elif match and match[1] == output_name:
                _delete_path(temp_path)


def delete_temp_files(path: Path) -> None:
    """Delete the temporary files that killed writers of `path` left. No process may be writing `path`."""
    for suffix in (".partial", _LOCK_SUFFIX):
        for temp_path in path.parent.glob(f".{glob.escape(path.name)}.*{suffix}"):
            temp_path.unlink(missing_ok=True)


def _delete_lock_file(lock_path: Path) -> None:
    """Delete `lock_path`, or raise OSError if its writer still holds it. Windows refuses to delete an open file."""
    if sys.platform != "win32":
        with lock_path.open("rb") as lock_file:
            fcntl.flock(lock_file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    lock_path.unlink()


def _delete_path(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _make_write_error(path: Path, error: OSError) -> UserError:
    return UserError(f"Cannot write {path}: {error.strerror}. Choose another directory.")
