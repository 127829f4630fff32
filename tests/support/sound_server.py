"""A private PulseAudio server with a null sink, which the real sounddevice and PortAudio record from.

`python -m tests.support.sound_server RIG DIRECTORY [MODEL]` runs a runtime on it, with emulated thermocouples and GPIO.
"""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from edge.app.device_config import DeviceConfig
from edge.app.service import run_service
from edge.cli.stderr import report_to_stderr
from edge.drivers.board import Clock
from edge.emulation.audio import encode_audio_samples
from edge.emulation.board import EmulatedBoard
from edge.rig import load_rig
from tests.support.emulation import make_scenario
from tests.support.live_process import make_rig_text, supervise_process, wait_until

SAMPLE_RATE_HZ = 192_000
FULL_SCALE_V = 2.0
SENSOR_TEXT = f'[sensor]\nsource = "audio"\naudio_device = "pulse"\nfull_scale_v = {FULL_SCALE_V}\n'
TOOLS = ("pulseaudio", "paplay", "pactl")


class SoundServer:
    """A server whose socket and state are in `directory`. Its clients need `environment`."""

    def __init__(self, directory, sample_rate_hz=SAMPLE_RATE_HZ):
        self._directory, self._sample_rate_hz = directory, sample_rate_hz
        self._socket_path = directory / "server.socket"
        self.environment = os.environ | {
            "PULSE_SERVER": f"unix:{self._socket_path}",
            **dict.fromkeys(("HOME", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME"), str(directory)),
            "DBUS_SESSION_BUS_ADDRESS": "disabled:",
            "DBUS_SYSTEM_BUS_ADDRESS": "disabled:",
        }
        self._processes = []

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        """Start the server, and wait until it answers."""
        self._socket_path.unlink(missing_ok=True)
        self.process = self._start_process(
            *["pulseaudio", "-n", "--exit-idle-time=-1", "--use-pid-file=no", "--realtime=no", "--high-priority=no"],
            # Without rewinds, the sink's first block is 50 ms and not 2 s, and a new player repeats no samples.
            f"--load=module-null-sink rate={self._sample_rate_hz} channels=1 format=s32le norewinds=1",
            f"--load=module-native-protocol-unix socket={self._socket_path} auth-anonymous=1 auth-cookie-enabled=0",
        )
        wait_until(lambda: self._start_process("pactl", "info").wait() == 0, timeout_s=15)

    def kill(self):
        """Kill the server and its players."""
        while self._processes:
            process = self._processes.pop(0)
            process.kill()
            process.wait()

    def play_counts(self, counts):
        """Start playing the 24-bit `counts` at the sink's rate, and return the player's process."""
        path = self._directory / f"signal-{len(self._processes)}.raw"
        path.write_bytes(encode_audio_samples(counts))
        options = ["--raw", "--format=s32le", "--channels=1", f"--rate={self._sample_rate_hz}", "--latency-msec=2000"]
        return self._start_process("paplay", *options, path)

    def _start_process(self, *command):
        output = subprocess.DEVNULL
        self._processes.append(subprocess.Popen(command, env=self.environment, stdout=output, stderr=output))
        return self._processes[-1]


@contextmanager
def start_audio_runtime(server, directory, model_path=None, sensor_text=SENSOR_TEXT):
    """Yield a runtime that records from `server`, and uses `directory`/state and `directory`/runs."""
    (directory / "rig.toml").write_text(make_rig_text(sensor_text))
    command = [sys.executable, "-m", __name__, directory / "rig.toml", directory, *([model_path] if model_path else [])]
    with (directory / "err").open("w") as stderr_file:
        options = {"env": server.environment, "cwd": Path(__file__).parents[2], "stdout": subprocess.DEVNULL}
        process = subprocess.Popen(command, stderr=stderr_file, **options)
    yield from supervise_process(process, directory)


class _RealAudioConfig(DeviceConfig):
    """No scenario, which selects PortAudio, but an emulated board."""

    def create_board(self, clock_type=Clock):
        return EmulatedBoard(self.rig, make_scenario(load=((0, 20), (1, 20))), clock_type())


if __name__ == "__main__":
    rig_path, directory, *model_paths = map(Path, sys.argv[1:])
    model_path = next(iter(model_paths), None)
    with report_to_stderr():
        run_service(
            _RealAudioConfig(load_rig(rig_path), None, directory / "state", model_path, directory / "runs"), None
        )
