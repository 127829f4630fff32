import decode_wfs
import numpy as np
import pytest

from edge.errors import UserError
from edge.rig.settings import SensorSettings
from host.readers import wfs
from host.readers.recording import ReadOptions
from host.readers.sources import open_source
from tests.support.wfs_files import encode_wfs_header, encode_wfs_records, make_burst_signal

BURST_INDICES = np.arange(4090, 190_000, 12_290)  # each waveform spans a record boundary
SIGNAL = make_burst_signal(200_000, BURST_INDICES)
RECORDS = encode_wfs_records({1: SIGNAL})


def read_hits(path, index=0, **options):
    recording = open_source(path, ReadOptions(**options)).recordings[index]
    return recording, [hit for hit, _ in recording.iter_hits()]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("read_bytes", [1001, 1 << 20])
@pytest.mark.parametrize("channel", [1, 2])
def test_samples_and_hit_times_match_decode_wfs(tmp_path, monkeypatch, read_bytes, channel):
    monkeypatch.setattr(wfs, "READ_BYTES", read_bytes)
    path = tmp_path / "a.WFS"
    path.write_bytes(encode_wfs_header(500, 3 * 4096 + 77, 256) + encode_wfs_records({1: SIGNAL, 2: -SIGNAL}))
    volts, time_s, rate_hz = decode_wfs.load_continuous(path, channel)
    np.testing.assert_array_equal(np.hstack(list(wfs.iter_samples(wfs.read_layout(path), channel))) * wfs.STEP_V, volts)
    recording, hits = read_hits(path, channel - 1)
    assert (recording.channel, recording.sample_rate_hz, recording.pretrigger_samples) == (channel, rate_hz, 10)
    np.testing.assert_allclose([hit.time_s for hit in hits], time_s[BURST_INDICES - 77])
    for hit, index in zip(hits, BURST_INDICES - 77, strict=True):
        np.testing.assert_array_equal(hit.waveform * hit.volts_per_count, volts[index - 10 :][:3584])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, (None, 7168, 16)),
        ({"sensor": SensorSettings(waveform_us=1000)}, (40, 1000, 16)),
        ({"sensor": SensorSettings(threshold_db=70)}, (40, 7168, 0)),
        ({"sensor": SensorSettings(threshold_db=70), "gain_db": 20}, (20, 7168, 16)),
    ],
)
def test_sensor_settings_and_gain_control_the_detection(tmp_path, options, expected):
    (tmp_path / "a.wfs").write_bytes(encode_wfs_header() + RECORDS)
    recording, hits = read_hits(tmp_path / "a.wfs", **options)
    assert (recording.gain_db, recording.samples_per_hit, len(hits)) == expected


@pytest.mark.parametrize(("tail", "is_cut"), [(RECORDS[:100], True), (bytes(3_000_001), False)], ids=["cut", "zeros"])
def test_stream_that_ends_in_a_crash_keeps_its_hits(tmp_path, caplog, tail, is_cut):
    caplog.set_level("INFO")
    (tmp_path / "a.wfs").write_bytes(encode_wfs_header() + RECORDS + tail)
    assert len(read_hits(tmp_path / "a.wfs")[1]) == len(BURST_INDICES)
    assert ("cut off" in caplog.text) == is_cut


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (encode_wfs_header(sample_type=3) + RECORDS, "sample type 3"),
        (encode_wfs_header() + RECORDS + encode_wfs_header(start_index=9) + RECORDS, "several streams"),
        (encode_wfs_header() + RECORDS + encode_wfs_header(500) + RECORDS, "several streams"),
        (RECORDS, "--sample-rate"),
        (encode_wfs_header(), "first sample"),
    ],
    ids=["32-bit", "restart", "rate change", "no setup", "no samples"],
)
def test_unsupported_stream_is_rejected(tmp_path, data, message):
    (tmp_path / "a.wfs").write_bytes(data)
    with pytest.raises(UserError, match=message):
        read_hits(tmp_path / "a.wfs")
