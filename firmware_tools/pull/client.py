"""The client of `hit2flux-edge send-runs`. Runs are matched by id, so a locally renamed run is not downloaded again."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from edge.errors import UserError
from edge.runs.transfer import (
    PROTOCOL_HEADER,
    EndOfStream,
    ListingEntry,
    build_delete_request,
    receive_frame,
    send_frame,
)
from edge.system.paths import fsync_path
from firmware_tools.pull.download import PullResult, RunDownload
from firmware_tools.pull.local_runs import find_local_runs


def pull_runs(
    requests: IO[bytes], replies: IO[bytes], output_directory: Path, delete: bool = False
) -> Iterator[PullResult]:
    """Download the runs that `output_directory` lacks, and yield a result for every remote run.

    `requests` and `replies` are the server's standard input and output. An unreadable run does not stop the others.
    With `delete`, each closed run is deleted from the server once every row of its local copy has been verified.
    Raises EOFError if the connection closes; the partial download is kept, and the next call resumes it.
    """
    remote_runs, can_delete = _receive_listing(replies)
    if delete and not can_delete:
        raise UserError(
            "The Pi's release of hit2flux does not support --delete. Upgrade it: `hit2flux provision HOST`."
        )
    output_directory.mkdir(parents=True, exist_ok=True)
    local_runs_by_id = find_local_runs(output_directory)
    for index, remote_run in enumerate(remote_runs):
        local_runs = local_runs_by_id.get(remote_run.id, [])
        if remote_run.error_message:
            result = PullResult(remote_run.name, error_message=remote_run.error_message)
        elif up_to_date_run := next((run for run in local_runs if run.extent == remote_run.extent), None):
            result = PullResult(remote_run.name, up_to_date_run.path)
        else:
            result = RunDownload(requests, replies, index, remote_run, output_directory, local_runs).run()
        if delete and remote_run.closed and result.path:
            error_message = _delete_remote_run(requests, replies, index, result.path)
            result = result._replace(error_message=error_message, is_deleted=error_message is None)
        yield result


def _delete_remote_run(requests: IO[bytes], replies: IO[bytes], index: int, local_path: Path) -> str | None:
    """Ask the server to delete entry `index`, whose copy is `local_path`. Returns the error message, or None."""
    try:
        request = build_delete_request(index, local_path)
    except UserError as error:
        return f"Not deleted: {error}"
    if os.name == "posix":  # the copy and its name must survive a power loss
        fsync_path(local_path)
        fsync_path(local_path.parent)
    send_frame(requests, request)
    reply = receive_frame(replies)
    assert isinstance(reply, EndOfStream)
    return reply.error_message


def _receive_listing(replies: IO[bytes]) -> tuple[list[ListingEntry], bool]:
    """Return the remote runs, and whether the server can delete them."""
    while (line := replies.readline(4096)) != PROTOCOL_HEADER:
        if not line:
            raise EOFError
        if line.startswith(b"hit2flux runs "):
            raise UserError(
                f'Transfer protocol mismatch: the Pi sent "{line.decode(errors="replace").strip()}", '
                f'expected "{PROTOCOL_HEADER.decode().strip()}". Run `hit2flux provision HOST`.'
            )
    remote_runs = []
    while isinstance(frame := receive_frame(replies), ListingEntry):
        remote_runs.append(frame)
    return remote_runs, isinstance(frame, EndOfStream) and frame.can_delete
