import _sqlite3
import ctypes
import math
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from edge.errors import UserError
from edge.rig import Rig
from edge.runs import Run, RunInfo, RunWriter, TemperatureRow, create_run
from edge.runs.schema import FORMAT_VERSION
from edge.signal.batch import stack_hits
from edge.signal.hit import Hit
from edge.status import Event, Prediction, State, make_nan_prediction

MARK_TEXT = "'); DROP TABLE hits; -- °\n"
INFO = RunInfo(acquisition=Rig().sensor.build_acquisition(), origin="recorded", temperature_columns=("a", "b"))


def make_hit(time_s):
    waveform = np.random.default_rng(int(time_s)).integers(-32768, 32768, 5600, np.int16)
    return Hit(time_s, waveform, volts_per_count=1e-3, clipped=time_s == 2)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "runs" / "a.run"


@pytest.fixture
def writer(path):
    with create_run(path, INFO):
        pass
    return RunWriter(path)


@pytest.fixture(scope="module")
def stored_run(tmp_path_factory):
    path = tmp_path_factory.mktemp("stored") / "a.run"
    with create_run(path, INFO) as writer:
        writer.add_hit(make_hit(1), label_w_cm2=50, prediction=make_nan_prediction(State.WARMING_UP))
        writer.add_hit(make_hit(2), prediction=Prediction(flux_w_cm2=80, low_w_cm2=70, high_w_cm2=90, state=State.OK))
        writer.add_hit(make_hit(3), waveform=False)
        writer.add_temperatures(
            [
                TemperatureRow(
                    time_s=1.5, celsius=(101.25, math.nan), reference_w_cm2=math.nan, wall_c=99.0, frames=b"\1\2"
                )
            ]
        )
        writer.add_event(Event(time_s=2.5, kind="mark", text=MARK_TEXT))
        writer.update_info(source="bench")
    with Run(path) as run:
        yield run


def test_closed_run_is_single_file(stored_run):
    assert list(stored_run.path.parent.iterdir()) == [stored_run.path]


def test_hits_round_trip(stored_run):
    first, second, third = stored_run.hits()
    np.testing.assert_array_equal([first.waveform, second.waveform], [make_hit(1).waveform, make_hit(2).waveform])
    assert (first.clipped, second.clipped, second.volts_per_count, third.waveform.size) == (False, True, 1e-3, 0)


def test_labels_and_predictions_round_trip(stored_run):
    assert list(stored_run.query("SELECT label_w_cm2, flux_w_cm2, high_w_cm2, state FROM hits")) == [
        (50, None, None, "warming_up"),
        (None, 80, 90, "ok"),
        (None, None, None, None),
    ]


def test_hit_without_waveform_has_features(stored_run):
    assert stored_run.columns("peak_v")[0][2] == np.abs(make_hit(3).waveform.astype(int)).max() * 1e-3


def test_temperatures_round_trip(stored_run):
    np.testing.assert_array_equal(stored_run.temperatures().celsius, [[101.25, math.nan]])


def test_events_round_trip(stored_run):
    assert stored_run.events() == [(2.5, "mark", MARK_TEXT)]


def test_info_round_trips(stored_run):
    assert (stored_run.info.source, stored_run.info.id, stored_run.info.acquisition) == (
        "bench",
        INFO.id,
        INFO.acquisition,
    )


def test_a_run_that_fails_leaves_no_file(path):
    with pytest.raises(UserError, match="length 100"), create_run(path, INFO) as writer:
        writer.add_hit(make_hit(1))
        writer.add_hit(Hit(2, np.zeros(100, np.int16), 1e-3))
    assert not list(path.parent.iterdir())


def test_a_run_is_never_overwritten(path):
    with create_run(path, INFO) as writer:
        writer.add_hit(make_hit(1))
    original_bytes = path.read_bytes()
    with pytest.raises(UserError, match="already exists"), create_run(path, INFO):
        pass
    assert path.read_bytes() == original_bytes


def test_full_disk_raises_user_error_and_leaves_no_file(path):
    with pytest.raises(UserError, match="free space"), create_run(path, INFO) as writer:
        writer._db.execute("PRAGMA max_page_count = 1")
        writer.add_hit(make_hit(1))
    assert not list(path.parent.iterdir())


def test_truncated_wal_yields_only_complete_commits(path, writer, tmp_path):
    wal_path, commit_offsets = path.with_suffix(".run-wal"), []
    for time_s in range(4):
        writer.add_hit(make_hit(time_s))
        writer.commit()
        commit_offsets.append(wal_path.stat().st_size)
    wal_bytes = wal_path.read_bytes()
    for size_bytes in [*range(0, len(wal_bytes), 5003), *commit_offsets]:
        copy_path = shutil.copy(path, tmp_path / f"{size_bytes}.run")
        copy_path.with_suffix(".run-wal").write_bytes(wal_bytes[:size_bytes])
        with Run(copy_path) as run:
            assert [hit.waveform.size for hit in run.hits()] == [5600] * sum(
                offset <= size_bytes for offset in commit_offsets
            )
    writer.close()


def test_reader_keeps_snapshot_and_does_not_block_writer(path, writer):
    writer.add_hit(make_hit(1))
    writer.commit()
    writer._db.execute("PRAGMA busy_timeout = 0")
    with Run(path) as run:
        writer.add_hit(make_hit(2))
        writer.close()
        assert len(run) == 1
    with Run(path) as run:
        assert len(run) == 2


def test_rollback_discards_only_uncommitted_rows(path, writer):
    with closing(writer):
        writer.add_hit(make_hit(1))
        writer.commit()
        writer.add_hit(make_hit(2))
        writer.rollback()
        writer.add_hit(make_hit(3))
    with Run(path) as run:
        assert [(hit.time_s, hit.waveform[0]) for hit in run.hits()] == [
            (time_s, make_hit(time_s).waveform[0]) for time_s in (1, 3)
        ]


def test_newer_format_is_rejected(path, writer):
    writer.close()
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (FORMAT_VERSION,)
        db.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    with pytest.raises(UserError, match="Upgrade"):
        Run(path)


def test_a_batch_can_exceed_the_parameter_limit_of_an_old_sqlite(path, monkeypatch):
    connect = sqlite3.connect

    def connect_with_limit(*args, **kwargs):
        connection = connect(*args, **kwargs)
        connection.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999)  # the default before SQLite 3.32
        return connection

    monkeypatch.setattr(sqlite3, "connect", connect_with_limit)
    hits = [make_hit(time_s) for time_s in range(150)]
    with create_run(path, INFO) as writer:
        writer.add_hits(stack_hits(hits, 5600))
    with Run(path) as run:
        np.testing.assert_equal(list(run.hits()), hits)


def test_batches_of_many_sizes_do_not_accumulate_in_memory(writer):
    try:
        get_used_bytes = ctypes.CDLL(getattr(_sqlite3, "__file__", None)).sqlite3_memory_used
    except (AttributeError, OSError, TypeError):
        pytest.skip("this build does not export sqlite3_memory_used")
    initial_bytes, hit = get_used_bytes(), make_hit(1)
    for hit_count in range(1, 65):
        writer.add_hits(stack_hits([hit] * hit_count, 5600))
        writer.commit()
    assert get_used_bytes() - initial_bytes < 8e6  # the waveforms total 23 MB
