import math
import shutil
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import pytest

from edge.errors import UserError
from edge.recording import recorder
from edge.runs import Run, RunWriter
from tests.support.emulation import make_scenario
from tests.support.live_process import wait_until
from tests.support.runtime_harness import CRISIS_SCENARIO, MAX_HIT_RATE_RIG, RuntimeHarness, open_single_run

FIXTURE_PATH = Path(__file__).parents[2] / "fixtures/format-1.run"


@pytest.fixture
def runs_directory(tmp_path):
    return tmp_path / "runs"


@pytest.fixture
def short_commit_interval(monkeypatch):
    monkeypatch.setattr(recorder, "COMMIT_INTERVAL_S", 0.01)
    monkeypatch.setattr(recorder, "RETRY_INTERVAL_S", 0.01)


@pytest.mark.parametrize(("stall_s", "expects_drops"), [(5, False), (20, True)])
def test_a_stalled_disk_does_not_block_alarms_and_drops_are_counted(
    tmp_path, runs_directory, monkeypatch, stall_s, expects_drops
):
    disk_released, commit = threading.Event(), RunWriter.commit
    monkeypatch.setattr(RunWriter, "commit", lambda writer: disk_released.wait() and commit(writer))
    with RuntimeHarness(tmp_path, CRISIS_SCENARIO, MAX_HIT_RATE_RIG, runs_directory=runs_directory) as harness:
        try:
            harness.arm_interlock()
            status = harness.run_until(stall_s)
        finally:
            disk_released.set()
        assert status.alarms[0] == "runaway"
        assert ("unrecorded_hits" in status.dropped) == expects_drops
    with open_single_run(runs_directory) as run:
        counters = run.info.notes["counters"]
        assert len(run) + counters.get("unrecorded_hits", 0) == counters["hits"] > 110 * stall_s
        assert any(event.text.startswith("runaway") for event in run.events())


def test_a_low_disk_omits_only_waveforms(tmp_path, runs_directory, model_path, monkeypatch, short_commit_interval):
    with RuntimeHarness(
        tmp_path, CRISIS_SCENARIO, rig=MAX_HIT_RATE_RIG, model=model_path, runs_directory=runs_directory
    ) as harness:
        harness.arm_interlock()
        wait_until(lambda: not harness.runtime.recording.active_recorder._hits.rows)
        monkeypatch.setattr(recorder, "get_free_space_mb", lambda _: 499.0)
        wait_until(lambda: "disk_low" in harness.runtime.get_status().faults)
        status = harness.run_until(5)
        assert "runaway" in status.alarms
        assert status.flux_w_cm2 is not None
    with open_single_run(runs_directory) as run:
        waveform_count = sum(hit.waveform.size > 0 for hit in run.hits())
        assert 0 < waveform_count < 100
        assert waveform_count + run.info.notes["counters"]["unrecorded_waveforms"] == len(run) > 500
        assert math.isfinite(run.columns("flux_w_cm2")[0][-1])
        assert any("without waveforms" in event.text for event in run.events())


@pytest.mark.parametrize("recovers", [True, False])
def test_a_full_disk_preserves_alarms_and_committed_rows(tmp_path, runs_directory, short_commit_interval, recovers):
    with RuntimeHarness(tmp_path, CRISIS_SCENARIO, MAX_HIT_RATE_RIG, runs_directory=runs_directory) as harness:
        harness.arm_interlock()
        active_recorder = harness.runtime.recording.active_recorder
        wait_until(lambda: active_recorder._file and not active_recorder._hits.rows)
        active_recorder._file.writer._db.execute("PRAGMA max_page_count = 1")  # makes writes fail with SQLITE_FULL
        assert harness.run_until(5).alarms == ("runaway",)
        wait_until(lambda: "disk_failed" in harness.runtime.get_status().faults)
        assert "mark was not kept" in harness.execute_command("mark", "60 V")[1]
        if recovers:
            active_recorder._file.writer._db.execute("PRAGMA max_page_count = 1000000")
        else:
            with pytest.raises(UserError, match=r"disk is full.*lacks \d+ hits"):
                harness.runtime.close()
    with open_single_run(runs_directory) as run:
        totals = harness.runtime.get_totals()
        assert len(list(run.hits())) + totals["unrecorded_hits"] == totals["hits"]
        assert bool(totals["unrecorded_hits"]) != recovers


def test_a_closed_run_is_one_file_that_needs_no_journal(tmp_path, runs_directory):
    with RuntimeHarness(tmp_path, make_scenario(), runs_directory=runs_directory) as harness:
        harness.run_until(0.2)
    (path,) = runs_directory.iterdir()
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA journal_mode").fetchone() == ("delete",)


def read_marks(path):
    with Run(path) as run:
        return [event.text for event in run.events() if event.kind == "mark"]


def test_every_mark_is_stored_or_refused_while_the_disk_is_stalled(tmp_path, runs_directory, monkeypatch):
    disk_released, commit = threading.Event(), RunWriter.commit
    monkeypatch.setattr(RunWriter, "commit", lambda writer: disk_released.wait() and commit(writer))
    with RuntimeHarness(tmp_path, make_scenario(), runs_directory=runs_directory) as harness:
        accepted_marks = [text for text in map(str, range(3500)) if harness.execute_command("mark", text)[0]]
        disk_released.set()
    assert 300 < len(accepted_marks) < 3500
    assert read_marks(*runs_directory.iterdir()) == accepted_marks


# Each takes the active run's path and an unused path, and returns any run that must stay readable, with its marks.
RUN_LOSSES = {
    "deleted": lambda path, _: path.unlink(),
    "directory deleted": lambda path, _: shutil.rmtree(path.parent),
    "renamed": lambda path, other: (path.rename(other), ["before"]),
    "directory renamed": lambda path, other: (path.parent.rename(other) / path.name, ["before"]),
    "journal deleted": lambda path, _: Path(f"{path}-wal").unlink() or (path, ["before"]),
    "replaced": lambda path, other: (shutil.copyfile(FIXTURE_PATH, other).replace(path), read_marks(FIXTURE_PATH)),
    "overwritten": lambda path, _: (shutil.copyfile(FIXTURE_PATH, path), read_marks(FIXTURE_PATH)),
}


@pytest.mark.parametrize("loss", RUN_LOSSES)
def test_a_lost_run_is_a_fault_and_recording_continues(
    tmp_path, runs_directory, monkeypatch, short_commit_interval, loss
):
    commit_lock, write_rows = threading.Lock(), recorder.Recorder._write_pending_rows

    def write_rows_with_lock(*arguments):
        with commit_lock:
            write_rows(*arguments)

    monkeypatch.setattr(recorder.Recorder, "_write_pending_rows", write_rows_with_lock)
    with RuntimeHarness(tmp_path, make_scenario(), runs_directory=runs_directory) as harness:
        active_recorder = harness.runtime.recording.active_recorder
        lost_path = active_recorder.path
        harness.execute_command("clock", "2031-01-02T03:04:05+00:00")
        harness.execute_command("mark", "before")
        wait_until(lambda: not active_recorder._events.rows)
        with commit_lock:
            surviving_run = RUN_LOSSES[loss](lost_path, tmp_path / "other")
        assert harness.execute_command("mark", "after")[0]
        wait_until(lambda: active_recorder.loss_messages)
        status = harness.run_until(1.1)
        assert status.faults == ("run_lost",)
        assert [lost_path.name in event.text for event in harness.events if event.kind == "fault"] == [True]
    assert read_marks(runs_directory / status.recording) == ["after"]
    with Run(runs_directory / status.recording) as run:
        assert {"clock", "fault"} <= {event.kind for event in run.events()}
    assert not list(runs_directory.glob("*.run-*"))
    if surviving_run:
        assert read_marks(surviving_run[0]) == surviving_run[1]
    if loss in ("replaced", "overwritten"):
        assert lost_path.read_bytes() == FIXTURE_PATH.read_bytes()


def test_a_run_deleted_just_before_exit_is_an_error(tmp_path, runs_directory):
    with RuntimeHarness(tmp_path, make_scenario(), runs_directory=runs_directory) as harness:
        active_recorder = harness.runtime.recording.active_recorder
        wait_until(lambda: active_recorder._file)
        active_recorder.path.unlink()
        with pytest.raises(UserError, match="was deleted"):
            harness.runtime.close()
