from datetime import datetime, timedelta

import numpy as np
import pytest
from MistrasDTA import read_bin

from edge.errors import UserError
from edge.runs import Run
from edge.signal.hit import compute_amplitude_db
from host.importing.options import ImportOptions
from host.inspection.summary import summarise_path
from host.readers.dta import open_dta
from host.readers.recording import ReadOptions
from tests.support.lab_files import (
    START,
    STEP_V,
    encode_dta_hit,
    encode_dta_setup,
    encode_message,
    import_run,
    make_boiling_hits,
    write_dta,
    write_hit_table,
)

HITS = make_boiling_hits()[:30]


def test_real_waveforms_agree_with_the_instrument_and_another_reader(shared_data):
    path = shared_data / "mistras-dta" / "210527-CH1-15.DTA"
    hits_and_recordings = sorted(
        ((hit, recording) for recording in open_dta(path, ReadOptions()) for hit, _ in recording.iter_hits()),
        key=lambda pair: pair[0].time_s,
    )
    volts = np.array([hit.waveform * hit.volts_per_count for hit, _ in hits_and_recordings])
    peaks = np.abs(volts).max(axis=1)
    assert [recording.channel for _, recording in hits_and_recordings] == [7, 5, 4, 6, 5, 5, 5, 15]
    assert hits_and_recordings[0][0].time_s == pytest.approx(59.399862, abs=1e-7)
    assert {
        (recording.sample_rate_hz, recording.pretrigger_samples, recording.gain_db)
        for _, recording in hits_and_recordings
    } == {(1e7, 1280, 60)}
    assert peaks == pytest.approx(
        [0.157471, 0.032959, 0.083008, 0.023499, 0.018616, 0.022583, 0.075989, 0.091248], abs=1e-6
    )
    assert np.floor(compute_amplitude_db(peaks, 60)).tolist() == [43, 30, 38, 27, 25, 27, 37, 39]
    np.testing.assert_allclose(volts, [np.frombuffer(row["WAVEFORM"]) for row in read_bin(str(path))[1]])


def test_real_file_without_hits_is_not_joined_to_another_tests_continuation(shared_data, tmp_path):
    path = shared_data / "mistras-dta" / "260114-4ch-1para.DTA"
    summary = summarise_path(path, ImportOptions())
    assert (summary["hits"], summary["start"]) == (0, "2026-01-14T06:11:58")
    with pytest.raises(UserError, match="no hit waveforms"):
        import_run(path, tmp_path / "a.run")


def test_real_continuation_file_opens_without_its_first_part(shared_data, tmp_path):
    path = shared_data / "mistras-dta" / "260114-4ch-1para__2.DTA"
    summary = summarise_path(path, ImportOptions())
    assert (summary["hits"], summary["samples_per_hit"], summary["gain_db"]) == (243, 5120, 26)
    assert [part["hits"] for part in summary["recordings"]] == [66, 47, 61, 69]
    assert summary["first_hit_s"] == pytest.approx(189.8836715, abs=1e-7)


def test_real_multichannel_file_requires_the_channel_option(shared_data, tmp_path):
    path = shared_data / "mistras-dta" / "260114-4ch-1para__2.DTA"
    with pytest.raises(UserError, match=r"1, 2, 3, 4.*--channel"):
        import_run(path, tmp_path / "a.run")
    assert import_run(path, tmp_path / "a.run", channel=2)[1].size == 47


def test_continuations_join_in_numeric_order(tmp_path):
    first = write_dta(tmp_path / "a b.DTA", HITS[:2])
    for part in range(2, 12):
        write_dta(tmp_path / f"a b__{part}.dta", HITS[2 * part - 2 : 2 * part], continuation=True)
    assert import_run(first)[1] == pytest.approx([time_s for time_s, _ in HITS[:22]])


def test_a_continuation_needs_no_start_but_another_start_is_another_test(tmp_path, caplog):
    caplog.set_level("INFO")
    first = write_dta(tmp_path / "a.DTA", HITS[:2])
    write_dta(tmp_path / "a__2.DTA", HITS[2:4], continuation=True, start=None)
    write_dta(tmp_path / "a__3.DTA", HITS[4:7], continuation=True, start=START + timedelta(hours=1))
    assert import_run(first)[1].size == 4
    assert "a__3.DTA has another start" in caplog.text
    assert summarise_path(tmp_path, ImportOptions())["tests"] == ["a", "a__3"]


@pytest.mark.parametrize("tail", [b"", bytes(5000)])
def test_truncated_file_keeps_complete_hits_and_logs_a_notice(tmp_path, caplog, tail):
    caplog.set_level("INFO")
    path = write_dta(tmp_path / "a.DTA", HITS[:5])
    path.write_bytes(path.read_bytes() + (tail or encode_dta_hit(*HITS[5])[:60]))
    assert import_run(path)[1].size == 5
    assert "cut off" in caplog.text


def test_internal_gain_scales_volts_and_full_scale_is_marked_clipped(tmp_path):
    path = write_dta(tmp_path / "a.DTA", [(2.0, np.int16([5, -32768])), (1.0, np.int16([100, 0]))], internal_db=20)
    info, time_s, _ = import_run(path, tmp_path / "a.run")
    assert time_s.tolist() == [1, 2]
    assert info.acquisition.step_v == pytest.approx(STEP_V / 10)
    with Run(tmp_path / "a.run") as run:
        np.testing.assert_allclose(run.columns("peak_v", "clipped"), [[10 * STEP_V, 1], [0, 1]])


@pytest.fixture
def incomplete_dta(tmp_path):
    """A file with an unknown message, and without a start, gains or a sample rate."""
    path = write_dta(tmp_path / "a.DTA", HITS, start=None, gain_db=None, internal_db=None, rate_khz=None)
    path.write_bytes(path.read_bytes() + encode_message(251, b"new in some version") + encode_dta_hit(500, HITS[0][1]))
    return path


def test_unknown_message_is_skipped(incomplete_dta):
    assert summarise_path(incomplete_dta, ImportOptions())["hits"] == 31


def test_summary_lists_the_options_for_missing_metadata(incomplete_dta):
    summary = summarise_path(incomplete_dta, ImportOptions())
    assert set(summary["missing"].values()) == {"--start", "--gain-db", "--sample-rate"}


def test_missing_sample_rate_is_rejected(incomplete_dta):
    with pytest.raises(UserError, match="--sample-rate"):
        import_run(incomplete_dta)


def test_missing_start_and_gain_are_logged(incomplete_dta, caplog):
    caplog.set_level("INFO")
    assert import_run(incomplete_dta, sample_rate=1e6)[0].acquisition.gain_db is None
    assert {"--start", "--gain-db"} <= set(caplog.text.split())


def test_options_supply_missing_metadata(incomplete_dta):
    info = import_run(incomplete_dta, sample_rate=1e6, gain_db=26, start="2024-03-05 14:02:51")[0]
    assert (info.start, info.acquisition.gain_db) == (datetime(2024, 3, 5, 14, 2, 51), 26)


def test_start_option_accepts_a_hit_table(tmp_path):
    path = write_dta(tmp_path / "a.DTA", HITS, start=None)
    assert import_run(path, start=str(write_hit_table(tmp_path / "other.TXT", HITS)))[0].start == START


def test_sidecar_hit_table_supplies_the_start(tmp_path):
    path = write_dta(tmp_path / "a.DTA", HITS, start=None)
    write_hit_table(tmp_path / "a.TXT", HITS)
    assert import_run(path)[0].start == START


@pytest.mark.parametrize("change", [{"start": START + timedelta(hours=1)}, {"gain_db": 60}])
def test_a_change_of_test_or_gain_within_a_file_is_never_mixed(tmp_path, change):
    path = write_dta(tmp_path / "a.DTA", HITS[:4])
    path.write_bytes(path.read_bytes() + encode_dta_setup(**change) + encode_dta_hit(*HITS[9]))
    with pytest.raises(UserError, match=r'"a-1".*"a-2".*--test'):
        import_run(path)
    assert import_run(path, test="a-2")[1].size == 1


def test_empty_file_in_a_directory_is_rejected(tmp_path):
    write_dta(tmp_path / "a.DTA", HITS)
    (tmp_path / "a__2.DTA").touch()
    with pytest.raises(UserError, match=r"a__2\.DTA is empty"):
        summarise_path(tmp_path, ImportOptions())


def test_the_same_hits_get_the_same_id(tmp_path):
    sources = [
        write_dta(tmp_path / f"{name}.DTA", hits) for name, hits in zip("abc", (HITS, HITS, HITS[1:]), strict=True)
    ]
    first_id, repeated_id, other_id = (import_run(path)[0].id for path in sources)
    assert first_id == repeated_id != other_id
