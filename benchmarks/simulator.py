"""Compares the simulator with the Hit2Flux lab's public measurements: `python -m benchmarks.simulator [PLOT.png]`."""

import sys

import numpy as np
from matplotlib.figure import Figure

from benchmarks.report import print_heading, report_metric, run_benchmark
from edge.simulation.recording import AEWIN, record_hits
from tests.support.simulator_statistics import (
    CENTROID_KHZ,
    FLUX_W_CM2,
    HIT_RATE_HZ,
    RMS_MV,
    SAMPLE_RATE_HZ,
    SignalStatistics,
    make_steady_signal,
    measure_simulator,
)


def plot_statistics(statistics: SignalStatistics) -> Figure:
    """Return a figure of `statistics` against the published measurements, with one simulated waveform."""
    figure = Figure(figsize=(10, 5), layout="constrained")
    panels = figure.subplot_mosaic("abc;ddd")
    scaled_rms_mv = statistics.rms_mv * np.mean(RMS_MV) / statistics.rms_mv.mean()
    for axes, label, simulated, published in (
        (panels["a"], "hit rate, 1/s", statistics.hit_rate_hz, HIT_RATE_HZ),
        (panels["b"], "RMS, mV (scaled)", scaled_rms_mv, (FLUX_W_CM2, RMS_MV)),
        (panels["c"], "spectral centroid, kHz", statistics.centroid_khz, (FLUX_W_CM2, CENTROID_KHZ)),
    ):
        axes.plot(*published, "ko", label="measured")
        axes.plot(FLUX_W_CM2, simulated, label="simulated")
        axes.set(xlabel="heat flux, W/cm²", ylabel=label)
    panels["a"].legend(frameon=False)
    hit = next(record_hits(make_steady_signal(flux=100, seed=0), duration_s=10, digitizer=AEWIN))
    panels["d"].plot(
        np.arange(hit.waveform.size) / SAMPLE_RATE_HZ * 1e3, hit.waveform * hit.volts_per_count * 1e3, lw=0.6
    )
    panels["d"].set(xlabel="ms", ylabel="mV")
    panels["d"].set_title(
        "A simulated hit at 100 W/cm². A measured envelope varies between ±5 and ±12 mV", loc="left", size=10
    )
    return figure


def main() -> None:
    print_heading("The simulator at steady loads, the mean of 20 seeds (measured values in brackets)")
    statistics = measure_simulator(seeds=range(20), duration_s=10)
    for flux, centroid, (_, simulated, rate) in zip(FLUX_W_CM2, CENTROID_KHZ, np.transpose(statistics), strict=True):
        hit_rate_text = f"{rate:.1f} hits/s ({np.interp(flux, *HIT_RATE_HZ):.0f})"
        report_metric(f"{flux} W/cm²", f"{hit_rate_text}, centroid {simulated:.1f} kHz ({centroid})")
    if len(sys.argv) > 1:
        plot_statistics(statistics).savefig(sys.argv[1], dpi=90)


if __name__ == "__main__":
    run_benchmark(main)
