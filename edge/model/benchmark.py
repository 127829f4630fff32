"""Times the predictor on this machine, one hit at a time on one thread."""

import platform
import re
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from edge.model.file import Model
from edge.model.network import INTERPRETER
from edge.model.predictor import Predictor
from edge.signal.hit import Hit

MAX_HIT_RATE_HZ = 125  # one hit every maximum duration plus lockout
THROUGHPUT_FACTOR = 2  # the same core also detects, records and reports


def time_calls(*jobs: tuple[Callable[[Any], object], Sequence[Any]], seconds: float = 2.0) -> list[tuple[float, float]]:
    """Return the median and 99th percentile call time, in µs, of each (function, arguments) pair in `jobs`.

    The jobs are interleaved for `seconds`, so that a change in CPU speed affects all equally. The first round is a
    warm-up.
    """
    durations_by_job: list[list[int]] = [[] for _ in jobs]
    deadline_s, round_count = time.monotonic() + seconds, 0
    while round_count < 2 or time.monotonic() < deadline_s:
        for (function, arguments), durations_ns in zip(jobs, durations_by_job, strict=True):
            for argument in arguments:
                start_ns = time.perf_counter_ns()
                function(argument)
                if round_count:
                    durations_ns.append(time.perf_counter_ns() - start_ns)
        round_count += 1
    return [
        (float(np.median(durations_ns)) / 1e3, float(np.percentile(durations_ns, 99)) / 1e3)
        for durations_ns in durations_by_job
    ]


def benchmark_model(model: Model) -> dict[str, Any]:
    """Return the per-hit time (µs), throughput and peak memory (MB) of `model`, under the keys of `bench --json`."""
    acquisition = model.manifest.acquisition
    hit_count = min(64, max((1 << 22) // acquisition.samples_per_hit, 4))
    waveforms = np.random.default_rng(0).normal(0, 20, (hit_count, acquisition.samples_per_hit)).astype(np.int16)
    hits = [Hit(0.0, waveform, acquisition.step_v or 3e-4) for waveform in waveforms]
    predictor = Predictor(model, acquisition)
    for _ in range(model.manifest.window):
        predictor.predict(hits[0])
    (hit_us, hit_p99_us), (rfft_us, _) = time_calls((predictor.predict, hits), (np.fft.rfft, list(waveforms)))
    return {
        "hit_us": hit_us,
        "hit_p99_us": hit_p99_us,
        "rfft_us": rfft_us,
        "hits_per_s": 1e6 / hit_us,
        "keeps_up": 1e6 / hit_us >= THROUGHPUT_FACTOR * MAX_HIT_RATE_HZ,
        "rss_mb": _read_peak_memory_mb(),
        "samples_per_hit": acquisition.samples_per_hit,
        "machine": platform.machine(),
        "interpreter": INTERPRETER,
    }


def format_metrics(metrics: dict[str, Any]) -> str:
    """Return `metrics`, from `benchmark_model`, as text."""
    verdict = "sufficient" if metrics["keeps_up"] else "insufficient; train the edge preset, or a narrower network"
    memory_line = "" if metrics["rss_mb"] is None else f"Peak memory: {metrics['rss_mb']:.0f} MB.\n"
    return (
        f"On this {metrics['machine']} machine, with {metrics['interpreter']}, one thread:\n"
        f"A hit of {metrics['samples_per_hit']} samples takes {metrics['hit_us']:,.1f} µs "
        f"({metrics['hit_p99_us']:,.1f} µs at the 99th percentile); "
        f"numpy's FFT of it takes {metrics['rfft_us']:.1f} µs.\n"
        f"{memory_line}Throughput is {metrics['hits_per_s']:,.0f} hits/s, "
        f"and {THROUGHPUT_FACTOR * MAX_HIT_RATE_HZ} is required "
        f"({THROUGHPUT_FACTOR} × the maximum hit rate): {verdict}."
    )


def _read_peak_memory_mb() -> float | None:
    """Return the peak RSS, on Linux only. getrusage is unsuitable: its peak is inherited from the parent process."""
    if sys.platform != "linux":
        return None
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6
