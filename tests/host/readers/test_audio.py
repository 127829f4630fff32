import numpy as np
import pytest
import soundfile
from nptdms import ChannelObject, TdmsWriter

from edge.errors import UserError
from edge.runs import Run
from tests.support.lab_files import START, compute_known_flux, import_run, make_log_rows, write_lvm

RATE_HZ = 2048
TIME_S = np.arange(3 * RATE_HZ) / RATE_HZ
SIGNAL = 0.5 * np.sin(2 * np.pi * 300 * TIME_S)


def write_wav(path):
    soundfile.write(path.with_suffix(".wav"), SIGNAL, RATE_HZ)
    return path.with_suffix(".wav")


def write_signal_lvm(path):
    return write_lvm(path, START, TIME_S, SIGNAL, ["Sound Pressure"], "Pa")


def write_tdms(path):
    with TdmsWriter(path) as writer:
        writer.write_segment([ChannelObject("g", "Hydrophone", SIGNAL, {"wf_increment": 1 / RATE_HZ})])
    return path


def write_seqreg_signal(path):
    np.savetxt(
        path, np.column_stack([TIME_S, SIGNAL, 10 * TIME_S]), "%.7f", ",", header="Time,Sound,Heat Flux", comments=""
    )
    return path


@pytest.mark.parametrize("write", [write_wav, write_signal_lvm, write_tdms, write_seqreg_signal])
def test_signal_is_split_into_clips(tmp_path, write):
    info, time_s, labels = import_run(write(tmp_path / "sound"), tmp_path / "a.run", clip_samples=74)
    assert info.acquisition.sample_rate_hz == RATE_HZ
    np.testing.assert_allclose(time_s, TIME_S[:-73:74], atol=1e-6)
    np.testing.assert_allclose(labels, 10 * TIME_S[73::74] if write is write_seqreg_signal else np.nan, atol=1e-5)
    with Run(tmp_path / "a.run") as run:
        np.testing.assert_allclose(run.waveforms().ravel(), SIGNAL[: 83 * 74], atol=5e-5)


def test_a_clip_never_spans_a_gap(tmp_path):
    time_s = import_run(write_lvm(tmp_path / "a.lvm", START, TIME_S + 5 * (TIME_S > 1), SIGNAL, ["Sound"], "V"))[1]
    assert len(time_s) == len(SIGNAL) // 102 - 1


def test_clips_are_labelled_at_their_end_times_given_a_start(tmp_path):
    time_s = np.arange(120 * 400) / 400
    noise = np.random.default_rng(0).normal(size=(time_s.size, 2))
    soundfile.write(tmp_path / "a.wav", noise * 0.001 * (1 + compute_known_flux(time_s))[:, None], 400)
    options = {"temperatures": write_lvm(tmp_path / "t.lvm", *make_log_rows()), "rig": "paper"}
    with pytest.raises(UserError, match="--channel"):
        import_run(tmp_path / "a.wav", **options)
    with pytest.raises(UserError, match=r"--start.*--clock-offset"):
        import_run(tmp_path / "a.wav", channel=2, **options)
    _, clip_s, labels = import_run(tmp_path / "a.wav", channel=2, start=str(START), **options)
    np.testing.assert_allclose(labels, compute_known_flux(clip_s + 64 / 400), atol=0.3)


@pytest.mark.parametrize("step_s", [0.1, 1 / 3000])
def test_temperature_log_is_rejected_as_an_ae_source(tmp_path, step_s):
    with pytest.raises(UserError, match="--temperatures"):
        import_run(write_lvm(tmp_path / "t.lvm", *make_log_rows(duration_s=1, step_s=step_s)))
