"""Import every test of an archive into one directory of runs."""

import logging
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path

import numpy as np

from edge.errors import UserError
from edge.rig import load_rig
from edge.runs import SUFFIX, Run
from edge.system.files import delete_abandoned_files
from host.importing.archive import AeRecord, Archive
from host.importing.existing_runs import SIGNATURE_NOTE, ExistingRuns
from host.importing.hits import import_recording
from host.importing.importer import build_read_options
from host.importing.options import ImportOptions
from host.importing.pairing import LogMatcher
from host.readers.recording import get_single_recording
from host.readers.registry import join_format_names

logger = logging.getLogger(__name__)

MAX_LISTED_LOGS = 5

_RESERVED_CHARACTERS = re.compile(r'[\x00-\x1f<>:"/\\|?*]')  # in file names; an export's header can hold any text


class ImportOutcome(StrEnum):
    """What a batch import did with one test."""

    IMPORTED = "imported"
    ALREADY_IMPORTED = "already imported"
    SKIPPED = "skipped"  # a copy of another record, or the same test in another format
    FAILED = "failed"


@dataclass(frozen=True, kw_only=True)
class ImportResult:
    """The result for one test. The fields from `run_path` on describe its run, and are None without one."""

    name: str
    source_path: Path
    outcome: ImportOutcome
    message: str = ""  # why the test failed or was skipped
    log_name: str | None = None
    run_path: Path | None = None
    hit_count: int | None = None
    labelled_count: int | None = None
    flux_range_w_cm2: tuple[float, float] | None = None
    departure_s: float | None = None
    alignment: str | None = None


def import_archive(ae_directory: Path, output_directory: Path, options: ImportOptions) -> list[ImportResult]:
    """Import each test under `ae_directory`, with its log from the directory `options.temperatures`.

    A test that fails does not stop the others, and one whose run is in `output_directory` is not imported again.
    UserError is raised only for a fault that concerns the whole archive.
    """
    log_directory = options.temperatures
    if not (log_directory and log_directory.is_dir() and ae_directory.is_dir()):
        raise UserError(
            f"To import an archive, both {ae_directory} and --temperatures must be directories. "
            "For one test, give --temperatures its log file."
        )
    if output_directory.is_file() or (output_directory.suffix == SUFFIX and not output_directory.exists()):
        raise UserError(f"An archive gives several runs, and {output_directory} names a file. Give -o a directory.")
    if not options.test:
        options.reject(["start", "chf_time"], "belongs to one test, not to an archive", "Add --test NAME.")
    existing_runs = ExistingRuns(output_directory, load_rig(options.rig) if options.rig else None)
    archive = Archive(ae_directory, log_directory, build_read_options(options))
    if not archive.records:
        formats = join_format_names(lambda entry: entry.open_recordings)
        raise UserError(f"{ae_directory} holds no AE records. Give a directory that holds one of: {formats}.")
    originals = _find_originals(archive.records)
    records = [record for record in archive.records if record not in originals]
    names, matcher = _assign_run_names(records, ae_directory), LogMatcher(archive, records, options)
    if options.test:
        records = [record for record in records if names[record].casefold() == options.test.casefold()]
        if not records:
            raise UserError(f'{ae_directory} has no test "{options.test}". Give one of: {", ".join(names.values())}.')
        originals = {}
    delete_abandoned_files(output_directory)
    results = []
    for number, record in enumerate(records, 1):
        result = ImportResult(name=names[record], source_path=record.paths[0], outcome=ImportOutcome.FAILED)
        run_path = output_directory / f"{result.name}{SUFFIX}"
        try:
            if record.error_message:
                raise UserError(record.error_message)
            if existing_path := existing_runs.find_run(archive, record, run_path, options.channel):
                result = _add_run_summary(result, existing_path, ImportOutcome.ALREADY_IMPORTED)
            else:
                logger.info(f"Test {number} of {len(records)}: {record.paths[0]}")
                log_path, relies_on_clocks = matcher.find_log(record)
                result = replace(result, log_name=log_path.name)
                test_options = replace(options, temperatures=log_path)
                if relies_on_clocks and options.clock_offset == "auto":
                    logger.info("--clock-offset auto is not applied: with another offset, another log would match.")
                    test_options = replace(test_options, clock_offset=None)
                recording = get_single_recording(archive.open_record(record, options.channel), record.paths[0])
                import_recording(recording, run_path, test_options, {SIGNATURE_NOTE: record.signature})
                result = _add_run_summary(result, run_path, ImportOutcome.IMPORTED)
        except (UserError, OSError) as error:
            result = replace(result, message=str(error))
        results.append(result)
    if not options.test:
        _report_unused_logs(archive.log_paths, results)
    return results + [
        ImportResult(
            name=copy.name,
            source_path=copy.paths[0],
            outcome=ImportOutcome.SKIPPED,
            message=f"{copy.paths[0]} is the same test as {original.paths[0]}.",
        )
        for copy, original in originals.items()
    ]


def _find_originals(records: list[AeRecord]) -> dict[AeRecord, AeRecord]:
    """Map each record that repeats a test to the record that is imported instead.

    Hit recorders' own files are preferred to their exports, those to streams and data sets, and audio comes last.
    """

    def get_priority(record: AeRecord) -> tuple[bool, ...]:
        file_format = record.file_format
        is_audio = file_format.is_log or ".wav" in file_format.suffixes
        return is_audio, file_format.is_data_set, file_format.is_stream, record.paths[0].is_dir()

    def iter_keys(record: AeRecord) -> Iterator[object]:
        yield record.name.casefold(), record.directory
        if record.start:
            yield record.name.casefold(), record.start

    by_signature: dict[str, AeRecord] = {}
    by_name: dict[object, AeRecord] = {}
    originals = {}
    for record in sorted(records, key=get_priority):
        same_name_records = [by_name[key] for key in iter_keys(record) if key in by_name]
        other_formats = [
            other
            for other in same_name_records
            if other.file_format is not record.file_format
            and (other.start == record.start or not (record.start and record.paths[0].is_dir()))
        ]
        if original := by_signature.get(record.signature) or next(iter(other_formats), None):
            originals[record] = original
        elif record.signature:
            by_signature[record.signature] = record
            by_name.update(dict.fromkeys(iter_keys(record), record))
    return originals


def _assign_run_names(records: list[AeRecord], root: Path) -> dict[AeRecord, str]:
    """Return a distinct file stem for each record: its name, prefixed with its directories if that is repeated."""
    name_counts, names, used_names = Counter(record.name.casefold() for record in records), {}, set()
    for record in records:
        directory = record.paths[0] if record.paths[0].is_dir() else record.directory
        prefix = directory.relative_to(root).parts if name_counts[record.name.casefold()] > 1 else ()
        name = base_name = _RESERVED_CHARACTERS.sub("_", "-".join([*prefix, record.name])).lstrip(".") or "test"
        number = 1
        while name.casefold() in used_names:
            name = f"{base_name}-{(number := number + 1)}"
        used_names.add(name.casefold())
        names[record] = name
    return names


def _add_run_summary(result: ImportResult, run_path: Path, outcome: ImportOutcome) -> ImportResult:
    with Run(run_path) as run:
        info, reference = run.info, run.reference()
    labels = reference[~np.isnan(reference)]
    if not labels.size:
        raise UserError(f"{run_path} holds this test with no labels. Move it, and import the archive again.")
    return replace(
        result,
        outcome=outcome,
        log_name=info.notes.get("log"),
        run_path=run_path,
        hit_count=reference.size,
        labelled_count=labels.size,
        flux_range_w_cm2=(float(labels.min()), float(labels.max())),
        departure_s=info.departure_s,
        alignment=info.notes.get("alignment"),
    )


def _report_unused_logs(log_paths: list[Path], results: list[ImportResult]) -> None:
    used_names = {result.log_name for result in results}
    if unused_paths := [str(path) for path in log_paths if path.name not in used_names]:
        remainder = f" and {len(unused_paths) - MAX_LISTED_LOGS:,} more" if len(unused_paths) > MAX_LISTED_LOGS else ""
        logger.info(f"Paired with no AE record: {', '.join(unused_paths[:MAX_LISTED_LOGS])}{remainder}.")
