"""The import of a 3 GB AEWin stream, and the cost of hit detection in 40 ms chunks.

The stream is synthetic. It and its run need 5 GB of temporary space.
"""

import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.inputs import BURST_INDICES, STREAM_RATE_HZ, check_stream_hits, make_stream_period, write_stream
from benchmarks.report import print_heading, report_metric, run_benchmark, run_command
from edge.rig.settings import SensorSettings
from edge.signal.detector import detect_hits
from edge.signal.stream_detector import StreamDetector
from host.readers.wfs import STEP_V

PERIOD_COUNT = 1420  # 3 GB
MAX_MB = 400
CHUNK_SAMPLES = 40_000


def _measure_import(directory: Path) -> None:
    source, run_path = write_stream(directory / "a.wfs", PERIOD_COUNT), directory / "a.run"
    cost = run_command("host", "import", source, "--gain-db", 40, "-o", run_path)
    check_stream_hits(run_path, PERIOD_COUNT)
    report_metric(f"A {source.stat().st_size / 1e6:,.0f} MB .wfs", f"{cost.wall_s:.0f} s, {cost.cpu_s:.0f} s of CPU")
    report_metric("  peak memory", f"{cost.peak_mb:.0f} MB", f"under {MAX_MB} MB", cost.peak_mb < MAX_MB)
    report_metric("  hits, each at its exact sample", f"{PERIOD_COUNT * BURST_INDICES.size:,}")


def _measure_chunks(signal: np.ndarray) -> None:
    sensor = SensorSettings()
    detector = sensor.build_detector(sensor.build_acquisition(STREAM_RATE_HZ, STEP_V))
    chunks = np.split(signal, range(CHUNK_SAMPLES, signal.size, CHUNK_SAMPLES))[:-1] * 100
    for label, process_chunk in [
        ("Detection in a 40 ms chunk of a stream", StreamDetector(detector).process_chunk),
        ("  in the same chunk alone, without waveforms", lambda chunk: detect_hits(chunk, detector)),
    ]:
        start_s = time.process_time()
        for chunk in chunks:
            process_chunk(chunk)
        report_metric(label, f"{(time.process_time() - start_s) / len(chunks) * 1e6:.0f} µs")


def main() -> None:
    """Measure and report the costs of stream processing."""
    print_heading("Streams")
    _measure_chunks(make_stream_period())
    with tempfile.TemporaryDirectory() as directory:
        _measure_import(Path(directory))


if __name__ == "__main__":
    run_benchmark(main)
