from datetime import UTC

import numpy as np
import pytest
from nptdms import ChannelObject, TdmsWriter

from edge.errors import UserError
from tests.support.lab_files import NAMES
from tests.support.sample_log import START, TIME_S, VALUES, assert_log_matches, read_log


@pytest.mark.parametrize("timing", ["waveform", "timestamps"])
def test_segmented_log_is_selected_over_a_higher_rate_channel(tmp_path, timing):
    start = np.datetime64(START.astimezone(UTC).replace(tzinfo=None))
    properties = {"unit_string": "Deg C"} | (
        {"wf_start_time": start, "wf_increment": 0.5} if timing == "waveform" else {}
    )
    with TdmsWriter(tmp_path / "log.tdms") as writer:
        for rows in np.split(np.arange(90), 3):
            channels = [ChannelObject("T", name, VALUES[rows, i], properties) for i, name in enumerate(NAMES)]
            if timing == "timestamps":
                channels.append(ChannelObject("T", "When", start + (TIME_S[rows] * 1e6).astype("m8[us]")))
            writer.write_segment([ChannelObject("S", "Hydrophone", np.zeros(99), {"wf_increment": 1e-3}), *channels])
    assert_log_matches(tmp_path / "log.tdms")


def test_truncated_tdms_keeps_complete_segments_and_logs_a_notice(tmp_path, caplog):
    caplog.set_level("INFO")
    path = tmp_path / "log.tdms"
    with TdmsWriter(path) as writer:
        for rows in np.split(VALUES, 3):
            writer.write_segment([ChannelObject("T", f"T{i}", rows[:, i], {"wf_increment": 0.5}) for i in range(2)])
    path.write_bytes(path.read_bytes()[:-300])
    np.testing.assert_array_equal(read_log(path)[2], VALUES[:60, :2])
    assert caplog.messages == ["log.tdms is cut off. Its complete segments are kept."]


@pytest.mark.parametrize(("unit", "unit_s"), [("ns", 1e-9), ("min", 60), ("Hours", 3600), ("", 1)])
@pytest.mark.parametrize("timing", ["step", "channel"])
def test_time_unit_is_converted(tmp_path, unit, unit_s, timing):
    step = {"wf_start_offset": 100 / unit_s, "wf_increment": 15 / unit_s, "wf_xunit_string": unit}
    channels = [ChannelObject("g", "TC1", np.ones(3), {"Unit_String": "degF"} | (step if timing == "step" else {}))]
    if timing == "channel":
        channels.append(ChannelObject("g", "Time", np.array([100, 115, 130]) / unit_s, {"Unit_String": unit}))
    with TdmsWriter(tmp_path / "log.tdms") as writer:
        writer.write_segment(channels)
    series, time_s, _ = read_log(tmp_path / "log.tdms")
    assert (series.columns, time_s.tolist()) == ((("TC1", "degF"),), pytest.approx([100, 115, 130]))


def test_unknown_step_unit_is_rejected(tmp_path):
    with TdmsWriter(tmp_path / "log.tdms") as writer:
        writer.write_segment([ChannelObject("g", "TC1", np.ones(3), {"wf_increment": 1.0, "wf_xunit_string": "ticks"})])
    with pytest.raises(UserError, match="ticks"):
        read_log(tmp_path / "log.tdms")
