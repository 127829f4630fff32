"""Accuracy on the measured spectra of two real boiling runs: train on one, score the other, in both directions.

The constants under "Protocol", and those in boilinglab.py, are fixed so that figures stay comparable between
releases. docs/figures.md states the protocol. Models of the `paper` preset are slow to train, so they are cached in
.cache/measured: delete it after changing that preset. The default model is always trained afresh.
"""

import argparse
import csv
import hashlib
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks import boilinglab
from benchmarks.boilinglab import RUN_416, RUN_417, ImportedRun
from benchmarks.measured_plot import plot_trials
from benchmarks.measured_trial import Trial
from benchmarks.report import print_heading, report_metric, run_benchmark, run_command
from edge.model.arrays import iter_run_features
from edge.model.file import load_model
from edge.runs import Run
from edge.signal.spectrum import FeatureDefinition

CACHE_DIRECTORY = Path(__file__).resolve().parents[1] / ".cache" / "measured"

# Protocol
DIRECTIONS = ((RUN_416, RUN_417), (RUN_417, RUN_416))  # (training run, test run)
CRISIS_MARGIN_S = 1.0  # both runs span from the onset of boiling to this long before the crisis
SEEDS = (0, 1, 2)  # each seeds both the hits' noise and `train`
PAPER_OPTIONS = ("--preset", "paper", "--width", 0.125)
RIDGE_WINDOW_HITS = 25
# Per training window, on standardized bands. Each band set gets the one penalty with the lowest mean test MSE. That
# favours the baseline; cross-validation within a single heat-up selects a worse penalty.
RIDGE_PENALTIES = np.logspace(-6, 2, 17)
# 40 bands to 100 kHz, as FFT bin indices. They are literals so that a change of the default model cannot move them.
RIDGE_EDGE_BINS = (
    1, 3, 4, 6, 8, 11, 13, 16, 19, 22, 26, 30, 35, 40, 45, 51, 58, 65, 73, 82, 92, 102, 114,
    127, 142, 157, 175, 194, 215, 238, 264, 292, 323, 358, 395, 437, 483, 533, 589, 650, 717,
)  # fmt: skip
RIDGE_FEATURES = FeatureDefinition(
    duration_s=boilinglab.HIT_DURATION_S,
    band_edges_hz=tuple(index / boilinglab.HIT_DURATION_S for index in RIDGE_EDGE_BINS),
    floor_v2_hz=2.77e-17,
    at_sensor=True,
)

# Targets
MAX_DEFAULT_MSE = 65
MIN_OK_FRACTION = 0.4
MIN_VALUE_SHARE = 0.95  # a model cannot lower its MSE by withholding values
RIDGE_MSE_RANGE = (123, 137)  # 130 ± 5 %; outside it, the synthesis or the baseline has changed

DEFAULT, PAPER = "default", "paper at 1/8 width"
FIXED_RIDGE, MODEL_RIDGE = "ridge, 40 bands to 100 kHz", "ridge, the default's bands"


def replay_model(model_path: Path, training_number: int, test_number: int, test: ImportedRun) -> Trial:
    rows = list(csv.DictReader(run_command("edge", "replay", model_path, test.path).stdout.splitlines()))
    flux, low, high = (
        np.array([float(row[column] or "nan") for row in rows]) for column in ("flux_w_cm2", "low_w_cm2", "high_w_cm2")
    )
    is_ok = np.array([row["state"] == "ok" for row in rows])
    return Trial(training_number, test_number, test.time_s, test.flux_w_cm2, flux, low, high, is_ok)


def compute_averaged_bands(path: Path, features: FeatureDefinition) -> NDArray[np.float64]:
    """Return each hit's log-power bands, averaged over the last RIDGE_WINDOW_HITS hits or as many as there are."""
    with Run(path) as opened:
        batch_bands = [batch_features.bands for _, batch_features in iter_run_features(opened, features)]
    bands = np.concatenate(batch_bands, dtype=np.float64)
    return np.array([bands[max(end - RIDGE_WINDOW_HITS, 0) : end].mean(axis=0) for end in range(1, len(bands) + 1)])


def predict_ridge(training: ImportedRun, test: ImportedRun, features: FeatureDefinition) -> NDArray[np.float64]:
    """Fit on the training run's full windows, and return fluxes of shape (RIDGE_PENALTIES, test hits)."""
    full_windows = slice(RIDGE_WINDOW_HITS - 1, None)
    bands, labels = compute_averaged_bands(training.path, features)[full_windows], training.flux_w_cm2[full_windows]
    ridge = make_pipeline(StandardScaler(), Ridge(alpha=RIDGE_PENALTIES * labels.size))
    ridge.fit(bands, np.tile(labels[:, None], RIDGE_PENALTIES.size))
    return ridge.predict(compute_averaged_bands(test.path, features)).T


def train_paper_model(training: ImportedRun, seed: int) -> Path:
    """Return the cached model for these waveforms, labels and options, after training it if there is none."""
    with Run(training.path) as opened:
        digest = hashlib.sha256(b"".join(hit.waveform.tobytes() for hit in opened.hits()))
    digest.update(repr((training.flux_w_cm2.round(3).tolist(), PAPER_OPTIONS)).encode())
    model_path = CACHE_DIRECTORY / f"paper-{training.path.stem}-{digest.hexdigest()[:12]}.model"
    if not model_path.exists():
        CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
        run_command("host", "train", training.path, "-o", model_path, "--seed", seed, *PAPER_OPTIONS)
    return model_path


def run_trials(data_directory: Path, work_directory: Path, presets: list[str]) -> dict[str, list[Trial]]:
    """Return each model's trials, ordered by seed and then by direction."""
    trials, ridge_trials = defaultdict(list), defaultdict(list)
    for seed in SEEDS:
        runs = {
            boiling_run: boilinglab.import_run(
                data_directory,
                boiling_run,
                (boiling_run.onset_s, boiling_run.crisis_s - CRISIS_MARGIN_S),
                seed,
                work_directory / f"{boiling_run.number}-seed-{seed}.run",
            )
            for boiling_run in (RUN_416, RUN_417)
        }
        for training_run, test_run in DIRECTIONS:
            training, test, numbers = runs[training_run], runs[test_run], (training_run.number, test_run.number)
            results = {}
            if "edge" in presets:
                model_path = training.path.with_suffix(".model")
                run_command("host", "train", training.path, "-o", model_path, "--seed", seed)
                results[DEFAULT] = default = replay_model(model_path, *numbers, test)
                model_features = load_model(model_path).manifest.features
                for name, features in ((FIXED_RIDGE, RIDGE_FEATURES), (MODEL_RIDGE, model_features)):
                    predictions = predict_ridge(training, test, features)
                    ridge_trials[name].append([default.substitute_baseline(flux) for flux in predictions])
            if "paper" in presets:
                results[PAPER] = replay_model(train_paper_model(training, seed), *numbers, test)
            for name, trial in results.items():
                trials[name].append(trial)
                report_metric(f"seed {seed}, {trial.direction}: {name}", f"MSE {trial.compute_scores().mse:.1f}")
    for name, rows in ridge_trials.items():  # a row per seed and direction, and a column per penalty
        trials[name] = min(map(list, zip(*rows, strict=True)), key=compute_mean_mse)
    return trials


def compute_mean_mse(trials: list[Trial]) -> float:
    return float(np.mean([trial.compute_scores().mse for trial in trials]))


def report_model(name: str, trials: list[Trial]) -> None:
    print_heading(f"{name}: means over {len(SEEDS)} seeds")
    groups = {trial.direction: [other for other in trials if other.direction == trial.direction] for trial in trials}
    for label, group in (groups | {"both directions": trials}).items():
        r2 = np.mean([trial.compute_scores().r2 for trial in group])
        report_metric(label, f"MSE {compute_mean_mse(group):.1f}, R² {r2:.3f}")
        if name in (DEFAULT, PAPER):
            shares = [trial.compute_shares() for trial in group]
            for description in shares[0]:
                report_metric(f"  {description}", f"{np.nanmean([share[description] for share in shares]):.1%}")


def check_targets(trials: dict[str, list[Trial]]) -> None:
    print_heading("Targets, on the mean of both directions")
    mse, ridge_mse = compute_mean_mse(trials[DEFAULT]), compute_mean_mse(trials[FIXED_RIDGE])
    report_metric("MSE of the default", f"{mse:.1f}", f"at most {MAX_DEFAULT_MSE}", mse <= MAX_DEFAULT_MSE)
    own_ridge_mse = compute_mean_mse(trials[MODEL_RIDGE])
    report_metric(f"MSE of {MODEL_RIDGE}", f"{own_ridge_mse:.1f}", "at least the default's", mse <= own_ridge_mse)
    ok_fraction = np.mean([trial.is_ok.mean() for trial in trials[DEFAULT]])
    target = f"at least {MIN_OK_FRACTION:.0%}"
    report_metric("the default's hits that are ok", f"{ok_fraction:.1%}", target, ok_fraction >= MIN_OK_FRACTION)
    share = min(trial.has_value.mean() for trial in trials[DEFAULT])
    target = f"at least {MIN_VALUE_SHARE:.0%}"
    report_metric("its hits with a value, in the worst trial", f"{share:.1%}", target, share >= MIN_VALUE_SHARE)
    low, high = RIDGE_MSE_RANGE
    report_metric(f"MSE of {FIXED_RIDGE}", f"{ridge_mse:.1f}", f"{low} to {high}", low <= ridge_mse <= high)
    if PAPER in trials:
        ratio = mse / compute_mean_mse(trials[PAPER])
        report_metric("MSE of the default over MSE of paper", f"{ratio:.2f}", "under 1", ratio < 1)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.measured", description=__doc__.splitlines()[0])
    parser.add_argument(
        "--data", type=Path, default=boilinglab.DEFAULT_DATA_DIRECTORY, metavar="DIRECTORY", help="the input files"
    )
    parser.add_argument("--preset", choices=["edge", "paper"], help="run only this preset; ridge runs with edge")
    parser.add_argument("--plot", type=Path, metavar="FILE.png", help="plot the default model for the first seed")
    arguments = parser.parse_args()
    if arguments.plot and arguments.preset == "paper":
        parser.error("--plot shows the default model, which --preset paper does not train")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    if missing := boilinglab.find_missing_files(arguments.data):
        sys.exit(f"{arguments.data} lacks {', '.join(missing)}. Supply them with --data: see docs/figures.md.")
    print_heading("Measured boiling spectra, with synthesized phases and hit times; MSE in (W/cm²)²")
    with tempfile.TemporaryDirectory() as name:
        trials = run_trials(arguments.data, Path(name), [arguments.preset] if arguments.preset else ["edge", "paper"])
    for name, model_trials in trials.items():
        report_model(name, model_trials)
    if DEFAULT in trials:
        check_targets(trials)
    if arguments.plot:
        plot_trials(trials[DEFAULT][: len(DIRECTIONS)]).savefig(arguments.plot, dpi=100)


if __name__ == "__main__":
    run_benchmark(main)
