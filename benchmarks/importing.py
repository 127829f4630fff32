"""Imports of large lab files, SeqReg's preparation of the same exports, and `inspect` of a large run.

The files are synthetic, in the layout of the Hit2Flux lab's. They need 4 GB of temporary space.
"""

import os
import subprocess
import sys
import tempfile
import time
from datetime import timedelta
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.inputs import LEAD_S, check_labels, compute_flux, iter_hits, make_log_rows
from benchmarks.report import CommandCost, measure_in_ffts, print_heading, report_metric, run_benchmark, run_command
from tests.support import lab_files as lab

LOG_RATE_HZ = 3000
EXPORT_COUNT = 2000
DTA_HIT_COUNT = 50_000
MAX_FFTS_PER_HIT = 1.5
MAX_LOG_IMPORT_S = 30
MAX_MB = 400

_SEQREG_SCRIPT = "import sys; from seqreg.poolboiling import PrepareAE; PrepareAE(*sys.argv[1:])"


def _write_slow_log(path: Path, duration_s: float) -> Path:
    return lab.write_lvm(path, *make_log_rows(duration_s))


def _write_fast_log(path: Path, duration_s: float) -> Path:
    """Six columns at 3 kHz. No row repeats another, which is the slower case."""
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    with path.open("wb") as file:
        file.write(lab.format_lvm_header(lab.START - timedelta(seconds=LEAD_S), step_s=1 / LOG_RATE_HZ).encode())
        for first_s in range(0, int(duration_s), 10):
            time_s = first_s + np.arange(10 * LOG_RATE_HZ) / LOG_RATE_HZ
            celsius = (
                lab.compute_temperatures(compute_flux(time_s - LEAD_S, duration_s))
                + 1e-3 * np.sin(1e3 * time_s)[:, None]
            )
            columns = [pa.array(column).cast(pa.decimal128(12, 6)) for column in (time_s, *celsius.T)]
            pyarrow.csv.write_csv(pa.table(columns, names=["X_Value", *lab.NAMES]), file, options)
    return path


def _measure_import(source: Path, log: Path, output_path: Path, hit_count: int, duration_s: float) -> CommandCost:
    """Return the cost of importing `source` with `log`. Exit if a hit is missing or a label is wrong."""
    cost = run_command("host", "import", source, "-o", output_path, "--temperatures", log, "--rig", "paper")
    check_labels(output_path, hit_count, duration_s)
    return cost


def _format_cost(cost: CommandCost) -> str:
    return f"{cost.wall_s:.1f} s (CPU {cost.cpu_s:.1f} s), {cost.peak_mb:.0f} MB"


def _report_tenth(full_cost: CommandCost, tenth_cost: CommandCost, startup_s: float) -> None:
    time_fraction = (tenth_cost.wall_s - startup_s) / (full_cost.wall_s - startup_s)
    report_metric(
        "  a tenth of it; its share of the time, start-up left out",
        f"{tenth_cost.wall_s:.1f} s, {tenth_cost.peak_mb:.0f} MB; {time_fraction:.2f}",
        "about 0.1",
        0.05 <= time_fraction <= 0.2,
    )


def _measure_startup(directory: Path) -> float:
    """Report and return the wall time in seconds of an import of 10 hits."""
    source, log = lab.write_dta(directory / "a.DTA", iter_hits(10, 60)), _write_slow_log(directory / "t.lvm", 60)
    wall_s = min(_measure_import(source, log, directory / f"{attempt}.run", 10, 60).wall_s for attempt in range(3))
    report_metric("import, 10 hits: the start-up", f"{wall_s:.2f} s")
    return wall_s


def _measure_large_log(directory: Path, startup_s: float) -> None:
    costs = []
    for duration_s in (390, 3900):
        log, hit_count = _write_fast_log(directory / "t.lvm", duration_s), duration_s // 4
        source = lab.write_dta(directory / "a.DTA", iter_hits(hit_count, duration_s))
        costs.append(_measure_import(source, log, directory / f"log-{duration_s}.run", hit_count, duration_s))
    tenth_cost, cost = costs
    report_metric(
        f"import, {log.stat().st_size / 1e6:,.0f} MB .lvm",
        _format_cost(cost),
        f"{MAX_LOG_IMPORT_S} s, {MAX_MB} MB",
        cost.wall_s <= MAX_LOG_IMPORT_S and cost.peak_mb < MAX_MB,
    )
    _report_tenth(cost, tenth_cost, startup_s)


def _measure_large_dta(directory: Path, startup_s: float) -> None:
    costs = []
    for hit_count in (DTA_HIT_COUNT // 10, DTA_HIT_COUNT):
        duration_s, output_path = hit_count / 100, directory / f"dta-{hit_count}.run"
        source = lab.write_dta(directory / "a.DTA", iter_hits(hit_count, duration_s))
        log = _write_slow_log(directory / "t.lvm", duration_s)
        costs.append(_measure_import(source, log, output_path, hit_count, duration_s))
    tenth_cost, cost = costs
    label = f"import, {source.stat().st_size / 1e6:,.0f} MB .DTA"
    report_metric(label, _format_cost(cost), f"{MAX_MB} MB", cost.peak_mb < MAX_MB)

    def repeat_import() -> float:
        output_path.unlink()
        os.sync()
        return _measure_import(source, log, output_path, hit_count, duration_s).wall_s

    wall_s, fft_count = measure_in_ffts(repeat_import, repeat_count=5)
    report_metric(
        f"  its {DTA_HIT_COUNT:,} hits, start-up included: the best of five",
        f"{wall_s:.1f} s, {fft_count / DTA_HIT_COUNT:.2f} FFTs a hit",
        f"{MAX_FFTS_PER_HIT} FFTs",
        fft_count / DTA_HIT_COUNT <= MAX_FFTS_PER_HIT,
    )
    _report_tenth(cost, tenth_cost, startup_s)
    cost = run_command("host", "inspect", output_path)
    measured = f"{cost.wall_s:.2f} s (CPU {cost.cpu_s:.2f} s)"
    report_metric(f"inspect, {output_path.stat().st_size / 1e6:,.0f} MB run", measured, "under 1 s", cost.wall_s < 1)


def _measure_exports(directory: Path) -> None:
    hits = list(iter_hits(EXPORT_COUNT, 120))
    exports, table = lab.write_exports(directory / "exports", hits), lab.write_hit_table(directory / "run_7.TXT", hits)
    log = _write_slow_log(directory / "t.lvm", 120)
    import_cost = _measure_import(exports, log, directory / "exports.run", EXPORT_COUNT, 120)
    report_metric(f"import, {EXPORT_COUNT:,} exports", _format_cost(import_cost))
    if not find_spec("seqreg"):
        report_metric("  SeqReg's PrepareAE on the same files", "not run: pip install seqreg", "5 times as long", False)
        return
    start_s = time.perf_counter()
    subprocess.run(
        [sys.executable, "-c", _SEQREG_SCRIPT, table, f"{exports}/", log, f"{directory}/seqreg/", "run"], check=True
    )
    seqreg_s = time.perf_counter() - start_s
    ratio = seqreg_s / import_cost.wall_s
    report_metric(
        "  SeqReg's PrepareAE on the same files", f"{seqreg_s:.1f} s, {ratio:.1f} times", "5 times", ratio >= 5
    )


def main() -> None:
    print_heading("Importing synthetic lab files")
    with tempfile.TemporaryDirectory() as temp_directory:
        directory = Path(temp_directory)
        startup_s = _measure_startup(directory)
        _measure_large_log(directory, startup_s)
        _measure_large_dta(directory, startup_s)
        _measure_exports(directory)


if __name__ == "__main__":
    run_benchmark(main)
