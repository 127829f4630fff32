"""The runtime as a service: real processes and threads, in real time, on emulated chips."""

import os
import signal
import socket
import subprocess
import sys

import pytest

from edge.console.commands import Command, CommandName, encode_command
from edge.console.control_socket import send_command
from edge.console.protocol import ReplyMessage, decode_line
from edge.errors import UserError
from edge.runs import Run
from edge.system.state_directory import hold_heater_lock, read_heartbeat
from tests.support.live_process import (
    MAX_HIT_RATE_RIG_TEXT,
    get_child_pids,
    is_process_alive,
    make_rig_text,
    start_runtime,
    wait_for_status,
    wait_until,
)
from tests.support.process_scenarios import measure_trip_delays_s, run_endurance_test, run_kill_test

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses /proc and POSIX signals")

# CPU starvation on the test machine must not cause a sensor timeout.
LONG_TIMEOUT_RIG_TEXT = make_rig_text("[alarms]\nsensor_timeout_s = 10\n")


def make_crisis_scenario_text(crisis_s):
    return f"load = [[0, 150], [{crisis_s}, 160]]\ncrisis = true\n"


def arm_interlock(state):
    def try_arming():
        try:
            return send_command(state, Command(CommandName.ARM))
        except UserError:
            return None  # still starting

    wait_until(try_arming)


def read_event_texts(directory):
    (path,) = (directory / "runs").iterdir()
    with Run(path) as run:
        return [event.text for event in run.events()]


@pytest.mark.parametrize("signal_name", ["SIGTERM", "SIGINT", "SIGHUP"])
def test_a_signal_stops_the_runtime_cleanly_with_the_heater_off(tmp_path, signal_name):
    state = tmp_path / "state"
    with start_runtime(
        tmp_path, rig=LONG_TIMEOUT_RIG_TEXT, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL)
    ) as process:
        arm_interlock(state)
        with pytest.raises(UserError, match="armed"), hold_heater_lock(state):
            pass
        wait_for_status(state, lambda status: status.interlock == "armed")
        assert read_heartbeat(state).pid == process.pid
        (capture_pid,) = get_child_pids(process.pid)
        process.send_signal(getattr(signal, signal_name))
        assert process.wait(30) == 0
    assert not is_process_alive(capture_pid)
    assert read_heartbeat(state) is None
    assert read_event_texts(tmp_path)[-1] == "Stopping: the heater is off."


def test_ctrl_z_does_not_suspend_the_runtime(tmp_path):
    with start_runtime(tmp_path, process_group=0) as process:  # the kernel ignores SIGTSTP in an orphaned group
        before = wait_for_status(tmp_path / "state")
        process.send_signal(signal.SIGTSTP)
        assert wait_for_status(tmp_path / "state", lambda status: status.time_s > before.time_s + 1.5)


def test_a_killed_capture_process_trips_and_ends_the_run(tmp_path):
    with start_runtime(tmp_path, rig=LONG_TIMEOUT_RIG_TEXT) as process:
        arm_interlock(tmp_path / "state")
        os.kill(get_child_pids(process.pid)[0], signal.SIGKILL)
        assert process.wait(30) == 1
    assert {"ae_lost: The capture process died.", "Tripped by ae_lost: the heater is off."} < set(
        read_event_texts(tmp_path)
    )
    assert "Error: The capture process died" in (tmp_path / "err").read_text()


def test_the_watchdog_is_notified_only_while_data_is_processed(tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("")
        systemd.settimeout(60)
        environment = os.environ | {"NOTIFY_SOCKET": "@" + systemd.getsockname()[1:].decode()}
        with start_runtime(tmp_path, env=environment) as process:
            assert [systemd.recv(99), systemd.recv(99)] == [b"READY=1\nWATCHDOG=1", b"WATCHDOG=1"]
            (capture_pid,) = get_child_pids(process.pid)
            os.kill(capture_pid, signal.SIGSTOP)
            try:
                status = wait_for_status(tmp_path / "state", lambda status: "ae_lost" in status.alarms)
                systemd.settimeout(0)
                with pytest.raises(BlockingIOError):
                    while True:
                        systemd.recv(99)
                wait_for_status(tmp_path / "state", lambda later: later.time_s > status.time_s + 1)
                with pytest.raises(BlockingIOError):
                    systemd.recv(99)
            finally:
                os.kill(capture_pid, signal.SIGCONT)
            assert status.state == "sensor_fault"
            systemd.settimeout(60)
            assert systemd.recv(99) == b"WATCHDOG=1"


def test_a_second_runtime_is_refused_and_a_restart_is_not_armed(tmp_path, hit2flux_edge):
    state = tmp_path / "state"
    with start_runtime(tmp_path, rig=LONG_TIMEOUT_RIG_TEXT):
        arm_interlock(state)
        assert "interlock armed" in hit2flux_edge("send", "status", "--state-dir", state).stdout
        assert "Another runtime" in hit2flux_edge("run", "--emulate", "--state-dir", state, ok=False).stderr
    assert read_heartbeat(state) is None
    with hold_heater_lock(state), start_runtime(tmp_path, rig=LONG_TIMEOUT_RIG_TEXT):
        assert wait_for_status(state).interlock == "open"


def test_an_arm_that_timed_out_does_not_act_later(tmp_path):
    state = tmp_path / "state"
    with start_runtime(tmp_path, rig=LONG_TIMEOUT_RIG_TEXT) as process:
        wait_for_status(state, lambda status: status.time_s > 1)
        process.send_signal(signal.SIGSTOP)
        with pytest.raises(UserError, match="does not respond"):
            send_command(state, Command(CommandName.ARM))
        process.send_signal(signal.SIGCONT)
        assert "interlock open" in send_command(state, Command(CommandName.STATUS))
    assert "arm" not in (tmp_path / "err").read_text().lower().replace("alarm", "")


def test_commands_on_the_serial_console_are_executed(tmp_path):
    controller_fd, device_fd = os.openpty()
    with (
        start_runtime(tmp_path, "--console", os.ttyname(device_fd), rig=LONG_TIMEOUT_RIG_TEXT) as process,
        open(controller_fd, "r+b", 0) as serial_port,
    ):
        lines = (line.message for raw in serial_port if (line := decode_line(raw.strip())))
        wait_for_status(tmp_path / "state", lambda status: status.time_s > 1)
        for command in ["clock 2030-01-01T00:00:00Z", "arm", "mark =hot", "disarm", "ack", "record stop"]:
            serial_port.write(encode_command(command))
            reply = next(message for message in lines if isinstance(message, ReplyMessage))
            assert reply.ok, reply
        process.terminate()
        assert process.wait(30) == 0
    os.close(device_fd)
    assert {"2030-01-01T00:00:00Z", "Armed: the heater may run.", "=hot"} < set(read_event_texts(tmp_path))


def test_alarms_continue_when_the_console_and_terminal_are_blocked(tmp_path):
    controller_fd, device_fd = os.openpty()
    reader, writer = os.pipe()
    for descriptor in (device_fd, writer):
        os.set_blocking(descriptor, False)
        for size in (1024, 1):
            with pytest.raises(BlockingIOError):
                while True:
                    os.write(descriptor, bytes(size))
    os.set_blocking(writer, True)
    with start_runtime(
        tmp_path, "--console", os.ttyname(device_fd), scenario=make_crisis_scenario_text(2), stdout=writer
    ) as process:
        status = wait_for_status(tmp_path / "state", lambda s: "runaway" in s.alarms and "console_lines" in s.dropped)
        process.terminate()
        assert process.wait(30) == 0
    for descriptor in (controller_fd, device_fd, reader, writer):
        os.close(descriptor)
    assert status.interlock == "tripped"
    assert any(text.startswith("runaway") for text in read_event_texts(tmp_path))


def test_a_console_port_that_will_not_open_is_a_fault_until_it_appears(tmp_path):
    controller_fd, device_fd = os.openpty()
    with start_runtime(tmp_path, "--console", tmp_path / "tty"):
        wait_for_status(tmp_path / "state", lambda status: "console" in status.faults)
        (tmp_path / "tty").symlink_to(os.ttyname(device_fd))
        wait_for_status(tmp_path / "state", lambda status: "console" not in status.faults)
    os.close(controller_fd)
    os.close(device_fd)


def test_a_closed_pipe_ends_the_run_cleanly(tmp_path):
    with start_runtime(tmp_path, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.wait(30) == 0


def test_alarms_continue_when_the_disk_is_full(tmp_path):
    import resource

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, 2_000_000))

    with start_runtime(
        tmp_path, rig=MAX_HIT_RATE_RIG_TEXT, scenario=make_crisis_scenario_text(5), preexec_fn=limit_file_size
    ) as process:
        wait_for_status(tmp_path / "state", lambda s: "runaway" in s.alarms and "disk_failed" in s.faults)
        process.terminate()
        assert process.wait(30) == 1
    assert "hits." in (tmp_path / "err").read_text().splitlines()[-1]
    with Run(next((tmp_path / "runs").glob("*.run"))) as run:
        assert len(list(run.hits())) > 50


@pytest.mark.parametrize("delay_s", [0.0, 0.3, 1.7, 3.1])
def test_a_killed_run_opens_and_leaves_no_process(tmp_path, delay_s):
    result = run_kill_test(tmp_path, delay_s)
    assert (result.is_intact, result.orphan_count) == (True, 0)


def test_a_long_run_accounts_for_every_hit_in_constant_memory(tmp_path, model_path):
    result = run_endurance_test(tmp_path, model_path, duration_s=400, speed=20, usable_space_mb=1000)
    assert result.stored_count + result.dropped_count == result.detected_count > 500
    assert result.growth_mb < 15


def test_a_limit_trips_the_running_program_after_the_reading_that_decides_it(tmp_path, model_path):
    delays_s = measure_trip_delays_s(tmp_path, model_path, "wall_limit", cycle_count=2)
    assert delays_s
    assert min(delays_s) > 0
