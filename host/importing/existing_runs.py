"""Recognise the runs in a batch import's output directory that already hold a test."""

from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from edge.errors import UserError
from edge.rig import Rig
from edge.runs import Run, find_runs
from host.importing.archive import AeRecord, Archive
from host.importing.channels import get_channel
from host.importing.hits import RunIdDigest, read_batches
from host.readers.recording import get_single_recording

SIGNATURE_NOTE = "source_signature"


class _RunEntry(NamedTuple):
    path: Path
    id: str
    start: datetime | None
    channel: int
    signature: str | None
    has_other_geometry: bool


class ExistingRuns:
    """The readable runs in `directory`. `rig` is the one that the current import labels with."""

    def __init__(self, directory: Path, rig: Rig | None) -> None:
        self._entries: list[_RunEntry] = []
        with suppress(UserError):  # the directory holds no runs
            for path in find_runs([directory]):
                with suppress(UserError), Run(path) as run:
                    info = run.info
                    has_other_geometry = bool(rig and info.rig and not _has_geometry(info.rig, rig))
                    signature = info.notes.get(SIGNATURE_NOTE)
                    self._entries.append(
                        _RunEntry(path, info.id, info.start, get_channel(run), signature, has_other_geometry)
                    )

    def find_run(self, archive: Archive, record: AeRecord, run_path: Path, channel: int | None) -> Path | None:
        """Return the run that holds `record`, under any name, or None if `record` can be imported to `run_path`.

        Raise UserError if something else is at `run_path`, or if an earlier batch used another rig geometry.
        """
        entries = [entry for entry in self._entries if channel in (None, entry.channel)]
        if matches := [entry for entry in entries if entry.signature == record.signature]:
            if current_entry := next((entry for entry in matches if not entry.has_other_geometry), None):
                return current_entry.path
            raise UserError(
                f"{matches[0].path} was labelled with another block geometry or conductivity than --rig gives. "
                "Move it, or give -o a new directory."
            )
        # A run that was imported by itself has no signature, so its id is compared with that of the record's hits.
        for entry in entries:
            if entry.path == run_path or (record.start and entry.start == record.start):
                recordings = archive.open_record(record, entry.channel if channel is None else channel)
                digest = RunIdDigest()
                for batch, _ in read_batches(get_single_recording(recordings, record.paths[0])):
                    digest.add_hits(batch)
                if digest.compute_id() == entry.id:
                    return entry.path
        if run_path.exists():
            raise UserError(
                f"{run_path} exists, and is not a complete run of {record.paths[0]}. "
                "Move it, and import the archive again."
            )
        return None


def _has_geometry(stored_rig: dict[str, Any], rig: Rig) -> bool:
    """Return whether `stored_rig` has the block of `rig`, and only thermocouple positions that `rig` has."""
    block, stored_block = msgspec.to_builtins(rig.block) or {}, stored_rig.get("block") or {}
    stored_positions_mm = {probe["position_mm"] for probe in stored_rig.get("probes", ())}
    return stored_positions_mm <= {probe.position_mm for probe in rig.probes} and all(
        stored_block.get(key) == block.get(key) for key in ("conductivity_w_m_k", "surface_position_mm")
    )
