"""The dashboard in a real terminal, connected to a real runtime with emulated chips."""

import os
import re
import shlex
import subprocess
import sys

import pytest

from edge.runs import Run
from tests.support.fake_pi import require_tools
from tests.support.live_process import make_rig_text, start_runtime, wait_until
from tests.support.null_modem import NullModem

MARK_TEXT = "=1 [red]x $(y)"
CONSTANT_LOAD_SCENARIO = "load = [[0, 140], [600, 140]]"


@pytest.mark.parametrize(("width", "height"), [(80, 24), (200, 50)])
def test_dashboard_sends_commands_recovers_from_disconnection_and_quits(tmp_path, model_path, width, height):
    require_tools("tmux")

    def run_tmux(*arguments):
        command = ["tmux", "-u", "-S", "tmux.sock", "-f", os.devnull, *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8", check=True).stdout

    def wait_for_screen(pattern):
        return wait_until(lambda: re.search(pattern, screen := run_tmux("capture-pane", "-p"), re.DOTALL) and screen)

    def type_line(text):
        run_tmux("send-keys", "-l", f"{text}\r")

    rig_text = make_rig_text("[alarms]\nsensor_timeout_s = 10\n")
    with (
        NullModem(tmp_path / "pi", tmp_path / "tty") as modem,
        start_runtime(
            tmp_path, "--console", modem.pi.path, "--model", model_path, rig=rig_text, scenario=CONSTANT_LOAD_SCENARIO
        ),
    ):
        monitor_command = shlex.join([sys.executable, "-m", "host", "monitor", "tty"])
        script = f"unset COLUMNS LINES; LC_ALL=C.UTF-8 {monitor_command}; echo status $?; read line"
        run_tmux("new-session", "-d", "-x", width, "-y", height, "sh", "-c", script)
        try:
            screen = wait_for_screen(
                r"SIMULATED.*Reference +[\d.]+ W/cm².*[\d.]+ \([\d.]+ to [\d.]+\).*[\u2801-\u28ff].*quit"
            )
            assert len(screen.splitlines()) == height
            assert max(map(len, screen.splitlines())) == width

            type_line(f"mark {MARK_TEXT}")
            wait_for_screen(re.escape(f"mark: {MARK_TEXT}"))

            modem.disconnect_laptop()
            assert not re.search(r"[\d.]+ (W/cm²|°C)", wait_for_screen("STALE for.*unknown: no live data.*quit"))
            modem.laptop.connect()
            wait_for_screen(r"Wall +[\d.]+ °C.*Lines +[1-9]\d* lost")

            type_line("quit")
            assert "Predicted" not in wait_for_screen("Lines lost.*status 0")
        finally:
            run_tmux("kill-server")
    with Run(next((tmp_path / "runs").glob("*.run"))) as run:
        assert MARK_TEXT in [event.text for event in run.events()]
