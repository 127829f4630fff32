"""The audio source's agreement with AEWin, and its live loop's cost: `python -m benchmarks.audio [MODEL]`.

The live loop uses the real sounddevice and PortAudio on a PulseAudio null sink. MODEL must suit a 192 kHz input.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.signal import resample_poly

from benchmarks.report import print_heading, report_metric, run_benchmark, run_command
from edge.emulation.audio import encode_audio_samples
from edge.model.file import Model, load_model
from edge.model.predictor import Predictor
from edge.rig.settings import SensorSettings
from edge.runs import Run
from edge.signal.acquisition import Acquisition
from edge.signal.hit import Hit
from edge.simulation.acoustic_signal import AcousticSignal
from edge.simulation.load import make_piecewise_load
from edge.simulation.recording import AEWIN, record_hits
from tests.support.audio_streams import extract_stream_hits, split_into_blocks
from tests.support.live_process import get_child_pids, get_cpu_time_s, get_memory_mb, wait_for_status
from tests.support.sound_server import FULL_SCALE_V, SAMPLE_RATE_HZ, SENSOR_TEXT, SoundServer, start_audio_runtime

SENSOR = SensorSettings(source="audio", full_scale_v=FULL_SCALE_V)
COUNTS_PER_SENSOR_V = 10 ** (SENSOR.gain_db / 20) / SENSOR.build_acquisition().step_v
RAMP = make_piecewise_load([(0, 30), (50, 170)])
WARM_UP_S = 3
MEASURED_S = 30


def train_audio_model(directory: Path) -> Path:
    """Train a default model for `SENSOR` on six simulated AEWin runs in `directory`, and return its path."""
    (directory / "audio.toml").write_text(SENSOR_TEXT)
    run_command("host", "simulate", directory / "training", "--runs", 6, "--seed", 0)
    options = ["--rig", directory / "audio.toml", "-o", directory / "audio.model"]
    run_command("host", "train", directory / "training", *options)
    return directory / "audio.model"


def predict_on_grid(model: Model, acquisition: Acquisition, hits: list[Hit]) -> np.ndarray:
    """Return the latest flux from `hits` at every 0.1 s of `RAMP`, or NaN."""
    predictor = Predictor(model, acquisition)
    flux = np.array([np.nan, *(predictor.predict(hit).flux_w_cm2 for hit in hits)])
    return flux[np.searchsorted([hit.time_s for hit in hits], np.arange(0, RAMP.duration_s, 0.1))]


def measure_agreement(model: Model) -> None:
    """Report the difference in flux between AEWin's hits and the audio source's, for the same signals."""
    differences = []
    for seed in (61, 62):
        signal = AcousticSignal(RAMP, seed, 1e6)
        aewin_flux = predict_on_grid(model, AEWIN.acquisition, list(record_hits(signal, RAMP.duration_s, AEWIN)))
        # The default filter is 6 dB down at the Nyquist frequency and about 2 dB at 90 kHz, as a converter's is.
        volts = resample_poly(signal.read(0, round(RAMP.duration_s * 1e6)), 24, 125)
        hits = extract_stream_hits(SENSOR, split_into_blocks(encode_audio_samples(volts * COUNTS_PER_SENSOR_V)))
        differences.append(predict_on_grid(model, SENSOR.build_acquisition(), hits) - aewin_flux)
    rms_w_cm2 = np.sqrt(np.nanmean(np.square(differences)))
    fraction = rms_w_cm2 / model.manifest.span_w_cm2
    measured = f"{fraction:.2%} ({rms_w_cm2:.1f} W/cm²)"
    report_metric("AEWin against the audio source, RMS, of the flux range", measured, "under 2 %", fraction < 0.02)


def measure_live_cost(directory: Path, model_path: Path) -> None:
    """Report the processor time and memory of the runtime and its capture process, with back-to-back hits."""
    signal = AcousticSignal(make_piecewise_load([(0, 100), (1, 100)]), 0, SAMPLE_RATE_HZ)
    counts = signal.read(0, (WARM_UP_S + MEASURED_S + 20) * SAMPLE_RATE_HZ) * COUNTS_PER_SENSOR_V
    with SoundServer(directory) as server:
        server.play_counts(counts)
        with start_audio_runtime(server, directory, model_path, f"{SENSOR_TEXT}threshold_db = 10\n") as process:
            wait_for_status(directory / "state", lambda status: status.time_s >= WARM_UP_S)
            pids = [process.pid, *get_child_pids(process.pid)]
            start_s, initial_cpu_s, peak_mb = time.monotonic(), sum(map(get_cpu_time_s, pids)), 0.0
            while (elapsed_s := time.monotonic() - start_s) < MEASURED_S:
                time.sleep(0.5)
                peak_mb = max(peak_mb, sum(map(get_memory_mb, pids)))
            cores = (sum(map(get_cpu_time_s, pids)) - initial_cpu_s) / elapsed_s
            process.terminate()
            assert process.wait() == 0, (directory / "err").read_text()
    with Run(next((directory / "runs").iterdir())) as run:
        time_s, flux = run.columns("time_s", "flux_w_cm2")
        counters = run.info.notes["counters"]
    rate_hz = np.isfinite(flux).sum() / time_s[-1]
    report_metric("hits predicted and recorded", f"{rate_hz:.0f} a second", "at least 120", rate_hz >= 120)
    report_metric(
        "dropped", ", ".join(f"{count} {name}" for name, count in counters.items() if name != "hits") or "nothing"
    )
    report_metric("processor, both processes", f"{cores:.1%} of a core", "at most 5 %", cores <= 0.05)
    report_metric("resident memory, both processes", f"{peak_mb:.0f} MB", "at most 150 MB", peak_mb <= 150)


def main() -> None:
    print_heading("The audio source at 192 kS/s, on simulated boiling")
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        model_path = Path(sys.argv[1]).absolute() if len(sys.argv) > 1 else train_audio_model(directory)
        measure_live_cost(directory, model_path)
        measure_agreement(load_model(model_path))


if __name__ == "__main__":
    run_benchmark(main)
