"""The live loop's processor time, memory and latency at the maximum hit rate: `python -m benchmarks.live [MODEL]`."""

import os
import re
import select
import tempfile
import time
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import msgspec
import numpy as np

from benchmarks.default_model import get_default_model
from benchmarks.report import print_heading, report_metric, run_benchmark
from edge.drivers.adc import Adc
from edge.drivers.probes import POLL_INTERVAL_S, ProbeReader
from edge.emulation.board import EmulatedBoard, EmulatedSpi
from edge.emulation.clocks import SteppedClock
from edge.emulation.scenario import DEFAULT_RIG, Scenario
from edge.emulation.thermocouples import BridgeBus
from edge.runs import Run
from tests.support.live_process import (
    MAX_HIT_RATE_RIG_TEXT,
    get_child_pids,
    get_cpu_time_s,
    get_memory_mb,
    start_runtime,
    wait_for_status,
)

WARM_UP_S = 5
MEASURED_S = 60
# The emulated ADC replays one second of signal, which costs far less than generating it.
SCENARIO = "repeat_blocks = 25\nload = [[0, 100], [1, 100]]\n"


class RuntimeCost(NamedTuple):
    cores: float
    memory_mb: float
    latency_ms: float
    predictions_hz: float
    dropped: str


def measure_cost(directory: Path, model: Path, use_console: bool) -> RuntimeCost:
    directory.mkdir()
    controller_fd, device_fd = os.openpty()
    options = ["--model", model, "--duration", WARM_UP_S + MEASURED_S + 2] + (
        ["--console", os.ttyname(device_fd)] if use_console else []
    )
    with start_runtime(directory, *options, rig=MAX_HIT_RATE_RIG_TEXT, scenario=SCENARIO) as process:
        wait_for_status(directory / "state", lambda status: status.time_s >= WARM_UP_S)
        pids = [process.pid, *get_child_pids(process.pid)]
        start_s, initial_cpu_s, peak_mb = time.monotonic(), sum(map(get_cpu_time_s, pids)), 0.0
        while (elapsed_s := time.monotonic() - start_s) < MEASURED_S:
            time.sleep(0.5)
            while select.select([controller_fd], [], [], 0)[0]:
                os.read(controller_fd, 1 << 16)
            peak_mb = max(peak_mb, sum(map(get_memory_mb, pids)))
        cores = (sum(map(get_cpu_time_s, pids)) - initial_cpu_s) / elapsed_s
        assert process.wait() == 0, (directory / "err").read_text()
    os.close(controller_fd)
    os.close(device_fd)
    (latency_ms,) = map(float, re.findall(r"within ([\d.]+) ms", (directory / "err").read_text()))
    with Run(next((directory / "runs").iterdir())) as run:
        time_s, flux = run.columns("time_s", "flux_w_cm2")
        counters = run.info.notes["counters"]
    dropped = ", ".join(f"{count} {name}" for name, count in counters.items() if name not in ("hits", "cut_hits"))
    return RuntimeCost(cores, peak_mb, latency_ms, np.isfinite(flux).sum() / time_s[-1], dropped or "nothing")


def measure_emulator_cores(duration_s: float = 15) -> float:
    """Return the fraction of a core spent inside the emulated system calls, at the live loop's rate."""
    cpu_time_s = 0.0

    def patch_with_timer(owner: type, name: str) -> Any:
        call: Callable[..., object] = getattr(owner, name)

        def call_with_timer(*arguments: object) -> object:
            nonlocal cpu_time_s
            start_s = time.thread_time()
            result = call(*arguments)
            cpu_time_s += time.thread_time() - start_s
            return result

        return mock.patch.object(owner, name, call_with_timer)

    scenario, clock = msgspec.convert(tomllib.loads(SCENARIO), Scenario), SteppedClock()
    board = EmulatedBoard(DEFAULT_RIG, scenario, clock)
    adc, probes = Adc(board, *DEFAULT_RIG.sensor.adc), ProbeReader(board, DEFAULT_RIG)
    while clock.get_time_s() < WARM_UP_S:
        adc.read()
    poll_s = clock.get_time_s()
    with (
        patch_with_timer(EmulatedSpi, "ioctl"),
        patch_with_timer(BridgeBus, "write"),
        patch_with_timer(BridgeBus, "read"),
    ):
        while clock.get_time_s() < WARM_UP_S + duration_s:
            time.sleep(adc.read().duration_s)
            if clock.get_time_s() >= poll_s:
                poll_s += POLL_INTERVAL_S
                probes.read()
    return cpu_time_s / duration_s


def main() -> None:
    print_heading("The live loop on emulated chips at 781,250 S/s, predicting and recording")
    with tempfile.TemporaryDirectory() as directory_name:
        model = get_default_model(Path(directory_name))
        cost = measure_cost(Path(directory_name, "plain"), model, use_console=False)
        emulator_cores = measure_emulator_cores()
        console_cost = measure_cost(Path(directory_name, "console"), model, use_console=True)
    cores, memory_mb, latency_ms, rate_hz, dropped = cost
    report_metric("hits predicted and recorded", f"{rate_hz:.0f} a second", "at least 120", rate_hz >= 120)
    report_metric("dropped", dropped)
    report_metric("processor, both processes", f"{cores:.1%} of a core")
    report_metric(
        "  less the emulator's own", f"{cores - emulator_cores:.1%}", "at most 5 %", cores - emulator_cores <= 0.05
    )
    report_metric("  the same, with a serial console too", f"{console_cost.cores - emulator_cores:.1%}")
    report_metric(
        "resident memory, both processes and the emulator", f"{memory_mb:.0f} MB", "under 150 MB", memory_mb < 150
    )
    report_metric(
        "block's arrival to its last prediction, 99th percentile", f"{latency_ms} ms", "at most 5 ms", latency_ms <= 5
    )
    report_metric("  the same, with a serial console too", f"{console_cost.latency_ms} ms")


if __name__ == "__main__":
    run_benchmark(main)
