"""Test scenarios for the running program: short in tests/system, and at full length in benchmarks/."""

import time
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from edge.console.commands import Command, CommandName
from edge.console.control_socket import send_command
from edge.errors import UserError
from edge.recording.recorder import get_free_space_mb
from edge.runs import Run
from edge.system.state_directory import read_heartbeat
from tests.support.live_process import (
    MAX_HIT_RATE_RIG_TEXT,
    get_child_pids,
    get_memory_mb,
    is_process_alive,
    make_rig_text,
    start_runtime,
    wait_for_status,
    wait_until,
)


class KillResult(NamedTuple):
    run_count: int
    is_intact: bool
    lost_s: float
    orphan_count: int  # processes
    stray_file_count: int  # in the directory for runs, other than runs and their journals


def run_kill_test(directory, delay_s):
    """SIGKILL a runtime that records 120 hits a second, `delay_s` seconds after its capture process starts."""
    with start_runtime(directory, rig=MAX_HIT_RATE_RIG_TEXT) as process:
        child_pids = wait_until(lambda: get_child_pids(process.pid))
        time.sleep(delay_s)
        heartbeat = read_heartbeat(directory / "state")
        process.kill()
        killed_s = heartbeat.status.time_s + heartbeat.age_s if heartbeat else 0.0
    deadline_s = time.monotonic() + 20
    while any(map(is_process_alive, child_pids)) and time.monotonic() < deadline_s:
        time.sleep(0.02)
    files = list((directory / "runs").glob("*"))
    is_intact, last_s = True, 0.0
    run_paths = [file for file in files if file.suffix == ".run"]
    for path in run_paths:
        try:
            with Run(path) as run:
                hits = list(run.hits())
                is_intact = next(run.query("PRAGMA integrity_check")) == ("ok",) and all(
                    hit.waveform.size for hit in hits
                )
                last_s = min(hits[-1].time_s, run.temperatures().time_s[-1]) if hits else 0.0
        except UserError:
            is_intact = False
    stray_file_count = sum(file.suffix not in (".run", ".run-wal", ".run-shm") for file in files)
    return KillResult(
        len(run_paths), is_intact, max(killed_s - last_s, 0), sum(map(is_process_alive, child_pids)), stray_file_count
    )


class EnduranceResult(NamedTuple):
    detected_count: int
    stored_count: int
    dropped_count: int
    growth_mb: float  # of all processes, from the second quarter of the run to the last
    memory_mb: float
    counters: dict


def run_endurance_test(directory, model, duration_s, speed, usable_space_mb):
    """Record and predict at `speed` times real time. The disk reserve is reached after `usable_space_mb` MB."""
    rig = make_rig_text(f"[live]\ndisk_reserve_mb = {max(get_free_space_mb(directory) - usable_space_mb, 500)}\n")
    scenario = f"speed = {speed}\nrepeat_blocks = 100\nload = [[0, 100], [1, 100]]\n"
    memory_mb = []
    with start_runtime(directory, "--model", model, "--duration", duration_s, rig=rig, scenario=scenario) as process:
        pids = [process.pid, *wait_until(lambda: get_child_pids(process.pid))]
        while process.poll() is None:
            try:
                sizes_mb = list(map(get_memory_mb, pids))
                if all(sizes_mb):
                    memory_mb.append(sum(sizes_mb))
            except OSError:
                pass  # the process is exiting
            time.sleep(0.25)
        assert process.returncode == 0, (directory / "err").read_text()
    quarters = [float(np.median(quarter)) for quarter in np.array_split(memory_mb, 4)]
    (path,) = (directory / "runs").iterdir()
    with Run(path) as run:
        counters = run.info.notes["counters"]
        dropped_count = counters.get("unrecorded_hits", 0)
        return EnduranceResult(
            counters["hits"], len(run), dropped_count, quarters[3] - quarters[1], max(memory_mb), counters
        )


CYCLE_PERIOD_S = 8
WALL_LIMIT_C = 135
FLUX_LIMIT_W_CM2 = 130


def measure_trip_delays_s(directory, model, alarm, cycle_count):
    """Cycle the flux across a limit, arming at each minimum. Returns each trip's delay, from the recorded run.

    A delay starts with the first thermocouple reading or hit that exceeds the limit. It ends at the trip's event,
    which is timestamped after the pin has gone low. The wall limit is tested at a hit rate of 120 a second.
    """
    warn_only_settings = '[alarms]\nsensor_timeout_s = 10\nwarn_only = ["ae_lost", "disagreement", "flux_near"]\n'
    rig = {
        "wall_limit": f"{MAX_HIT_RATE_RIG_TEXT}{warn_only_settings}wall_limit_c = {WALL_LIMIT_C}\n",
        "flux_limit": make_rig_text(f"{warn_only_settings}flux_limit_w_cm2 = {FLUX_LIMIT_W_CM2}\n"),
    }[alarm]
    cycle_points = (0, 80), (4.5, 80), (5, 165), (7.5, 165)
    load = [
        [CYCLE_PERIOD_S * cycle_index + time_s, flux]
        for cycle_index in range(cycle_count + 1)
        for time_s, flux in cycle_points
    ]
    state_dir = directory / "state"
    with start_runtime(directory, "--model", model, rig=rig, scenario=f"load = {load}") as process:
        for cycle_index in range(cycle_count):
            wait_for_status(state_dir, lambda status, due_s=CYCLE_PERIOD_S * cycle_index + 4: status.time_s >= due_s)
            for name in (CommandName.ACK, CommandName.ARM):
                with suppress(UserError):  # `ack` names warnings that are still present
                    send_command(state_dir, Command(name))
        wait_for_status(state_dir, lambda status: status.time_s >= CYCLE_PERIOD_S * cycle_count)
        process.terminate()
        process.wait()
    with Run(next((directory / "runs").iterdir())) as run:
        events = run.events()
        if alarm == "wall_limit":
            time_s, _, _, wall_c = run.temperatures()
            exceeded_s = time_s[2:][np.median([wall_c[:-2], wall_c[1:-1], wall_c[2:]], axis=0) >= WALL_LIMIT_C]
        else:
            time_s, high_w_cm2 = run.columns("time_s", "high_w_cm2")
            exceeded_s = time_s[high_w_cm2 >= FLUX_LIMIT_W_CM2]
    armed_s = np.array([event.time_s for event in events if event.text.startswith("Armed")])
    tripped_s = [event.time_s for event in events if event.text.startswith(f"Tripped by {alarm}")]
    in_flight_s = 0.1  # a hit from just before the arming may be evaluated after it
    return [trip_s - exceeded_s[exceeded_s > armed_s[armed_s < trip_s][-1] - in_flight_s][0] for trip_s in tripped_s]
