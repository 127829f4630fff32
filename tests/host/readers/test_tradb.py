import numpy as np
import pytest

from edge.runs import Run
from tests.support.lab_files import import_run
from tests.support.tradb_files import STEP_MV, write_tradb

HITS = [(index + 0.25, np.arange(length, dtype="<i2") * index) for index, length in enumerate([40, 20, 50], 1)]


@pytest.mark.parametrize("use_flac", [False, True])
@pytest.mark.parametrize(("clip_samples", "expected_hits"), [(None, HITS), (32, HITS[::2])])
def test_hits_are_sorted_and_cut_to_one_length(tmp_path, caplog, use_flac, clip_samples, expected_hits):
    caplog.set_level("INFO")
    source = write_tradb(tmp_path / "test #1.tradb", HITS, use_flac)
    info, time_s, _ = import_run(source, tmp_path / "a.run", clip_samples=clip_samples)
    assert time_s.tolist() == [hit_s for hit_s, _ in expected_hits]
    assert (info.acquisition.sample_rate_hz, info.acquisition.gain_db, info.acquisition.threshold_db) == (2e6, 0, 40)
    with Run(tmp_path / "a.run") as run:
        expected = [counts[: clip_samples or 20] * STEP_MV / 1000 for _, counts in expected_hits]
        np.testing.assert_allclose(run.waveforms(), expected, rtol=1e-6)
    assert "20 to 50 samples" in caplog.text and ("skipped (1)" in caplog.text) == bool(clip_samples)


@pytest.mark.parametrize("name", ["sample.tradb", "sample_plain.tradb"])
def test_real_file_matches_vallenae(shared_data, tmp_path, name):
    from vallenae.io import TraDatabase

    path = tmp_path / name
    path.write_bytes((shared_data / "vallen" / name).read_bytes())
    with TraDatabase(str(path)) as database:
        records = list(database.iread())
    assert len(records) == 4
    for record in records:
        info, time_s, _ = import_run(path, tmp_path / f"{record.channel}.run", channel=record.channel)
        assert time_s.tolist() == pytest.approx([record.time], abs=1e-9)
        assert info.acquisition.pretrigger_samples == record.pretrigger
        assert info.acquisition.threshold_v == pytest.approx(record.threshold, rel=0.01)
        with Run(tmp_path / f"{record.channel}.run") as run:
            np.testing.assert_allclose(run.waveforms()[0], record.data, rtol=1e-6)
