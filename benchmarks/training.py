"""Measures the time and memory of `demo`, and of `train` with its defaults."""

import json
import tempfile
from functools import partial
from itertools import cycle, islice
from pathlib import Path

from benchmarks.report import measure_in_ffts, print_heading, report_metric, run_benchmark, run_command
from edge.runs import Run, RunInfo, create_run

MAX_DEMO_S, MAX_TRAINING_FFTS = 45, 500_000


def write_runs(directory: Path, sources: list[Path], hit_count: int) -> Path:
    """Write runs with `hit_count` hits in all to `directory`, by repeating each of `sources`. Returns `directory`."""
    for source in sources:
        with Run(source) as source_run:
            labelled_hits = list(zip(source_run.hits(), source_run.reference(), strict=True))
            info = RunInfo(acquisition=source_run.info.acquisition, origin="simulated")
        with create_run(directory / source.name, info) as writer:
            for index, (hit, label) in enumerate(islice(cycle(labelled_hits), hit_count // len(sources))):
                writer.add_hit(hit._replace(time_s=index / 10), label)
    return directory


def main() -> None:
    print_heading("The demo and training, on simulated runs")
    with tempfile.TemporaryDirectory() as temp_name:
        directory, demo_directory = Path(temp_name), Path(temp_name, "demo")
        wall_s = run_command("host", "demo", "--out", demo_directory).wall_s
        r2 = json.loads(
            run_command("host", "evaluate", demo_directory / "demo.model", demo_directory / "test", "--json").stdout
        )["r2"]
        size_kb = (demo_directory / "demo.model").stat().st_size / 1000
        report_metric("demo", f"{wall_s:.0f} s", f"at most {MAX_DEMO_S} s", wall_s <= MAX_DEMO_S)
        report_metric("  R² on its held-out runs", f"{r2:.3f}", "at least 0.95", r2 >= 0.95)
        report_metric("  its model", f"{size_kb:.0f} kB", "at most 200 kB", size_kb <= 200)
        sources = sorted((demo_directory / "train").iterdir())
        small_runs, large_runs = (write_runs(directory / str(count), sources, count) for count in (8_000, 200_000))
        train = partial(run_command, "host", "train", "-o", directory / "flux.model")
        wall_s, fft_count = measure_in_ffts(lambda: train(small_runs).wall_s, repeat_count=3)
        report_metric(
            f"train, {len(sources)} runs and 8,000 hits",
            f"{wall_s:.1f} s, {fft_count / 1e6:.2f} million FFTs",
            f"at most {MAX_TRAINING_FFTS / 1e6} million",
            fft_count <= MAX_TRAINING_FFTS,
        )
        cost = train(large_runs)
        report_metric(
            "train, 200,000 hits", f"{cost.wall_s:.0f} s, {cost.peak_mb:.0f} MB", "under 2 GB", cost.peak_mb < 2000
        )


if __name__ == "__main__":
    run_benchmark(main)
