"""Eight hours of running, faster than real time: `python -m benchmarks.endurance [MODEL]`."""

import tempfile
from pathlib import Path

from benchmarks.default_model import get_default_model
from benchmarks.report import print_heading, report_metric, run_benchmark
from edge.drivers.adc import BLOCK_BYTES
from edge.emulation.scenario import DEFAULT_RIG
from tests.support.process_scenarios import run_endurance_test

DURATION_S = 8 * 3600
SPEED = 90
USABLE_SPACE_MB = 1500
MAX_GROWTH_MB = 5
BLOCK_COUNT = DURATION_S * DEFAULT_RIG.sensor.spi_clock_hz / 8 / BLOCK_BYTES


def main() -> None:
    print_heading(
        f"Eight hours on emulated chips at {SPEED} times real time, the disk's reserve reached at {USABLE_SPACE_MB} MB"
    )
    with tempfile.TemporaryDirectory() as directory_name:
        detected_count, stored_count, dropped_count, growth_mb, memory_mb, counters = run_endurance_test(
            Path(directory_name), get_default_model(Path(directory_name)), DURATION_S, SPEED, USABLE_SPACE_MB
        )
    report_metric("hits detected", f"{detected_count:,}")
    report_metric(
        "stored, and counted as lost",
        f"{stored_count:,} and {dropped_count:,}",
        "all of them",
        stored_count + dropped_count == detected_count,
    )
    report_metric("stored without a waveform, past the reserve", f"{counters.get('unrecorded_waveforms', 0):,}")
    report_metric("blocks dropped and counted at this speed", f"{counters.get('blocks', 0) / BLOCK_COUNT:.1%}")
    report_metric(
        "memory, second quarter to last", f"{growth_mb:+.1f} MB", f"under {MAX_GROWTH_MB} MB", growth_mb < MAX_GROWTH_MB
    )
    report_metric("memory at its highest, both processes", f"{memory_mb:.0f} MB")


if __name__ == "__main__":
    run_benchmark(main)
