"""Measures when `chf_risk` warns on two measured boiling crises, and that it does not warn on safe simulated runs."""

import dataclasses
import tempfile
from pathlib import Path

import msgspec
import numpy as np

from benchmarks import boilinglab
from benchmarks.boilinglab import DEFAULT_DATA_DIRECTORY, RUN_416, RUN_417
from benchmarks.report import print_heading, report_metric, run_benchmark
from benchmarks.simulated_runs import get_training_runs, train_model_file
from edge.model.predictor import Predictor
from edge.runs import Run
from edge.simulation.acoustic_signal import AcousticSignal
from edge.simulation.load import make_piecewise_load
from edge.simulation.recording import AEWIN, record_hits
from edge.status import CHF_RISK_THRESHOLD
from host.evaluation.evaluate import trace_runs
from host.labelling.departure import find_departure_s, get_departure_s
from host.training.loading import load_dataset
from host.training.options import TrainingOptions
from host.training.pipeline import train_model

SEEDS = (0, 1, 2)  # of the hits' noise
POST_CRISIS_S = 8.0
SAFE_RUN_COUNT = 20
SAFE_FRACTION = 0.85  # of the CHF


def measure_lead_times(directory: Path) -> None:
    """Report how long before each measured crisis a model of the other run first warns."""
    if missing_names := boilinglab.find_missing_files(DEFAULT_DATA_DIRECTORY):
        report_metric("skipped", f"{DEFAULT_DATA_DIRECTORY} lacks {', '.join(missing_names)}")
        return
    for seed in SEEDS:
        paths = {
            run: boilinglab.import_run(
                DEFAULT_DATA_DIRECTORY,
                run,
                (run.onset_s, run.crisis_s + POST_CRISIS_S),
                seed,
                directory / f"{run.number}-{seed}.run",
            ).path
            for run in (RUN_416, RUN_417)
        }
        for training_run, test_run in ((RUN_416, RUN_417), (RUN_417, RUN_416)):
            # The imported log has only the flux, so the departure is found in the measured curves.
            curves, dataset = (
                boilinglab.read_curves(DEFAULT_DATA_DIRECTORY, training_run),
                load_dataset([paths[training_run]]),
            )
            departure_s = find_departure_s(curves.time_s, curves.flux_w_cm2, curves.wall_c)
            dataset = dataclasses.replace(
                dataset, runs=(msgspec.structs.replace(dataset.runs[0], departure_s=departure_s),)
            )
            # The LSTM has no effect on chf_risk.
            (trace,) = trace_runs(train_model(dataset, TrainingOptions(seed=seed, steps=1)), [paths[test_run]])
            warning_times_s = trace.rows["time_s"][trace.rows["chf_risk"] >= CHF_RISK_THRESHOLD]
            lead_s = test_run.crisis_s - warning_times_s.min(initial=np.inf)
            label = f"seed {seed}, {training_run.number} to {test_run.number}: first warning"
            report_metric(label, f"{lead_s:.1f} s before the crisis", "5 to 40 s", 5 <= lead_s <= 40)


def measure_false_warnings(directory: Path) -> None:
    """Report the warnings on runs that rise to `SAFE_FRACTION` of the training crisis's CHF, hold it and step down."""
    training_paths = get_training_runs()
    with Run(training_paths[2]) as run:
        chf_w_cm2 = np.nanmax(run.reference()[run.columns("time_s")[0] < get_departure_s(run)])
    models = {
        "five runs, one with a crisis": train_model_file(directory / "five.model", training_paths, steps=1),
        "the run with a crisis alone": train_model_file(directory / "one.model", training_paths[2:3], steps=1),
    }
    max_risks, rng = [], np.random.default_rng(0)
    for seed in range(70, 70 + SAFE_RUN_COUNT):
        peak_w_cm2 = rng.uniform(0.75, SAFE_FRACTION) * chf_w_cm2
        load = make_piecewise_load([(0, 20), (40, peak_w_cm2), (65, peak_w_cm2), (75, 60)])
        hits = list(record_hits(AcousticSignal(load, seed, AEWIN.acquisition.sample_rate_hz), load.duration_s, AEWIN))
        predictors = [Predictor(model, AEWIN.acquisition) for model in models.values()]
        max_risks.append([np.nanmax([predictor.predict(hit).chf_risk for hit in hits]) for predictor in predictors])
    for name, risks in zip(models, np.transpose(max_risks), strict=True):
        measured = f"{np.sum(risks >= CHF_RISK_THRESHOLD)} runs warn; at most {risks.max():.2f}"
        report_metric(f"trained on {name}", measured, "no warning", risks.max() < CHF_RISK_THRESHOLD)


def main() -> None:
    with tempfile.TemporaryDirectory() as temp_name:
        print_heading("Measured boiling spectra, with synthesized phases and hit times")
        measure_lead_times(Path(temp_name))
        print_heading(f"{SAFE_RUN_COUNT} simulated runs that stay under {SAFE_FRACTION:.0%} of the CHF")
        measure_false_warnings(Path(temp_name))


if __name__ == "__main__":
    run_benchmark(main)
