"""Data loss from SIGKILL during a recording: `python -m benchmarks.kills`."""

import random
import tempfile
from pathlib import Path

from benchmarks.report import print_heading, report_metric, run_benchmark
from tests.support.process_scenarios import run_kill_test

KILL_COUNT = 100
MAX_DELAY_S = 4.5  # from the start of the capture process, so some kills fall while the run is being created


def main() -> None:
    print_heading(f"{KILL_COUNT} kills at random moments, while recording 120 hits a second from emulated chips")
    rng, results = random.Random(0), []
    for _ in range(KILL_COUNT):
        with tempfile.TemporaryDirectory() as directory_name:
            results.append(run_kill_test(Path(directory_name), rng.uniform(0, MAX_DELAY_S)))
    run_count, corrupt_count = (
        sum(result.run_count for result in results),
        sum(not result.is_intact for result in results),
    )
    lost_s, orphan_count = max(result.lost_s for result in results), sum(result.orphan_count for result in results)
    report_metric(
        f"runs that do not open whole, of the {run_count} that had begun", str(corrupt_count), "0", not corrupt_count
    )
    report_metric("lost from a run's end, at worst", f"{lost_s:.2f} s", "at most 1 s", lost_s <= 1)
    report_metric("processes left behind", str(orphan_count), "0", not orphan_count)
    report_metric(
        "files left that are not runs or their journals", str(sum(result.stray_file_count for result in results))
    )


if __name__ == "__main__":
    run_benchmark(main)
