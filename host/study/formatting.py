"""Formats a study's results for the terminal, the CSV files and the report."""

import csv
from collections.abc import Collection, Iterable
from pathlib import Path

import msgspec

from edge.system.files import check_output_path, write_atomically
from edge.system.text import escape_control_characters
from host.evaluation.formatting import SIMULATED_WARNING, format_optional
from host.evaluation.scores import Scores
from host.study.dataset import TrainTestSplit
from host.study.plan import AE, MODEL_NAMES, SWEEP_WINDOWS, Experiment, TrainingLimits
from host.study.results import ResultRow, StudyResults
from host.tables import format_table

COLUMNS = ("sensor", "input", "model", "N", "R²", "MSE", "size, kB", "µs per hit")
TEXT_COLUMN_COUNT = 3
_RESULTS_HEADER = (
    "sensor",
    "input",
    "model",
    "window",
    *Scores.__struct_fields__,
    "size_bytes",
    "hit_us",
    "training_s",
    "scored_hits",
    "simulated",
)
_COMPONENT_HEADER = ("sensor", "reference_w_cm2", "first_component", "simulated")
_CSV_HEADERS = {"results.csv": _RESULTS_HEADER, "component.csv": _COMPONENT_HEADER}


def format_row(experiment: Experiment, row: ResultRow) -> list[str]:
    """Return one formatted value for each of `COLUMNS`, for `experiment` and its `row`."""
    r2 = format_optional(row.scores.r2, ".3f")
    metrics = f"{row.scores.mse:,.1f}", f"{row.result.size_bytes / 1000:,.1f}", f"{row.result.hit_us:,.0f}"
    return [experiment.sensor, experiment.input, MODEL_NAMES[experiment.model], str(experiment.window), r2, *metrics]


def describe_limits(limits: TrainingLimits, spectra: TrainTestSplit, experiments: Collection[Experiment]) -> list[str]:
    """Return one sentence for each way in which `limits`, `spectra` and `experiments` reduce the full study."""
    notes, models = [], {experiment.model for experiment in experiments}
    features, hit_count = spectra.training.features, sum(map(len, spectra.training.run_segments))
    max_frequency_hz, nyquist_hz = (
        features.magnitude_bins / features.duration_s,
        spectra.training.acquisition.sample_rate_hz / 2,
    )
    if max_frequency_hz < 0.99 * nyquist_hz:
        notes.append(
            f"AE inputs stop at {max_frequency_hz / 1e3:,.4g} kHz of the {nyquist_hz / 1e3:,.4g} kHz recorded: "
            f"spectra have {features.magnitude_bins:,} bins, "
            f"and waveforms are resampled to {2 * features.magnitude_bins:,} samples."
        )
    if models & {"mlp", "cnn", "lstm"}:
        if limits.width < 1:
            notes.append(f"Each layer of the MLP, CNN and LSTM has 1/{1 / limits.width:.4g} of its full width.")
        if limits.step_count:
            notes.append(
                f"The MLP, CNN and LSTM stop after about {limits.step_count:,} steps, rounded to whole epochs."
            )
        if limits.max_network_hits and hit_count > limits.max_network_hits:
            notes.append(
                f"The MLP, CNN and LSTM train on at most {limits.max_network_hits:,} of the {hit_count:,} hits, "
                f"in evenly spaced segments."
            )
    if "forest" in models and limits.max_forest_windows:
        notes.append(
            f"Random forests have {limits.tree_count} trees, "
            f"and train on at most {limits.max_forest_windows:,} evenly spaced windows."
        )
    if "gp" in models:
        notes.append(f"Gaussian processes train on at most {limits.max_gp_windows:,} evenly spaced windows.")
    if "edge" in models and limits.edge_step_count:
        notes.append(f"The edge preset trains for {limits.edge_step_count:,} steps, not for its default.")
    if (max_window := max(experiment.window for experiment in experiments)) < SWEEP_WINDOWS[-1]:
        notes.append(f"The maximum window length is {max_window}, and the paper's is {SWEEP_WINDOWS[-1]}.")
    return notes


def describe_test_data(results: StudyResults) -> str:
    """Return the numbers of scored hits and of runs in `results`, as text."""
    ae_split = results.sensors[AE]
    return (
        f"Every row is scored on the same {results.is_scored.sum():,} of {results.is_scored.size:,} test hits. "
        f"Runs: {len(ae_split.training.runs)} for training, {len(ae_split.test.runs)} for testing. MSE is in (W/cm²)²."
    )


def get_warnings(results: StudyResults) -> list[str]:
    """Return warnings about the validity of the scores in `results`."""
    warnings = [SIMULATED_WARNING] if results.simulated else []
    if len(results.sensors[AE].test.runs) < 3:
        warnings.append("With fewer than 3 test runs, the ranking of the models may not generalise to other runs.")
    return warnings


def format_study(results: StudyResults) -> str:
    """Return `results` as a table with one row per experiment, followed by its notes and warnings."""
    rows = [COLUMNS, *(format_row(*item) for item in results.rows.items())]
    lines = [*format_table(rows, TEXT_COLUMN_COUNT).splitlines(), "", describe_test_data(results)]
    lines += [f"First principal component, {sensor}: {component}." for sensor, component in results.components.items()]
    if results.limit_notes:
        lines += ["", "Reduced or subsampled:", *(f"- {note}" for note in results.limit_notes)]
    return "\n".join(map(escape_control_characters, [*lines, "", *get_warnings(results)]))


def check_csv_outputs(directory: Path) -> None:
    """Raise UserError if a CSV file in `directory` would replace a file that is not from an earlier study."""
    for name, header in _CSV_HEADERS.items():
        check_output_path(directory / name, replaces=",".join(header).encode())


def write_csv_files(directory: Path, results: StudyResults) -> None:
    """Write `results` to results.csv and component.csv in `directory`."""
    scored_count, simulated = int(results.is_scored.sum()), results.simulated
    rows = (
        (
            experiment.sensor,
            experiment.input,
            experiment.model,
            experiment.window,
            *msgspec.structs.astuple(scores),
            *result[1:],
            scored_count,
            simulated,
        )
        for experiment, (result, scores) in results.rows.items()
    )
    points = (
        (sensor, *point, simulated)
        for sensor, component in results.components.items()
        for point in zip(component.flux_w_cm2, component.value, strict=True)
    )
    for (name, header), table in zip(_CSV_HEADERS.items(), (rows, points), strict=True):
        _write_csv(directory / name, header, table)


def _write_csv(path: Path, header: tuple[str, ...], rows: Iterable[tuple[object, ...]]) -> None:
    with (
        write_atomically(path, replaces=",".join(header).encode()) as temp_path,
        temp_path.open("w", newline="") as file,
    ):
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(header)
        writer.writerows([f"{value:.6g}" if isinstance(value, float) else value for value in row] for row in rows)
