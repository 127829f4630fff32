"""Measures the default model's error, response and interval coverage, against the paper's method and ridge regression.

The paper's networks take hours to train, so they are cached in .cache/accuracy, and `--preset edge` omits them. The
`edge` models are retrained each time.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import scenarios
from benchmarks.intervals import report_coverage, report_width
from benchmarks.report import print_heading, report_metric, run_benchmark, run_command
from benchmarks.simulated_runs import (
    CACHE_DIRECTORY,
    ROOT,
    evaluate_model,
    get_simulated_runs,
    get_test_runs,
    get_training_runs,
    score_ridge,
    train_model_file,
)
from edge.model.file import Model, load_model
from edge.model.predictor import Predictor
from edge.runs import find_runs
from edge.signal.hit import Hit
from edge.simulation.acoustic_signal import AcousticSignal, Chamber
from edge.simulation.load import make_random_load
from edge.simulation.recording import AEWIN, PI, record_hits
from edge.status import State
from host.evaluation.scores import Scores
from tests.support.sensor_faults import SENSOR_FAULTS

PENCIL_BREAKS_DIRECTORY = ROOT.parent / "shared" / "data" / "pencil-breaks"
SEEDS = (0, 1, 2)
# 10 % under the MSE of the format-1 default, and no worse than its R² on pencil breaks.
MAX_MSE, MAX_OTHER_CHAMBER_MSE, MIN_PENCIL_BREAK_R2 = 0.9 * 34.9, 0.9 * 42.8, 0.936
PAPER_WIDTHS = (0.03125, 0.0625, 0.125)
OTHER_CHAMBER = Chamber(
    modes_hz=(900, 2600, 4300, 9800, 13_500, 18_000, 27_000, 33_000),
    cluster_level_db=3.0,
    cluster_mode_db=1.0,
    cluster_flux=0.1,
    run_mode_db=0.15,
)
SHIFTED_CHAMBER = Chamber(modes_hz=(1050, 1750, 5300, 7400, 9500, 19_500, 21_500, 23_500), gain_db=-0.5)


def train_models(
    directory: Path, name: str, runs: list[Path], parents: list[Path] | None = None, **options: object
) -> list[Path]:
    """Train one model per seed on `runs` with `options`, each from one of `parents` if given. Return their paths."""
    paths = [directory / f"{name}-{seed}.model" for seed in SEEDS]
    for seed, path, parent_path in zip(SEEDS, paths, parents or [None] * len(SEEDS), strict=True):
        train_model_file(path, runs, parent_path, seed=seed, **options)
    return paths


def evaluate_models(models: list[Path], runs: list[Path]) -> list[dict]:
    """Return the output of `evaluate --json` on `runs`, for each of `models`."""
    return [evaluate_model(load_model(model), runs) for model in models]


def compute_mean(summaries: list[dict], key: str) -> float:
    """Return the mean of the metric `key` over `summaries`."""
    return float(np.mean([summary[key] for summary in summaries]))


def format_scores(summaries: list[dict]) -> str:
    """Return the mean and per-seed MSE of `summaries`, and their mean R², as text."""
    per_seed_text = ", ".join(f"{summary['mse']:.1f}" for summary in summaries)
    return f"MSE {compute_mean(summaries, 'mse'):.1f} ({per_seed_text}), R² {compute_mean(summaries, 'r2'):.3f}"


def report_max_mse(summaries: list[dict], max_mse: float) -> None:
    """Report whether the mean MSE of `summaries` is at most `max_mse`."""
    mse = compute_mean(summaries, "mse")
    report_metric("  its MSE", f"{mse:.1f}", f"at most {max_mse:.1f}", mse <= max_mse)


def report_against_ridge(label: str, summaries: list[dict], baseline: Scores) -> None:
    """Report whether the mean MSE of `summaries` is below that of `baseline`."""
    report_metric(f"{label}: ridge regression", f"MSE {baseline.mse:.1f}, R² {baseline.r2:.3f}")
    report_metric(
        f"{label}: edge", format_scores(summaries), "under ridge's", compute_mean(summaries, "mse") < baseline.mse
    )


def get_paper_models(training_paths: list[Path]) -> list[Path]:
    """Return models of three seeds at the width with the lowest validation error, using one extra validation run."""
    runs = [
        *training_paths[:4],
        *get_simulated_runs("validation", 1, 12),
        training_paths[4],
    ]  # `train` holds out the fifth

    def get_paper_model(width: float, seed: int) -> Path:
        if not (path := CACHE_DIRECTORY / f"paper-{width}-{seed}.model").exists():
            run_command("host", "train", *runs, "-o", path, "--preset", "paper", "--width", width, "--seed", seed)
        return path

    errors = {width: load_model(get_paper_model(width, 0)).manifest.scores["validation_mse"] for width in PAPER_WIDTHS}
    for width, error in errors.items():
        report_metric(f"paper at width 1/{1 / width:.0f}, on its validation run", f"MSE {error:.1f}")
    return [get_paper_model(min(errors, key=errors.__getitem__), seed) for seed in SEEDS]


def predict_hits(model: Model, hits: list[Hit], acquisition=AEWIN.acquisition) -> tuple[np.ndarray, np.ndarray]:
    """Return the heat flux in W/cm² and the state that `model` predicts for each of `hits`."""
    flux, _, _, states = zip(*map(Predictor(model, acquisition).predict, hits), strict=True)
    return np.array(flux), np.array(states)


def measure_interval_coverage(summaries: list[dict]) -> None:
    """Report the interval's coverage and width, the top band's bias and the false outlier rate of `summaries`."""
    report_coverage("coverage of the 90 % interval", compute_mean(summaries, "coverage"))
    width_w_cm2 = compute_mean(summaries, "median_width_w_cm2")
    report_width("its median width", width_w_cm2, compute_mean(summaries, "rmse_w_cm2"))
    report_metric(
        "bias in the top fifth of the flux",
        f"{compute_mean([summary['bands'][-1] for summary in summaries], 'bias_w_cm2'):+.1f} W/cm²",
    )
    fraction = np.mean([summary["states"].get("unfamiliar", 0) / summary["hits"] for summary in summaries])
    report_metric("unfamiliar on fault-free runs, crises included", f"{fraction:.1%}", "at most 2 %", fraction <= 0.02)


def measure_fault_detection(models: list[Model]) -> None:
    """Report the fraction of hits that `models` flag as out of distribution, for each sensor fault."""
    for name, fault in SENSOR_FAULTS.items():
        trials = [fault.simulate_hits(seed) for seed in (21, 22, 23)]
        states = np.concatenate([predict_hits(model, hits)[1] for model in models for hits in trials])
        fraction = np.mean(states[states != State.WARMING_UP] == State.UNFAMILIAR)
        report_metric(f"unfamiliar: {name}", f"{fraction:.1%}", "at least 95 %", fraction >= 0.95)


def measure_response(models: list[Model]) -> None:
    """Report the 90 % rise time of `models` on each step, and their under-reading on a ramp."""
    trials, hold_hits = [scenarios.simulate_step_hits(seed) for seed in range(30, 38)], scenarios.HOLD_HITS
    for initial_flux, final_flux in scenarios.STEPS_W_CM2:
        flux = np.mean(
            [predict_hits(model, trial[initial_flux, final_flux])[0] for model in models for trial in trials], axis=0
        )
        flux_before, flux_after = flux[hold_hits // 2 : hold_hits].mean(), flux[-hold_hits // 2 :].mean()
        rise_time_s = (
            np.argmax((flux[hold_hits:] - flux_before) / (flux_after - flux_before) >= 0.9) + 1
        ) / scenarios.HITS_PER_S
        measured = f"{rise_time_s:.1f} s; settles at {flux_after:.0f}"
        report_metric(
            f"90 % of a step from {initial_flux} to {final_flux} W/cm²", measured, "within 3 s", rise_time_s <= 3
        )
    ramps = [scenarios.simulate_ramp_hits(seed) for seed in range(40, 46)]
    under_reading_w_cm2 = np.mean(
        [np.nanmean(true_flux - predict_hits(model, hits)[0]) for model in models for hits, true_flux in ramps]
    )
    report_metric(
        "under-reading on a ramp of 3 W/cm² a second",
        f"{under_reading_w_cm2:.1f} W/cm²",
        "under 5",
        under_reading_w_cm2 < 5,
    )


def measure_recorder_agreement(model: Model) -> None:
    """Compare `model` on two digitizers. Each detects its own hits, so the traces are interpolated to common times."""
    differences, same_hit_differences = [], []
    for seed in (50, 51, 52):
        load, traces = make_random_load(seed), []
        for digitizer in (AEWIN, PI):
            signal = AcousticSignal(load, seed, digitizer.acquisition.sample_rate_hz)
            hits = list(record_hits(signal, load.duration_s, digitizer))
            traces.append((np.array([hit.time_s for hit in hits]), predict_hits(model, hits, digitizer.acquisition)[0]))
        (aewin_s, aewin_flux), (pi_s, pi_flux) = traces
        differences.append(np.interp(aewin_s, pi_s, pi_flux) - aewin_flux)
        start_samples = np.rint(aewin_s * PI.acquisition.sample_rate_hz).astype(int) - PI.acquisition.pretrigger_samples
        counts = (
            PI.quantize_volts(signal.read(int(start_sample), PI.acquisition.samples_per_hit))
            for start_sample in start_samples
        )
        same_hit_differences.append(
            predict_hits(model, list(map(PI.make_hit, aewin_s, counts)), PI.acquisition)[0] - aewin_flux
        )
    for label, errors in (("each detecting its own hits", differences), ("the same hits", same_hit_differences)):
        fraction = np.sqrt(np.nanmean(np.concatenate(errors) ** 2)) / model.manifest.span_w_cm2
        report_metric(
            f"AEWin against the Pi's ADC, {label}", f"{fraction:.2%} of the range", "under 2 %", fraction < 0.02
        )


def measure_adaptation(directory: Path, parents: list[Path]) -> None:
    """Report the error of `parents` on a shifted rig, before and after adapting them to one run."""
    adaptation_run, *test_paths = get_simulated_runs("shifted", 5, 15, SHIFTED_CHAMBER)
    unadapted, from_scratch = (
        evaluate_models(parents, test_paths),
        evaluate_models(train_models(directory, "from-scratch", [adaptation_run]), test_paths),
    )
    adapted = evaluate_models(train_models(directory, "adapted", [adaptation_run], parents), test_paths)
    report_metric("shifted rig: unadapted", format_scores(unadapted))
    report_metric("shifted rig: trained from scratch on one run", format_scores(from_scratch))
    halves_rmse = compute_mean(adapted, "rmse_w_cm2") <= compute_mean(unadapted, "rmse_w_cm2") / 2
    is_met = halves_rmse and compute_mean(adapted, "mse") < compute_mean(from_scratch, "mse")
    report_metric(
        "shifted rig: adapted with that run", format_scores(adapted), "half the RMSE; under from scratch", is_met
    )


def measure_pencil_breaks(directory: Path) -> None:
    """Report the error on real pencil-lead breaks, if their files are present."""
    print_heading("Real hits: pencil-lead breaks, labelled with their angle")
    if not PENCIL_BREAKS_DIRECTORY.is_dir():
        report_metric("skipped", f"{PENCIL_BREAKS_DIRECTORY} is absent")
        return
    for part in ("train", "test"):
        run_command("host", "import", PENCIL_BREAKS_DIRECTORY / part, "-o", directory / part, "--sample-rate", 1e7)
    training_paths, test_paths = find_runs([directory / "train"]), find_runs([directory / "test"])
    summaries = evaluate_models(
        train_models(directory, "pencil", training_paths, window=5, max_frequency_hz=1e6), test_paths
    )
    report_against_ridge("pencil breaks", summaries, score_ridge(training_paths, test_paths, 5, 1e6))
    r2 = compute_mean(summaries, "r2")
    report_metric("R²", f"{r2:.3f}", f"at least {MIN_PENCIL_BREAK_R2}", r2 >= MIN_PENCIL_BREAK_R2)
    fraction = compute_mean(summaries, "scored") / (compute_mean(summaries, "hits") - 4 * len(test_paths))
    report_metric(
        "hits past the first window that have a prediction", f"{fraction:.0%}", "at least 80 %", fraction >= 0.8
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__.splitlines()[0])
    parser.add_argument("--preset", choices=["edge"], help="omit the paper's method")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temp_name:
        directory = Path(temp_name)
        print_heading("Accuracy on simulated runs: five to train on, six to test on, the mean of three seeds")
        training_paths, test_paths = get_training_runs(), get_test_runs()
        paths = train_models(directory, "edge", training_paths)
        edge_summaries, models = evaluate_models(paths, test_paths), [load_model(path) for path in paths]
        report_against_ridge("simulated", edge_summaries, score_ridge(training_paths, test_paths))
        report_max_mse(edge_summaries, MAX_MSE)
        # The LSTM's output layer starts at zero, so one training step leaves the filter's estimate.
        filter_model = train_model_file(directory / "filter.model", training_paths, steps=1)
        report_metric("  with an untrained LSTM", f"MSE {evaluate_model(filter_model, test_paths)['mse']:.1f}")
        filter_mse, mse = (
            np.mean([model.manifest.scores[key] for model in models]) for key in ("filter_mse", "validation_mse")
        )
        report_metric("MSE on left-out training runs", f"{mse:.1f}; {filter_mse:.1f} without the LSTM")
        loss = max(model.manifest.scores["int8_loss_w_cm2"] / model.manifest.span_w_cm2 for model in models)
        report_metric("int8 against float, on the training runs", f"{loss:.3%} of the range", "under 1 %", loss < 0.01)
        measure_interval_coverage(edge_summaries)
        measure_fault_detection(models)
        measure_response(models)
        measure_recorder_agreement(models[0])
        measure_adaptation(directory, paths)
        other_paths = get_simulated_runs("other", 9, 14, OTHER_CHAMBER)
        summaries = evaluate_models(train_models(directory, "other", other_paths[:5]), other_paths[5:])
        report_against_ridge("other resonances and scatter", summaries, score_ridge(other_paths[:5], other_paths[5:]))
        report_max_mse(summaries, MAX_OTHER_CHAMBER_MSE)
        measure_pencil_breaks(directory)
        if arguments.preset:
            return

        print_heading("The paper's method on the same simulated runs")
        paper_summaries = evaluate_models(get_paper_models(training_paths), test_paths)
        report_metric("paper", format_scores(paper_summaries))
        coverage = compute_mean(paper_summaries, "coverage")
        report_metric("its coverage", f"{coverage:.1%}", "at least 87 %", coverage >= 0.87)
        ratio = compute_mean(edge_summaries, "mse") / compute_mean(paper_summaries, "mse")
        report_metric("MSE of edge over MSE of paper", f"{ratio:.2f}", "at most 0.5", ratio <= 0.5)


if __name__ == "__main__":
    run_benchmark(main)
