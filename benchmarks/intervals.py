"""Measures whether `ok` intervals hold: on unseen runs, on rigs whose runs differ, and when the signal path changes."""

import tempfile
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from benchmarks.report import print_heading, report_metric, run_benchmark
from benchmarks.simulated_runs import (
    evaluate_model,
    get_simulated_runs,
    get_test_runs,
    get_training_runs,
    score_ridge,
    train_model_file,
)
from edge.model.file import Model
from edge.model.predictor import Predictor
from edge.runs import Run, create_run
from edge.simulation.acoustic_signal import AcousticSignal, Chamber
from edge.simulation.load import make_piecewise_load
from edge.simulation.recording import AEWIN, record_hits
from edge.status import State
from host.evaluation.evaluate import STATES, select_scored_rows, trace_runs

SAMPLE_RATE_HZ = AEWIN.acquisition.sample_rate_hz
TRAINING_SUBSETS = ((0,), (1,), (2,), (0, 1), (3, 4), (0, 1, 2, 3, 4))  # indices into the five training runs
MAX_ABOVE_FRACTION = 0.08
HEAT_UP = make_piecewise_load([(0, 40), (90, 175)])
HEAT_UP_SEEDS = (60, 61, 62)


class Disturbance(NamedTuple):
    """A change of the signal path. The preamplifier's noise does not change with the coupling."""

    coupling_db: float = 0
    threshold_db: float = 0
    low_pass_hz: float = np.inf  # of one pole


DISTURBANCES = {
    "none": Disturbance(),
    **{f"coupling {db} dB": Disturbance(coupling_db=db) for db in (-3, -4, -6)},
    # At 8 dB the usual threshold leaves too few hits for a value, so it is lowered too.
    **{f"coupling and threshold {db} dB": Disturbance(db, db) for db in (-3, -4, -8, -16)},
    **{f"threshold {db:+} dB": Disturbance(threshold_db=db) for db in (4, -3)},
    "low-pass at 100 kHz": Disturbance(low_pass_hz=100e3),
}


class _ScaledSignal(AcousticSignal):
    """The signal for `disturbance`, scaled so that the default threshold acts as the changed one."""

    def __init__(self, seed: int, disturbance: Disturbance) -> None:
        super().__init__(HEAT_UP, seed, SAMPLE_RATE_HZ, Chamber(gain_db=disturbance.coupling_db))
        self.scale = np.float32(10 ** (-disturbance.threshold_db / 20))

    def read(self, first_sample: int, sample_count: int) -> NDArray[np.float32]:
        return super().read(first_sample, sample_count) * self.scale


def filter_waveform(waveform: NDArray[np.int16], gains: NDArray[np.floating]) -> NDArray[np.int16]:
    """Return `waveform` with each FFT bin multiplied by `gains`."""
    return np.rint(np.fft.irfft(np.fft.rfft(waveform) * gains, waveform.size)).astype(np.int16)


def get_bin_frequencies_hz() -> NDArray[np.floating]:
    return np.fft.rfftfreq(AEWIN.acquisition.samples_per_hit, 1 / SAMPLE_RATE_HZ)


def report_coverage(label: str, coverage: float, suffix: str = "") -> None:
    """Report the `coverage` of the 90 % interval against its target. `suffix` follows the figure."""
    report_metric(label, f"{coverage:.1%}{suffix}", "87 to 97 %", 0.87 <= coverage <= 0.97)


def report_width(label: str, width_w_cm2: float, rmse_w_cm2: float) -> None:
    """Report the interval's median `width_w_cm2` against its target, a multiple of `rmse_w_cm2`."""
    ratio = width_w_cm2 / rmse_w_cm2
    report_metric(label, f"{width_w_cm2:.1f} W/cm², {ratio:.2f} x RMSE", "under 4.5 x RMSE", ratio < 4.5)


def measure_coverage(directory: Path, test_paths: list[Path]) -> Model:
    """Report the intervals on `test_paths` for each of `TRAINING_SUBSETS`, and return the last model."""
    training_paths = get_training_runs()
    for indices in TRAINING_SUBSETS:
        model = train_model_file(directory / "subset.model", [training_paths[index] for index in indices])
        summary, label = evaluate_model(model, test_paths), f"from runs {','.join(str(index + 1) for index in indices)}"
        report_coverage(f"{label}: coverage", summary["coverage"], f"; MSE {summary['mse']:.1f}")
        fractions = [band["ok_above_interval"] or 0.0 for band in summary["bands"]]
        report_metric(
            "  true flux above an ok interval, in each fifth of the flux",
            " ".join(f"{fraction:.1%}" for fraction in fractions),
            "at most 8 %",
            max(fractions) <= MAX_ABOVE_FRACTION,
        )
        if len(indices) == len(training_paths):
            ok_fraction = summary["states"]["ok"] / summary["hits"]
            report_metric("  hits that are ok", f"{ok_fraction:.1%}", "at least 80 %", ok_fraction >= 0.8)
            report_width("  median width", summary["median_width_w_cm2"], summary["rmse_w_cm2"])
    return model


def measure_disturbances(model: Model) -> None:
    """Report the fraction of all hits that are `ok` with the true flux above the interval, for each disturbance."""
    for name, disturbance in DISTURBANCES.items():
        low_pass_gains, rows = 1 / np.hypot(1, get_bin_frequencies_hz() / disturbance.low_pass_hz), []
        for seed in HEAT_UP_SEEDS:
            signal, predictor = _ScaledSignal(seed, disturbance), Predictor(model, AEWIN.acquisition)
            for hit in record_hits(signal, HEAT_UP.duration_s, AEWIN):
                waveform = hit.waveform
                if np.isfinite(disturbance.low_pass_hz):
                    waveform = filter_waveform(waveform, low_pass_gains)
                volts_per_count = hit.volts_per_count / float(signal.scale)
                prediction = predictor.predict(hit._replace(waveform=waveform, volts_per_count=volts_per_count))
                is_above = HEAT_UP.get_flux_at(hit.time_s) > prediction.high_w_cm2
                rows.append((prediction.state == State.OK, is_above, prediction.coupling_db))
        is_ok, is_above, couplings_db = np.array(rows, float).T
        fraction, known_db = np.mean(is_ok * is_above), couplings_db[np.isfinite(couplings_db)]
        coupling_text = f"{np.median(known_db):+.1f} dB" if known_db.size else "unknown"
        report_metric(
            f"{name}: {is_ok.size} hits, {is_ok.mean():.0%} ok, coupling {coupling_text}",
            f"{fraction:.1%} ok and under-read",
            "at most 8 %",
            fraction <= MAX_ABOVE_FRACTION,
        )


def write_remounted_run(source_path: Path, path: Path, change_db: float, rng: np.random.Generator) -> Path:
    """Copy the hits of `source_path` to `path`, with a random tilt and three resonances of up to `change_db` each."""
    octaves = np.log2(get_bin_frequencies_hz().clip(1e3, 100e3) / 10e3)
    response_db = rng.uniform(-change_db, change_db) * octaves / np.ptp(octaves)
    for _ in range(3):
        distances = (octaves - rng.uniform(octaves[0], octaves[-1])) / rng.uniform(0.15, 0.5)
        response_db += rng.uniform(-change_db, change_db) * np.exp(-0.5 * distances**2)
    gains = 10 ** (response_db / 20)
    with Run(source_path) as source, create_run(path, msgspec.structs.replace(source.info, id=path.stem)) as writer:
        for hit, label in zip(source.hits(), source.reference(), strict=True):
            writer.add_hit(hit._replace(waveform=filter_waveform(hit.waveform, gains)), label)
    return path


def measure_remounted_rigs(directory: Path, source_paths: list[Path]) -> None:
    """Report the error and the intervals from three training runs, when every run has its own frequency response."""
    for change_db in (3, 4.5, 6):
        rng = np.random.default_rng(round(10 * change_db))
        paths = [
            write_remounted_run(source_path, directory / f"{change_db}-{index}.run", change_db, rng)
            for index, source_path in enumerate(source_paths)
        ]
        model = train_model_file(directory / "remounted.model", paths[:3])
        rows = select_scored_rows(np.concatenate([trace.rows for trace in trace_runs(model, paths[3:])]))
        mse, ridge_mse = np.mean((rows["flux"] - rows["reference"]) ** 2), score_ridge(paths[:3], paths[3:]).mse
        report_metric(f"{change_db} dB: MSE", f"{mse:.0f}", f"at most ridge's {ridge_mse:.0f}", mse <= ridge_mse)
        is_outside = (rows["reference"] < rows["low"]) | (rows["reference"] > rows["high"])
        fraction = np.mean(is_outside & (rows["state"] == STATES.index(State.OK)))
        report_metric("  hits both ok and outside their interval", f"{fraction:.1%}", "at most 12 %", fraction <= 0.12)
        for path in paths:
            path.unlink()


def main() -> None:
    with tempfile.TemporaryDirectory() as temp_name:
        unseen_paths = get_simulated_runs("unseen", 14, 16)
        print_heading("Intervals on 20 unseen simulated runs")
        model = measure_coverage(Path(temp_name), get_test_runs() + unseen_paths)
        print_heading("Simulated heat-ups with a changed signal path, and the model from five runs")
        measure_disturbances(model)
        print_heading("Simulated rigs whose runs differ in tilt and resonances: three to train on, six to test on")
        measure_remounted_rigs(Path(temp_name), unseen_paths[:9])


if __name__ == "__main__":
    run_benchmark(main)
