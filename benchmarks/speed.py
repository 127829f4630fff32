"""Measures prediction time against the FFT and the default TFLite conversion, and the speed of the commands."""

import contextlib
import io
import statistics
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from timeit import timeit

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from benchmarks.report import measure_in_ffts, print_heading, report_metric, run_benchmark, run_command
from benchmarks.simulated_runs import get_training_runs, train_model_file
from edge.model.arrays import compute_spectra, predict_run
from edge.model.benchmark import time_calls
from edge.model.file import Model, load_model
from edge.model.network import suppress_native_stderr
from edge.model.predictor import Predictor
from edge.runs import Run, RunInfo, create_run
from edge.signal.hit import Hit
from edge.simulation.recording import AEWIN
from host.training.framework import keras, tf
from host.training.presets.paper_preset import build_paper_network
from host.training.published import UNSCALED, import_weights
from host.training.tflite_export import export_tflite

SAMPLE_COUNT, WINDOW = AEWIN.acquisition.samples_per_hit, 25
SHORT_RUN_HIT_COUNT, LONG_RUN_HIT_COUNT = 5_000, 50_000  # the long run is 820 MB
MAX_SINGLE_HIT_FFTS, MAX_RUN_FFTS_PER_HIT = 1.25, 1.0
REPEAT_COUNT = 5


def build_baseline_predictor(layers: list[keras.Layer]) -> Callable[[Hit], object]:
    """Return a predictor that runs `layers`, converted to int8 with TensorFlow's defaults, on a full window per hit."""
    model = keras.Sequential([keras.Input((WINDOW, SAMPLE_COUNT // 2), batch_size=1), *layers])
    with suppress_native_stderr(), contextlib.redirect_stdout(io.StringIO()):
        converter = tf.lite.TFLiteConverter.from_keras_model(model)
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        interpreter = Interpreter(model_content=converter.convert(), num_threads=1)
        interpreter.allocate_tensors()
    window = np.ones((1, WINDOW, SAMPLE_COUNT // 2), np.float32)
    (input_details,), (output_details,) = interpreter.get_input_details(), interpreter.get_output_details()

    def predict(hit: Hit) -> object:
        window[0, :-1] = window[0, 1:]
        window[0, -1] = np.abs(np.fft.rfft(hit.waveform)[:-1]) * hit.volts_per_count * 2 / SAMPLE_COUNT
        interpreter.set_tensor(input_details["index"], window)
        interpreter.invoke()
        return interpreter.get_tensor(output_details["index"])[0, -1]

    return predict


def measure_prediction(model_path: Path, hits: list[Hit]) -> None:
    """Report the time per hit of the model at `model_path`, and of the paper's network, on `hits`."""
    print_heading("One simulated hit of 7168 samples to a flux, one thread, medians")
    hits = [hit._replace(time_s=0.0) for hit in hits]  # so that repeating them never clears the history
    paper_network = build_paper_network(SAMPLE_COUNT // 2, WINDOW)
    imported = import_weights(paper_network.get_weights(), "random", [], AEWIN.acquisition.sample_rate_hz, WINDOW)
    # Random weights give a nearly constant output, so the relative int8 loss is large and the importer keeps float32.
    quantized = Model(imported.manifest, {"network.tflite": export_tflite(paper_network, UNSCALED, int8=True)})
    for lstm in paper_network.recurrent:
        lstm.unroll = False  # as the authors define it
    predict_default, predict_lanes = (
        Predictor(candidate, AEWIN.acquisition).predict for candidate in (load_model(model_path), quantized)
    )
    (hit_us, p99_us), (rfft_us, _), (lanes_us, _), (baseline_us, _) = time_calls(
        (predict_default, hits),
        (np.fft.rfft, [hit.waveform for hit in hits]),
        (predict_lanes, hits[:30]),
        (build_baseline_predictor([paper_network.encoder, *paper_network.recurrent, *paper_network.head]), hits[:10]),
        seconds=10,
    )
    report_metric("numpy's rfft", f"{rfft_us:.1f} µs")
    report_metric("baseline (default TFLite conversion)", f"{baseline_us / 1e3:.1f} ms")
    report_metric("default model, with its interval, state and chf_risk", f"{hit_us:.1f} µs (p99 {p99_us:.0f})")
    fft_count = hit_us / rfft_us
    report_metric("  in FFTs", f"{fft_count:.2f}", f"at most {MAX_SINGLE_HIT_FFTS}", fft_count <= MAX_SINGLE_HIT_FFTS)
    report_metric(
        "  as fast as the baseline", f"{baseline_us / hit_us:.0f} x", "at least 400", baseline_us >= 400 * hit_us
    )
    report_metric("the paper's network as int8 lanes", f"{lanes_us / 1e3:.1f} ms")
    report_metric(
        "  as fast as the baseline", f"{baseline_us / lanes_us:.1f} x", "at least 8", baseline_us >= 8 * lanes_us
    )


def report_run_time(label: str, measure_wall_s: Callable[[], float]) -> None:
    """Report the minimum of `measure_wall_s()`, which processes the long run, and its cost in FFTs for each hit."""
    wall_s, fft_count = measure_in_ffts(measure_wall_s, REPEAT_COUNT)
    ffts_per_hit = fft_count / LONG_RUN_HIT_COUNT
    report_metric(
        f"{label}, {LONG_RUN_HIT_COUNT:,} hits",
        f"{wall_s:.2f} s, {ffts_per_hit:.2f} FFTs a hit",
        f"at most {MAX_RUN_FFTS_PER_HIT:g}",
        ffts_per_hit <= MAX_RUN_FFTS_PER_HIT,
    )


def measure_commands(directory: Path, model_path: Path, hits: list[Hit]) -> None:
    """Report the speed and memory of the commands, on runs that repeat `hits`."""
    print_heading("Commands, start-up included")
    short_path, long_path = directory / "short.run", directory / "long.run"
    for path, hit_count in ((short_path, SHORT_RUN_HIT_COUNT), (long_path, LONG_RUN_HIT_COUNT)):
        with create_run(path, RunInfo(acquisition=AEWIN.acquisition, origin="simulated")) as writer:
            for index, hit in enumerate(islice(cycle(hits), hit_count)):
                writer.add_hit(hit._replace(time_s=index / 15), index % 180)
    for package, command in (("edge", "replay"), ("host", "evaluate")):
        run_long = partial(run_command, package, command, model_path, long_path)
        report_run_time(command, lambda run_long=run_long: run_long().wall_s)
        short_cost, long_cost = run_command(package, command, model_path, short_path), run_long()
        report_metric(f"  {SHORT_RUN_HIT_COUNT:,} hits", f"{short_cost.wall_s:.2f} s")
        report_metric(
            "  peak memory",
            f"{short_cost.peak_mb:.0f} MB, then {long_cost.peak_mb:.0f} MB",
            "constant",
            long_cost.peak_mb < 1.2 * short_cost.peak_mb,
        )
    with Run(long_path) as run:
        report_run_time("predict_run", lambda: timeit(lambda: predict_run(load_model(model_path), run), number=1))
        report_run_time("compute_spectra", lambda: timeit(lambda: compute_spectra(run, 100e3), number=1))
    report_metric(
        f"export, {LONG_RUN_HIT_COUNT:,} hits",
        f"{run_command('host', 'export', long_path, '-o', directory / 'long.csv').wall_s:.1f} s",
    )
    for label, limit_s, arguments in (
        (f"inspect of a {long_path.stat().st_size / 1e9:.1f} GB run", 1.0, ("host", "inspect", long_path)),
        ("hit2flux --help", 0.2, ("host", "--help")),
        ("hit2flux-edge --help", 0.2, ("edge", "--help")),
    ):
        wall_s = statistics.median(run_command(*arguments).wall_s for _ in range(7))
        report_metric(label, f"{wall_s:.2f} s", f"at most {limit_s} s", wall_s <= limit_s)


def main() -> None:
    with tempfile.TemporaryDirectory() as temp_name:
        directory = Path(temp_name)
        model_path = directory / "default.model"
        if not train_model_file(model_path, get_training_runs()).manifest.has_chf_risk:
            sys.exit("The model has no chf_risk output, whose cost is part of the target.")
        with Run(
            run_command("host", "simulate", directory / "held-out", "--runs", 1, "--seed", 31).stdout.strip()
        ) as held_out_run:
            hits = list(held_out_run.hits())
        measure_prediction(model_path, hits)
        measure_commands(directory, model_path, hits)


if __name__ == "__main__":
    run_benchmark(main)
