"""`hit2flux inspect`: summarise any supported file. Runs and models need only the base install."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

from edge.errors import UserError
from edge.model.file import load_model
from edge.model.summary import describe_model
from edge.runs import Run, is_run_file
from host.importing.channels import check_channel
from host.importing.options import ImportOptions
from host.inspection.runs import AE_KEYS, describe_run
from host.readers.registry import DIRECTORY, MODEL, RUN, detect_format, get_suffixes
from host.tables import format_table

logger = logging.getLogger(__name__)

MAX_LISTED_SUBDIRECTORIES = 5

_RUN_LISTING_KEYS = (
    "origin",
    "start",
    "hits",
    "labelled_hits",
    "reference_range_w_cm2",
    "departure_s",
    "alignment",
    "alarms",
)
_OPTIONAL_KEYS = ("departure_s", "alignment", "peak_wall_s", "temperature_time_range_s")  # None is absent, not unknown


def summarise_path(path: Path, options: ImportOptions) -> dict[str, Any]:
    """Return the summary of the file or directory `path` as JSON-compatible values. None is unknown."""
    file_format = detect_format(path)
    if file_format is MODEL:
        return describe_model(load_model(path))
    if file_format is RUN:
        with Run(path) as run:
            check_channel(run, options.channel)
            return describe_run(run)
    if file_format is DIRECTORY:
        if listing := list_directory(path, options):
            return listing
        if names := [entry.name for entry in _list_subdirectories(path)]:
            remainder = ", ..." if len(names) > MAX_LISTED_SUBDIRECTORIES else "."
            logger.info(f"Subdirectories are not read: {', '.join(names[:MAX_LISTED_SUBDIRECTORIES])}{remainder}")
    from host.inspection.lab_files import describe_lab_file

    return describe_lab_file(path, file_format, options)


def list_directory(directory: Path, options: ImportOptions) -> dict[str, Any] | None:
    """List the runs in `directory`, or else its other entries. None if it has AE files, which form one source."""
    formats, suffixes = {}, get_suffixes()
    for file_path in sorted(directory.iterdir()):
        with suppress(UserError):
            if file_path.suffix.lower() in suffixes or (not file_path.name.startswith(".") and is_run_file(file_path)):
                formats[file_path] = detect_format(file_path)
        if file_path in formats and formats[file_path].open_recording_set:
            return None
    if runs := {
        file_path.name: summarise_path(file_path, options)
        for file_path, file_format in formats.items()
        if file_format is RUN
    }:
        return {
            "kind": "folder of runs",
            "hits": sum(summary["hits"] for summary in runs.values()),
            "runs": [
                {"run": name, **{key: summary[key] for key in _RUN_LISTING_KEYS}} for name, summary in runs.items()
            ],
        }
    formats |= dict.fromkeys(_list_subdirectories(directory), DIRECTORY)
    files = [{"file": file_path.name, "kind": file_format.name} for file_path, file_format in formats.items()]
    return {"kind": "folder", "files": files} if files else None


def _list_subdirectories(directory: Path) -> list[Path]:
    """Return the subdirectories of `directory`, except hidden ones and Data, which holds a data set's waveforms."""
    paths = sorted(directory.iterdir())
    return [path for path in paths if not path.name.startswith(".") and path.name != "Data" and path.is_dir()]


def format_summary(summary: dict[str, Any]) -> str:
    """Return `summary` as a table of its JSON keys and values, followed by a table for each list of records."""
    record_lists = {
        key: value
        for key, value in summary.items()
        if value and isinstance(value, list | tuple) and isinstance(value[0], dict)
    }
    rows = []
    for key, value in summary.items():
        if key == "has_ae_input" or (key in AE_KEYS and summary.get("has_ae_input") is False):
            rows += [(key, "no")] if key == "has_ae_input" and not value else []
        elif value is None and key in _OPTIONAL_KEYS:
            continue
        elif value is None and len({record.get(key) for record in record_lists.get("recordings", ())}) > 1:
            rows.append((key, "several"))
        elif key not in record_lists and value not in ([], (), {}):
            rows.append((key, _format_field(key, value)))
    tables = [format_table(rows)]
    for key, records in record_lists.items():
        # Values that all recordings share are already in the first table.
        names = [name for name in records[0] if key != "recordings" or len({record[name] for record in records}) > 1]
        if names:
            cells = [[_format_cell(name, record.get(name)) for name in names] for record in records]
            tables.append(format_table([names, *cells]))
    return "\n\n".join(tables)


def _format_cell(key: str, value: Any) -> str:
    if value == [] or (value is None and key in _OPTIONAL_KEYS):
        return "-"
    return _format_field(key, value)


def _format_field(key: str, value: Any) -> str:
    if key == "reference_range_w_cm2" and value:
        return "{:z.1f} to {:z.1f}".format(*value)
    return _format_value(value, " to " if "range" in key else ", ")


def _format_value(value: object, separator: str = ", ") -> str:
    if isinstance(value, dict):
        return ", ".join(f"{_format_value(key)}: {_format_value(item)}" for key, item in value.items())
    if isinstance(value, list | tuple):
        return separator.join(map(_format_value, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 1e5 else f"{value:z.7g}"
    return "unknown" if value is None else str(value)
