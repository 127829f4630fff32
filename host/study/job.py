"""Implements `compare`. Inputs and outputs are checked before any experiment is trained."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edge.errors import UserError
from edge.runs import Run, find_runs
from edge.runs.identity import compute_test_id
from edge.system.text import escape_control_characters
from host.evaluation.runs import exclude_empty_runs
from host.reports.page import check_page_output
from host.study.cache import ExperimentCache
from host.study.dataset import TrainTestSplit, load_spectra
from host.study.formatting import check_csv_outputs, describe_limits, format_study, write_csv_files
from host.study.hydrophone import align_to_hits, build_hydrophone_split
from host.study.inputs import build_ae_split
from host.study.pairing import pair_runs
from host.study.pca import compute_first_component
from host.study.plan import AE, FULL_LIMITS, HYDROPHONE, REDUCED_LIMITS, Experiment, plan_experiments
from host.study.report import write_report
from host.study.results import StudyResults, score_common_hits
from host.study.workers import run_experiments
from host.training.loading import DEFAULT_MAX_FREQUENCY_HZ
from host.training.preflight import require_tensorflow

MAX_HITS = 500_000
TENSORFLOW_MODELS = {"mlp", "cnn", "lstm", "edge"}


@dataclass(frozen=True, kw_only=True)
class StudyOptions:
    """The arguments and options of `hit2flux compare`, which its `--help` describes."""

    run_paths: Sequence[Path]
    test_paths: Sequence[Path]
    hydrophone_paths: Sequence[Path]
    output_directory: Path
    window: int
    max_frequency_hz: float | None
    seed: int
    model_names: Sequence[str]
    full: bool
    width: float | None
    steps: int | None
    job_count: int | None
    cluster_address: str | None


def compare_models(options: StudyOptions) -> str:
    """Run the study of `options`, write its CSV files and report, and return its results as text."""
    report_path = options.output_directory / "report.html"
    check_page_output(report_path)
    check_csv_outputs(options.output_directory)
    results = run_study(options)
    write_csv_files(options.output_directory, results)
    write_report(report_path, results)
    output_line = escape_control_characters(f"Wrote {report_path}, with results.csv and component.csv beside it.")
    return f"{format_study(results)}\n{output_line}"


def run_study(options: StudyOptions) -> StudyResults:
    """Run or load every experiment that `options` selects, and return their scores on the same test hits."""
    training_paths, test_paths = (
        exclude_empty_runs(find_runs(paths)) for paths in (options.run_paths, options.test_paths)
    )
    _check_runs(training_paths, test_paths)
    experiments = plan_experiments(options.window, bool(options.hydrophone_paths), options.model_names)
    if not options.cluster_address and any(experiment.model in TENSORFLOW_MODELS for experiment in experiments):
        require_tensorflow()
    max_frequency_hz = options.max_frequency_hz or (None if options.full else DEFAULT_MAX_FREQUENCY_HZ)
    ae_split = load_spectra(training_paths, test_paths, max_frequency_hz)
    if not any(np.isfinite(segment.labels[options.window - 1 :]).any() for segment in ae_split.get_test_segments()):
        raise UserError(f"The test runs have no labelled window of {options.window} hits. Lower --window.")
    sensors, paths, hit_times_s = {AE: ae_split}, {AE: training_paths + test_paths}, []
    if options.hydrophone_paths:
        matches, training_count = pair_runs(paths[AE], find_runs(options.hydrophone_paths)), len(training_paths)
        paths[HYDROPHONE] = hydrophone_paths = [match.path for match in matches]
        _check_runs(hydrophone_paths[:training_count], hydrophone_paths[training_count:])
        sensors[HYDROPHONE] = load_spectra(hydrophone_paths[:training_count], hydrophone_paths[training_count:], None)
        hit_times_s = [
            run.time_s + match.clock_offset_s
            for run, match in zip(ae_split.test.run_segments, matches[training_count:], strict=True)
        ]

    splits = _build_splits(experiments, sensors, paths)
    cache = ExperimentCache(
        options.output_directory / "cells",
        (FULL_LIMITS if options.full else REDUCED_LIMITS).apply_overrides(options.width, options.steps),
        options.seed,
    )
    cache.directory.mkdir(parents=True, exist_ok=True)
    experiment_results = run_experiments(
        splits, cache, options.job_count or (1 if options.full else None), options.cluster_address
    )
    for experiment in experiments:
        if experiment.sensor == HYDROPHONE:
            experiment_results[experiment] = experiment_results[experiment]._replace(
                predicted=align_to_hits(experiment_results[experiment].predicted, splits[experiment], hit_times_s)
            )
    rows, is_scored = score_common_hits(
        {experiment: experiment_results[experiment] for experiment in experiments}, ae_split
    )
    return StudyResults(
        rows=rows,
        is_scored=is_scored,
        sensors=sensors,
        components={sensor: compute_first_component(spectra) for sensor, spectra in sensors.items()},
        window=options.window,
        seed=options.seed,
        limit_notes=describe_limits(cache.limits, ae_split, experiments),
    )


def _check_runs(training_paths: list[Path], test_paths: list[Path]) -> None:
    """Reject data leakage and too many hits. Runs are compared by id, so a renamed copy is detected."""
    training_paths_by_id, hit_count = {}, 0
    for index, path in enumerate(training_paths + test_paths):
        with Run(path) as run:
            hit_count += len(run)
            if index < len(training_paths):
                training_paths_by_id[compute_test_id(run)] = path
            elif duplicate_path := training_paths_by_id.get(compute_test_id(run)):
                reason = (
                    "is also a training run"
                    if duplicate_path == path
                    else f"holds the same hits as the training run {duplicate_path}"
                )
                raise UserError(f"The test run {path} {reason} (data leakage). Remove it from RUN... or --test.")
    if hit_count > MAX_HITS:
        raise UserError(f"The runs hold {hit_count:,} hits, and a study's limit is {MAX_HITS:,}. Give fewer runs.")


def _build_splits(
    experiments: list[Experiment], sensors: dict[str, TrainTestSplit], paths: dict[str, list[Path]]
) -> dict[Experiment, TrainTestSplit]:
    """Return the data of each experiment. Experiments with the same sensor and input type share their arrays."""
    builders = {AE: build_ae_split, HYDROPHONE: build_hydrophone_split}
    input_keys = dict.fromkeys((experiment.sensor, experiment.input) for experiment in experiments)
    splits_by_input = {
        (sensor, input_type): builders[sensor](input_type, sensors[sensor], paths[sensor])
        for sensor, input_type in input_keys
    }
    return {experiment: splits_by_input[experiment.sensor, experiment.input] for experiment in experiments}
