"""Label a run again, with a corrected rig, clock or gain, or with another log."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec

from edge.errors import UserError
from edge.rig import ProbeSettings, Rig
from edge.runs import Run, RunInfo, RunWriter
from edge.system.files import write_atomically
from host.importing.clocks import align_log
from host.importing.hits import apply_gain
from host.importing.labels import (
    build_label_options,
    label_hits,
    parse_start_option,
    read_labels,
    store_departure,
    store_labels,
)
from host.importing.options import ImportOptions
from host.labelling.activity import read_activity
from host.labelling.log import Log
from host.labelling.reference import label_log
from host.readers.series import Column


def relabel_run(run: Run, output_path: Path, options: ImportOptions) -> None:
    """Write a relabelled copy of `run` to `output_path`, with the same id, origin, waveforms and events.

    Predictions are kept too.
    """
    info = run.info
    if options.sample_rate or options.clip_samples or options.test:
        raise UserError(
            f"{run.path} is already a run. To change --clip-samples, --sample-rate or --test, import its source again."
        )
    changes = (options.temperatures, options.rig, options.start, options.gain_db, options.chf_time)
    if all(change is None for change in changes):
        raise UserError(f"{run.path} is already a run. To label it again, give --rig, --temperatures or --chf-time.")
    if not info.has_ae_input and (options.gain_db is not None or options.clock_offset is not None):
        raise UserError(f"{run.path} has no AE input, so --gain-db and --clock-offset do not apply to it.")
    start = parse_start_option(options) or info.start
    if options.start and not options.temperatures and info.start:
        raise UserError("A new --start shifts the labels, so give the log again with --temperatures.")
    labels = read_labels(options.temperatures, options, start) if options.temperatures else None
    with _copy_run(run, output_path, keep_labels=not (labels or options.rig)) as writer:
        writer.update_info(start=start, acquisition=apply_gain(info.acquisition, options.gain_db))
        if labels:
            label_hits(writer, read_activity(run), labels, options)
        elif options.rig:
            _label_from_stored_temperatures(run, writer, options)
        elif options.chf_time is not None:
            store_departure(writer, options, hit_s=[*run.columns("time_s")[0], *run.temperatures().time_s])


def _label_from_stored_temperatures(run: Run, writer: RunWriter, options: ImportOptions) -> None:
    info, (time_s, celsius, *_) = run.info, run.temperatures()
    if time_s.size < 2 or not info.temperature_columns:
        raise UserError(f"{run.path} holds no temperatures. Give a log with --temperatures.")
    if options.temperature_unit or options.flux_column:
        raise UserError(f"{run.path} holds °C. To read its log differently, give the log again with --temperatures.")
    names = info.temperature_columns
    columns = tuple(
        Column(name if names.count(name) == 1 else f"{name} #{number}", "°C") for number, name in enumerate(names, 1)
    )
    log = Log(run.path, columns, info.start, time_s, celsius)
    offsets_c, label_options = run.get_offsets_c(), build_label_options(options)
    labels = label_log(log, label_options, _get_stored_probe_columns(info, label_options.rig), offsets_c)
    shift_s = 0.0
    if options.clock_offset is not None:  # it replaces the one that the run was imported with
        shift_s = align_log(writer, read_activity(run), labels, info.notes.get("clock_offset_s", 0.0), options)
    notes = dict(writer.info.notes)
    if offsets_c:
        notes["offsets_c"] = [offsets_c.get(name, 0.0) for name in labels.probes]
    frames = [row[0] for row in run.query("SELECT frames FROM temperatures ORDER BY rowid")]
    store_labels(writer, labels, shift_s, frames)
    writer.update_info(notes=notes, label_gap_s=info.label_gap_s)
    store_departure(writer, options, labels, shift_s, run.columns("time_s")[0])


def _get_stored_probe_columns(info: RunInfo, rig: Rig | None) -> Sequence[str]:
    """Return the run's probe columns in the order of `rig`: by wiring where both rigs give it, else as stored.

    Return none if a name belongs to several columns, since it does not identify the probe.
    """
    if any(info.temperature_columns.count(name) > 1 for name in info.probe_columns):
        return ()
    stored_probes = msgspec.convert((info.rig or {}).get("probes", ()), tuple[ProbeSettings, ...])
    by_wiring = {
        probe.wiring: name for probe, name in zip(stored_probes, info.probe_columns, strict=False) if probe.wiring
    }
    if rig and all(probe.wiring in by_wiring for probe in rig.probes):
        return [by_wiring[probe.wiring or ""] for probe in rig.probes]
    return info.probe_columns


@contextmanager
def _copy_run(run: Run, output_path: Path, keep_labels: bool) -> Iterator[RunWriter]:
    with write_atomically(output_path) as temp_path:
        try:
            with closing(sqlite3.connect(temp_path)) as connection:
                connection.executescript("PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF")
                run.copy_into(connection)
                connection.execute("PRAGMA journal_mode=OFF")
                if not keep_labels:
                    connection.executescript("DELETE FROM temperatures; UPDATE hits SET label_w_cm2 = NULL")
            with closing(RunWriter(temp_path, journal=False)) as writer:
                yield writer
        except sqlite3.DatabaseError as error:
            raise UserError(
                f"Cannot copy {run.path} to {output_path}: {error}. Check the disk's free space."
            ) from error
