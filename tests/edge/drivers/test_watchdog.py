import signal
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses POSIX timers")

SETUP_CODE = """
import os, signal, time, types
from edge.drivers import watchdog
watchdog.RESUME_TIMEOUT_S, watchdog.KILL_TIMEOUT_S = {timeouts_s}
line = watchdog.WatchdogLine(types.SimpleNamespace(set_level=lambda high: None))
line.set_level(True)
"""


@pytest.mark.parametrize(
    ("timeouts_s", "code", "expected_status"),
    [
        pytest.param((0.5, 30), "os.kill(os.getpid(), signal.SIGSTOP)", 0, id="suspended is resumed"),
        pytest.param((0.1, 0.3), "while True: os.kill(os.getpid(), signal.SIGSTOP)", -signal.SIGKILL, id="resuspended"),
        pytest.param((0.1, 0.3), "time.sleep(20)", -signal.SIGKILL, id="hung is killed"),
        pytest.param((0.1, 0.5), "line.set_level(False); line.reset_timers(); time.sleep(0.7)", 0, id="low line"),
        pytest.param((0.1, 0.8), "for _ in range(20): line.reset_timers(); time.sleep(0.05)", 0, id="timers reset"),
    ],
)
def test_timers_signal_the_process_only_while_the_line_is_high(timeouts_s, code, expected_status):
    program = SETUP_CODE.format(timeouts_s=timeouts_s) + code
    assert subprocess.run([sys.executable, "-c", program], timeout=25).returncode == expected_status
