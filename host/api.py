"""The workstation's commands as functions, which are stable across releases. docs/api.md describes them."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import click

from edge.errors import UserError
from edge.model.file import Model, load_model
from edge.rig import load_rig
from edge.runs import find_runs
from host.analysis import results
from host.analysis.results import RunAnalysis
from host.readers.option_types import OPTION_TYPES

__all__ = ["RunAnalysis", "analyze_runs", "evaluate_model", "import_runs", "train_model", "write_analysis"]

PathLike = str | os.PathLike[str]


def import_runs(source: PathLike, output_path: PathLike, **options: Any) -> list[Path]:
    """Do `hit2flux import`, and return the paths of the runs. `options` are its flags, such as `clock_offset`.

    If a test of an archive fails, the others are imported, and then UserError is raised.
    """
    from host.importing.batch import import_archive
    from host.importing.importer import import_source
    from host.importing.options import ImportOptions
    from host.inspection.batch_table import format_failures

    import_options = ImportOptions(
        **{name: _convert_import_option(name, value) for name, value in options.items() if value is not None}
    )
    if not (import_options.temperatures and import_options.temperatures.is_dir()):
        return import_source(Path(source), Path(output_path), import_options)
    import_results = import_archive(Path(source), Path(output_path), import_options)
    if error_message := format_failures(import_results):
        raise UserError(error_message)
    return [result.run_path for result in import_results if result.run_path]


def analyze_runs(
    runs: PathLike | Iterable[PathLike],
    *,
    saturation_temperature_c: float | None = None,
    rig: PathLike | None = None,
    model: Model | PathLike | None = None,
) -> list[RunAnalysis]:
    """Do `hit2flux analyze`, and return the analysis of each of `runs`."""
    return results.analyze_runs(
        _convert_to_paths(runs),
        None if saturation_temperature_c is None else float(saturation_temperature_c),
        None if rig is None else load_rig(Path(rig)),
        None if model is None else _resolve_model(model),
    )


def write_analysis(
    analyses: Sequence[RunAnalysis], *, report_path: PathLike | None = None, output_directory: PathLike | None = None
) -> list[Path]:
    """Write `analyses` as `analyze --report` and `-o` do, and return the paths of the files."""
    from host.analysis.outputs import write_outputs

    if not analyses or not (report_path or output_directory):
        raise UserError("write_analysis needs at least one analysis, and report_path or output_directory.")
    return write_outputs(
        analyses, Path(report_path) if report_path else None, Path(output_directory) if output_directory else None
    )


def train_model(
    runs: PathLike | Iterable[PathLike], output_path: PathLike, *, parent_path: PathLike | None = None, **options: Any
) -> Model:
    """Do `hit2flux train`, and return the model. `parent_path` is `--from`, and `options` are the other flags."""
    from host.training.job import train_to_file
    from host.training.presets import PRESETS

    options = {name: value for name, value in options.items() if value is not None}
    if "preset" in options and options["preset"] not in PRESETS:
        raise UserError(f"preset must be one of {', '.join(PRESETS)}, not {options['preset']!r}.")
    for name in ("window", "steps", "epochs", "width", "max_frequency_hz"):
        if not options.get(name, 1) > 0:
            raise UserError(f"{name} must be positive, not {options[name]}.")
    train_to_file(_convert_to_paths(runs), Path(output_path), Path(parent_path) if parent_path else None, options)
    return load_model(Path(output_path))


def evaluate_model(
    model: Model | PathLike, runs: PathLike | Iterable[PathLike], *, report_path: PathLike | None = None
) -> dict[str, Any]:
    """Do `hit2flux evaluate`, and return what its `--json` prints."""
    from host.evaluation.evaluate import summarise_traces, trace_runs

    loaded_model = _resolve_model(model)
    traces = trace_runs(loaded_model, find_runs(_convert_to_paths(runs)))
    summary = summarise_traces(loaded_model, traces)
    if report_path:
        from host.reports.evaluation import write_report

        model_name = f"model {model.checksum[:12]}" if isinstance(model, Model) else Path(model).name
        write_report(Path(report_path), model_name, loaded_model, traces, summary)
    return summary


def _convert_import_option(name: str, value: Any) -> Any:
    """Return `value` as the command line would parse the option `name`. Raises UserError if it is invalid."""
    if name in OPTION_TYPES:
        try:
            return OPTION_TYPES[name].convert(value, None, None)
        except click.BadParameter as error:
            raise UserError(f"Invalid {name}: {error.message}") from None
    if name == "temperatures":
        return Path(value)
    if name == "exclude_thermocouple":
        return (value,) if isinstance(value, str) else tuple(value)
    return str(value) if name in ("rig", "start") else value


def _convert_to_paths(runs: PathLike | Iterable[PathLike]) -> list[Path]:
    paths = [Path(runs)] if isinstance(runs, str | os.PathLike) else [Path(run) for run in runs]
    if not paths:
        raise UserError("runs is empty. Give a run, a directory of runs, or a list of them.")
    return paths


def _resolve_model(model: Model | PathLike) -> Model:
    return model if isinstance(model, Model) else load_model(Path(model))
