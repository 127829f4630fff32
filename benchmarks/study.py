"""Times the default study on the demo's simulated runs, with their hydrophone recordings."""

import csv
import tempfile
from pathlib import Path

from benchmarks.report import print_heading, report_metric, run_benchmark, run_command

TIME_LIMIT_S = 15 * 60
REPORTED_EXPERIMENTS = (
    "AE bands edge 25",
    "AE bands ridge 25",
    *(f"AE spectrum {model} 25" for model in ("lstm", "cnn", "mlp")),
    "AE spectrum gp 1",
    "hydrophone spectrum lstm 25",
)


def main() -> None:
    print_heading("The default study, on simulated runs")
    with tempfile.TemporaryDirectory() as temp_name:
        training_directory, test_directory, output_directory = (
            Path(temp_name, name) for name in ("train", "test", "study")
        )
        run_command("host", "simulate", training_directory, "--runs", 5, "--seed", 1, "--hydrophone")
        run_command("host", "simulate", test_directory, "--runs", 3, "--seed", 2, "--hydrophone")
        command = (
            "compare",
            training_directory,
            "--test",
            test_directory,
            "--hydrophone",
            training_directory / "hydrophone",
            test_directory / "hydrophone",
        )
        first_cost, cached_cost = (run_command("host", *command, "-o", output_directory, "--jobs", 2) for _ in range(2))
        with (output_directory / "results.csv").open() as file:
            rows = {"{sensor} {input} {model} {window}".format(**row): row for row in csv.DictReader(file)}
    report_metric(
        f"{len(rows)} experiments, two at a time",
        f"{first_cost.wall_s:.0f} s ({first_cost.cpu_s:.0f} s of CPU)",
        f"under {TIME_LIMIT_S} s",
        first_cost.wall_s < TIME_LIMIT_S,
    )
    report_metric("Peak memory of the largest process", f"{first_cost.peak_mb:.0f} MB")
    report_metric(
        "The same command again, from the cache",
        f"{cached_cost.wall_s:.0f} s",
        "the same results",
        cached_cost.stdout == first_cost.stdout,
    )
    for name in REPORTED_EXPERIMENTS:
        report_metric(name, f"R² {float(rows[name]['r2']):.3f}, MSE {float(rows[name]['mse']):.1f}")


if __name__ == "__main__":
    run_benchmark(main)
