"""The serial console at 120 hits/s: bandwidth use, alarm latency and the monitor's recovery time.

The chips are emulated. The null modem is two pseudo-terminals, with a relay that is throttled to 115,200 baud.
"""

import fcntl
import math
import os
import random
import re
import select
import statistics
import struct
import subprocess
import sys
import tempfile
import termios
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from benchmarks.report import print_heading, report_metric, run_benchmark, run_command
from edge.console.commands import Command, CommandName
from edge.console.control_socket import send_command
from edge.console.protocol import BITS_PER_BYTE, FluxMessage, decode_line
from edge.errors import UserError
from edge.runs import Run
from edge.status import Status
from edge.system.state_directory import read_heartbeat
from firmware_tools.monitor.serial_connection import SerialConnection
from firmware_tools.monitor.session import MonitorSession
from firmware_tools.monitor.state import STALE_TIMEOUT_S, MonitorState
from tests.support.live_process import MAX_HIT_RATE_RIG_TEXT, start_runtime, wait_until
from tests.support.null_modem import NullModem

BAUD = 115_200
ALARM_COUNT = 20
FIRST_ALARM_S = 8.0
ALARM_INTERVAL_S = 3.07  # not a multiple of the status or frame interval
PROBE_FAULT_DURATION_S = 1.2
TRIAL_COUNT = 5
LINK_FAULT_DURATION_S = 3.0
RECOVERY_TIMEOUT_S = 30.0

RIG_TEXT = f"{MAX_HIT_RATE_RIG_TEXT}[alarms]\nsensor_timeout_s = 0.5\n"
BOILING_SCENARIO = "load = [[0, 100], [600, 100]]\nrepeat_blocks = 50\n"
BANNER_PATTERN = re.compile(rb"ALARM: [a-z_, ]*probes_lost")


def estimate_runtime_start_s(state_dir: Path) -> float:
    """Return the monotonic time of the runtime clock's zero. The error is the shortest heartbeat write latency."""
    estimates_s = []
    for _ in range(4):
        heartbeat = wait_until(lambda: read_heartbeat(state_dir))
        estimates_s.append(heartbeat.written_s - heartbeat.status.time_s)
        time.sleep(1)
    return min(estimates_s)


def measure_bandwidth_and_alarm_latency(directory: Path, model_path: Path) -> None:
    """Open a thermocouple circuit repeatedly, and time each alarm until its banner reaches a 200x50 terminal."""
    fault_starts_s = [FIRST_ALARM_S + index * ALARM_INTERVAL_S for index in range(ALARM_COUNT)]
    scenario = BOILING_SCENARIO + "".join(
        f'[[faults]]\nkind = "probe_open"\nstart_s = {start_s}\nend_s = {start_s + PROBE_FAULT_DURATION_S}\n'
        for start_s in fault_starts_s
    )
    master_fd, slave_fd = os.openpty()
    fcntl.ioctl(slave_fd, termios.TIOCSWINSZ, struct.pack("4H", 50, 200, 0, 0))
    banner_times_s = []
    with (
        NullModem(directory / "pi", directory / "laptop", BAUD) as modem,
        start_runtime(
            directory, "--console", modem.pi.path, "--model", model_path, rig=RIG_TEXT, scenario=scenario
        ) as runtime,
    ):
        runtime_start_s = estimate_runtime_start_s(directory / "state")
        duration_s = runtime_start_s + fault_starts_s[-1] + ALARM_INTERVAL_S - time.monotonic()
        command = [sys.executable, "-m", "host", "monitor", str(modem.laptop.path), f"--duration={duration_s}"]
        environment = os.environ | {"TERM": "xterm-256color", "COLUMNS": "200", "LINES": "50"}
        ack_times_s = [start_s + PROBE_FAULT_DURATION_S + 0.7 for start_s in fault_starts_s]
        monitor_start_s, initial_byte_count = time.monotonic(), modem.pi_byte_count
        with subprocess.Popen(command, stdin=slave_fd, stdout=slave_fd, stderr=slave_fd, env=environment) as monitor:
            while monitor.poll() is None:
                if select.select([master_fd], [], [], 0.02)[0] and BANNER_PATTERN.search(os.read(master_fd, 1 << 16)):
                    banner_times_s.append(time.monotonic() - runtime_start_s)
                if ack_times_s and time.monotonic() - runtime_start_s > ack_times_s[0]:
                    del ack_times_s[0]
                    with suppress(UserError):  # other alarms stay latched: these hits are out of distribution
                        send_command(directory / "state", Command(CommandName.ACK))
        bytes_per_s = (modem.pi_byte_count - initial_byte_count) / (time.monotonic() - monitor_start_s)
        runtime.terminate()
        runtime.wait()
    os.close(master_fd)
    os.close(slave_fd)

    with Run(next((directory / "runs").glob("*.run"))) as run:
        (hit_times_s,) = run.columns("time_s")
        alarm_times_s = [event.time_s for event in run.events() if event.text.startswith("probes_lost")]
    latencies_ms = [
        1e3 * (min((banner_s for banner_s in banner_times_s if banner_s >= alarm_s), default=math.inf) - alarm_s)
        for alarm_s in alarm_times_s
        # Exclude an alarm if the previous alarm's banner was still displayed.
        if not any(alarm_s - 0.5 < banner_s < alarm_s for banner_s in banner_times_s)
    ]
    utilization = bytes_per_s * BITS_PER_BYTE / BAUD
    report_metric("Hit rate", f"{hit_times_s.size / (hit_times_s[-1] - hit_times_s[0]):.0f} hits/s")
    report_metric("Bandwidth used, with an alarm every 3 s", f"{utilization:.1%}", "under 50%", utilization < 0.5)
    report_metric(
        f"Latency from alarm to dashboard banner ({len(latencies_ms)} alarms)",
        f"median {statistics.median(latencies_ms):.0f}, maximum {max(latencies_ms):.0f} ms",
        "200 ms",
        max(latencies_ms) <= 200 and len(latencies_ms) >= ALARM_COUNT / 2,
    )


class RecoveryHarness:
    """Injects link faults into `modem`, and records what the Pi sent and what `session` accepted.

    Each `measure_*` method returns the seconds from the end of its fault to the next accepted status.
    """

    def __init__(self, modem: NullModem, session: MonitorSession) -> None:
        self._modem, self._session = modem, session
        self._rng = random.Random(0)
        self.accepted_readings: list[tuple[float, Status | FluxMessage]] = []
        self.sent_chunks: list[tuple[float, bytes]] = []
        modem.on_pi_data = lambda data: self.sent_chunks.append((time.monotonic(), data))

    def poll_until(self, condition: Callable[[], bool]) -> None:
        """Poll the session until `condition` returns True."""
        while not condition():
            entries = self._session.poll_entries()
            self.accepted_readings += [
                (time.monotonic(), entry) for entry in entries if isinstance(entry, Status | FluxMessage)
            ]

    def poll_for(self, duration_s: float) -> None:
        """Poll the session for `duration_s` seconds."""
        deadline_s = time.monotonic() + duration_s
        self.poll_until(lambda: time.monotonic() > deadline_s)

    def measure_recovery_s(self, start_s: float) -> float:
        """Return the seconds from `start_s` until a status is accepted, when the dashboard shows values again."""
        deadline_s = start_s + RECOVERY_TIMEOUT_S
        self.poll_until(lambda: self._session.state.last_status_time_s > start_s or time.monotonic() > deadline_s)
        return time.monotonic() - start_s

    def measure_noise_recovery_s(self) -> float:
        """Replace 1 % of the bytes with random values."""

        def corrupt_byte(byte: int) -> int:
            return self._rng.randrange(256) if self._rng.random() < 0.01 else byte

        return self._measure_corruption_recovery_s(lambda data: bytes(map(corrupt_byte, data)))

    def measure_truncation_recovery_s(self) -> float:
        """Truncate every chunk at a random offset."""
        return self._measure_corruption_recovery_s(lambda data: data[: self._rng.randrange(len(data))])

    def measure_disconnection_recovery_s(self) -> float:
        """Disconnect and reconnect the workstation's port."""
        self._modem.disconnect_laptop()
        self.poll_for(LINK_FAULT_DURATION_S + self._rng.random())
        self._modem.laptop.connect()
        return self.measure_recovery_s(time.monotonic())

    def measure_suspension_recovery_s(self) -> float:
        """Stop reading the port, so that its buffer fills with stale data."""
        time.sleep(2 * LINK_FAULT_DURATION_S + self._rng.random())
        return self.measure_recovery_s(time.monotonic())

    def count_invalid_readings(self) -> int:
        """Return the number of accepted readings that the Pi never sent, or sent over `STALE_TIMEOUT_S` earlier."""
        send_times_s: dict[str, float] = {}
        remainder = b""
        for sent_s, data in self.sent_chunks:
            *raw_lines, remainder = (remainder + data).split(b"\n")
            send_times_s |= {repr(line.message): sent_s for line in map(decode_line, raw_lines) if line}
        return sum(
            accepted_s - send_times_s.get(repr(reading), -math.inf) > STALE_TIMEOUT_S
            for accepted_s, reading in self.accepted_readings
        )

    def _measure_corruption_recovery_s(self, corrupt_data: Callable[[bytes], bytes]) -> float:
        original_function, self._modem.corrupt_data = self._modem.corrupt_data, corrupt_data
        self.poll_for(LINK_FAULT_DURATION_S + self._rng.random())
        self._modem.corrupt_data = original_function
        return self.measure_recovery_s(time.monotonic())


def measure_recovery(directory: Path, model_path: Path) -> None:
    """Report the monitor's longest recovery time after each link fault and after a runtime restart."""
    state = MonitorState(span_s=120)
    with (
        NullModem(directory / "pi", directory / "laptop", BAUD) as modem,
        closing(SerialConnection(str(modem.laptop.path), BAUD)) as connection,
    ):
        harness = RecoveryHarness(modem, MonitorSession(connection, state))
        measurements = {
            "noise in 1% of bytes": harness.measure_noise_recovery_s,
            "truncated lines": harness.measure_truncation_recovery_s,
            "disconnection": harness.measure_disconnection_recovery_s,
            "a suspended reader": harness.measure_suspension_recovery_s,
        }
        restart_label = "a killed runtime's restart, from its first byte"
        recovery_times_s: dict[str, list[float]] = {label: [] for label in (*measurements, restart_label)}
        for _ in range(TRIAL_COUNT):
            harness.poll_for(LINK_FAULT_DURATION_S)
            chunk_count = len(harness.sent_chunks)
            with start_runtime(
                directory, "--console", modem.pi.path, "--model", model_path, rig=RIG_TEXT, scenario=BOILING_SCENARIO
            ) as runtime:
                harness.poll_until(lambda: len(harness.sent_chunks) > chunk_count or runtime.poll() is not None)  # noqa: B023
                first_byte_s, _ = harness.sent_chunks[chunk_count]
                recovery_times_s[restart_label].append(harness.measure_recovery_s(first_byte_s))
                for label, measure_recovery_s in measurements.items():
                    recovery_times_s[label].append(measure_recovery_s())
    for label, times_s in recovery_times_s.items():
        maximum_s = max(times_s)
        report_metric(f"Recovery after {label}", f"maximum of {TRIAL_COUNT}: {maximum_s:.2f} s", "2 s", maximum_s <= 2)
    invalid_count, reading_count = harness.count_invalid_readings(), len(harness.accepted_readings)
    report_metric(
        "Incorrect or stale readings shown", f"{invalid_count} of {reading_count}", "none", invalid_count == 0
    )
    report_metric("Lines counted by the monitor", f"{state.lost_line_count} lost, {state.corrupt_line_count} corrupt")


def main() -> None:
    print_heading("The serial console, on emulated chips and a pseudo-terminal null modem")
    with tempfile.TemporaryDirectory() as temp_directory:
        directory, model_path = Path(temp_directory), Path(temp_directory, "simulated.model")
        run_command("host", "simulate", directory / "training", "--runs", 1)
        run_command("host", "train", directory / "training", "-o", model_path, "--steps", 50)
        for run_measurement in (measure_bandwidth_and_alarm_latency, measure_recovery):
            measurement_directory = directory / run_measurement.__name__
            measurement_directory.mkdir()
            run_measurement(measurement_directory, model_path)


if __name__ == "__main__":
    run_benchmark(main)
