"""The real sounddevice and PortAudio, recording from a PulseAudio null sink at 192 kHz."""

import signal
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest

from edge.console.commands import Command, CommandName
from edge.console.control_socket import send_command
from edge.errors import UserError
from edge.model.file import load_model
from edge.model.predictor import Predictor
from edge.rig import load_rig
from edge.rig.settings import AUDIO_FULL_SCALE_COUNTS
from edge.signal.detector import detect_hits, get_waveform
from edge.simulation.acoustic_signal import AcousticSignal
from edge.simulation.load import make_piecewise_load
from tests.support.fake_pi import require_tools
from tests.support.live_process import get_child_pids, is_process_alive, wait_for_status, wait_until
from tests.support.runtime_harness import open_single_run
from tests.support.sound_server import (
    FULL_SCALE_V,
    SAMPLE_RATE_HZ,
    SENSOR_TEXT,
    TOOLS,
    SoundServer,
    start_audio_runtime,
)


@pytest.fixture
def socket_directory():
    require_tools(*TOOLS)
    with tempfile.TemporaryDirectory() as directory:  # a socket's path is limited to 107 bytes
        yield Path(directory)


@pytest.fixture
def server(socket_directory):
    with SoundServer(socket_directory) as sound_server:
        yield sound_server


def make_noise_counts(duration_s, sample_rate_hz=SAMPLE_RATE_HZ):
    return np.random.default_rng(0).normal(0, 1000, duration_s * sample_rate_hz)


def arm_interlock(state_dir):
    """Clear the alarms and arm, as soon as both sensors are valid."""

    def try_to_arm():
        try:
            send_command(state_dir, Command(CommandName.ACK))
            return send_command(state_dir, Command(CommandName.ARM))
        except UserError:
            time.sleep(0.1)

    wait_until(try_to_arm)
    wait_for_status(state_dir, lambda status: status.interlock == "armed")


def test_played_signal_gives_hits_of_whole_file_and_predictions_of_replay(server, tmp_path, audio_model_path):
    volts = 100 * AcousticSignal(make_piecewise_load([(0, 120), (1, 120)]), 5, SAMPLE_RATE_HZ).read(0, 768_000)
    counts = np.pad(np.rint(volts * AUDIO_FULL_SCALE_COUNTS / FULL_SCALE_V).astype(np.int32), SAMPLE_RATE_HZ // 4)
    with start_audio_runtime(server, tmp_path, audio_model_path) as process:
        wait_for_status(tmp_path / "state", lambda status: "audio_silence" in status.faults)
        assert server.play_counts(counts).wait(30) == 0
        end_s = wait_for_status(tmp_path / "state").time_s + 1
        wait_for_status(tmp_path / "state", lambda status: status.time_s > end_s and "audio_silence" in status.faults)
        process.terminate()
        assert process.wait(30) == 0
    assert "XNNPACK" not in (tmp_path / "err").read_text()

    sensor = load_rig(tmp_path / "rig.toml").sensor
    acquisition = sensor.build_acquisition()
    detector = sensor.build_detector(acquisition)
    triggers = detect_hits(counts, detector).triggers
    with open_single_run(tmp_path / "runs") as run:
        hits, (live_flux,) = list(run.hits()), run.columns("flux_w_cm2")
        predictor = Predictor(load_model(audio_model_path), run.info.acquisition)
        assert len(hits) == len(triggers) > 30, run.info.notes
    for hit, trigger in zip(hits, triggers, strict=True):
        expected_volts = get_waveform(counts, trigger, detector) * acquisition.step_v
        assert np.abs(hit.waveform * hit.volts_per_count - expected_volts).max() <= 0.501 * hit.volts_per_count
    assert np.ptp([hit.time_s for hit in hits] - np.array(triggers) / SAMPLE_RATE_HZ) < 0.1
    assert np.isfinite(live_flux).sum() > 5
    np.testing.assert_array_equal([predictor.predict(hit).flux_w_cm2 for hit in hits], live_flux)


def test_killed_or_suspended_server_trips_within_2_s_and_capture_resumes(server, tmp_path):
    state_dir = tmp_path / "state"
    server.play_counts(make_noise_counts(30))
    with start_audio_runtime(server, tmp_path) as process:
        wait_for_status(state_dir)
        for signal_number in (signal.SIGKILL, signal.SIGSTOP):  # after SIGSTOP, PortAudio reports nothing
            arm_interlock(state_dir)
            time.sleep(1.5)  # the fault timer returns to zero, which gives the slowest trip
            server.process.send_signal(signal_number)
            send_command(state_dir, Command(CommandName.MARK, signal_number.name))
            status = wait_for_status(state_dir, lambda status: status.interlock == "tripped")
            assert "ae_lost" in status.alarms
            if signal_number == signal.SIGKILL:
                server.kill()
                server.start()
                server.play_counts(make_noise_counts(30))
        child_pids = get_child_pids(process.pid)
        process.terminate()
        assert process.wait(30) == 0
    assert not any(map(is_process_alive, child_pids))
    with open_single_run(tmp_path / "runs") as run:
        mark_times_s = [event.time_s for event in run.events() if event.kind == "mark"]
        trip_times_s = [event.time_s for event in run.events() if event.text.startswith("Tripped by ae_lost")]
        killed_text, suspended_text = [event.text for event in run.events() if event.kind == "alarm"][-2:]
    print("Seconds to each trip:", np.subtract(trip_times_s, mark_times_s))
    assert "stalled" not in killed_text and "stalled" in suspended_text
    assert len(trip_times_s) == 2 and max(np.subtract(trip_times_s, mark_times_s)) <= 2


def test_check_lists_inputs_and_refuses_resampled_device(socket_directory, tmp_path, hit2flux_edge):
    (tmp_path / "rig.toml").write_text(SENSOR_TEXT)
    with SoundServer(socket_directory, sample_rate_hz=48_000) as server:
        server.play_counts(make_noise_counts(30, 48_000))
        options = ["--rig", tmp_path / "rig.toml", "--state-dir", tmp_path]
        lines = hit2flux_edge("check", *options, ok=False, env=server.environment).stdout.splitlines()
    assert lines[0].startswith("ok    audio inputs") and '"pulse"' in lines[0]
    assert [line[6:20].strip() for line in lines if line.startswith("FAIL")] == ["audio device", "bandwidth"]
    assert any("empty above about 2" in line for line in lines), lines
