"""Measures `hit2flux analyze` on a simulated eight-hour run."""

import json
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.inputs import STEP_LEVELS_W_CM2, write_stepped_run
from benchmarks.report import print_heading, report_metric, run_benchmark, run_command

HOLD_S = 1200


def main() -> None:
    print_heading("Analysis of a simulated eight-hour run")
    with tempfile.TemporaryDirectory() as temp_directory:
        run_path, report_path = Path(temp_directory, "long.run"), Path(temp_directory, "report.html")
        write_stepped_run(run_path, STEP_LEVELS_W_CM2, HOLD_S)
        for label, options in (
            ("analyze", ()),
            ("analyze --report -o", ("--report", report_path, "-o", Path(temp_directory, "out"))),
        ):
            cost = run_command("host", "analyze", run_path, "--json", *options)
            report_metric(
                f"{label}: time", f"{cost.wall_s:.1f} s ({cost.cpu_s:.1f} s of CPU)", "under 5 s", cost.wall_s < 5
            )
            report_metric(f"{label}: memory", f"{cost.peak_mb:.0f} MB", "under 400 MB", cost.peak_mb < 400)
        size_mb = report_path.stat().st_size / 1e6
    report_metric("Report", f"{size_mb:.2f} MB", "under 5 MB", size_mb < 5)
    means = np.array([plateau["flux_w_cm2"] for plateau in json.loads(cost.stdout)["runs"][0]["plateaus"]])
    report_metric("Plateaus", str(means.size), str(len(STEP_LEVELS_W_CM2)), means.size == len(STEP_LEVELS_W_CM2))
    if means.size == len(STEP_LEVELS_W_CM2):
        error = np.abs(means / STEP_LEVELS_W_CM2 - 1).max()
        report_metric("Largest error of a plateau's mean", f"{error:.2%}", "under 1 %", error < 0.01)


if __name__ == "__main__":
    run_benchmark(main)
