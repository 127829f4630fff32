import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from edge.errors import UserError
from edge.recording.run_file import recover_interrupted_runs
from edge.rig import Rig
from edge.runs import Run, RunInfo, RunWriter, create_run
from edge.runs.journal import get_journal_path
from edge.status import Event


def make_info():
    return RunInfo(acquisition=Rig().sensor.build_acquisition(), origin="recorded")


def make_interrupted_run(path, *, has_checkpoint=False):
    """Write a run with the marks "first" and "last" as a crash leaves it. A checkpoint may follow the first."""
    live_path = path.parent / "live" / path.name
    with create_run(live_path, make_info()):
        pass
    with closing(RunWriter(live_path)) as writer:
        for text in ("first", "last"):
            writer.add_event(Event(time_s=1.0, kind="mark", text=text))
            writer.commit()
            if has_checkpoint and text == "first":
                writer.checkpoint()
        shutil.copyfile(get_journal_path(live_path), get_journal_path(path))
        return shutil.copyfile(live_path, path)


def read_marks(path):
    with Run(path) as run:
        return [event.text for event in run.events()]


def test_empty_run_without_its_journal_is_rejected_and_unchanged(tmp_path):
    path = make_interrupted_run(tmp_path / "a.run")
    get_journal_path(path).unlink()
    with pytest.raises(UserError, match=r"a\.run-wal is missing"):
        Run(path)
    assert list(tmp_path.glob("a.*")) == [path]


def test_partial_run_without_its_journal_opens_with_one_warning(tmp_path, caplog):
    path = make_interrupted_run(tmp_path / "a.run", has_checkpoint=True)
    get_journal_path(path).unlink()
    assert read_marks(path) == read_marks(path) == ["first"]
    assert caplog.text.count("a.run-wal is missing") == 1


def test_run_whose_journal_an_sqlite_tool_merged_opens_whole(tmp_path):
    path = make_interrupted_run(tmp_path / "a.run")
    with closing(sqlite3.connect(path)) as db:
        db.execute("SELECT * FROM events").fetchall()
    assert read_marks(path) == ["first", "last"]


@pytest.mark.parametrize("has_checkpoint", [False, True])
@pytest.mark.parametrize("is_closed", [False, True])
def test_journal_of_another_run_is_rejected_and_never_merged(tmp_path, is_closed, has_checkpoint):
    path = make_interrupted_run(tmp_path / "a.run")
    if is_closed:
        recover_interrupted_runs(tmp_path)
    other_path = make_interrupted_run(tmp_path / "b.run", has_checkpoint=has_checkpoint)
    get_journal_path(other_path).replace(get_journal_path(path))
    original_bytes = path.read_bytes()
    recover_interrupted_runs(tmp_path)
    with pytest.raises(UserError, match=r"a\.run-wal.* is the journal of another run"):
        Run(path)
    assert path.read_bytes() == original_bytes


def test_closed_run_ignores_its_own_earlier_journal(tmp_path):
    path = make_interrupted_run(tmp_path / "a.run")
    journal_bytes = get_journal_path(path).read_bytes()
    with closing(RunWriter(path)) as writer:
        writer.add_event(Event(time_s=2.0, kind="mark", text="later"))
    get_journal_path(path).write_bytes(journal_bytes)
    assert read_marks(path) == ["first", "last", "later"]
    recover_interrupted_runs(tmp_path)
    assert read_marks(path) == ["first", "last", "later"]


def test_new_run_is_not_created_beside_a_journal(tmp_path):
    make_interrupted_run(tmp_path / "a.run").unlink()
    with pytest.raises(UserError, match="journal of an earlier"), create_run(tmp_path / "a.run", make_info()):
        pass


def test_recovery_makes_an_interrupted_run_a_single_file(tmp_path, caplog):
    path = make_interrupted_run(tmp_path / "a.run")
    recover_interrupted_runs(tmp_path)
    assert list(tmp_path.glob("a.*")) == [path]
    assert read_marks(path) == ["first", "last"]
    assert "Warning" not in caplog.text


def test_recovery_leaves_a_run_that_another_process_has_open(tmp_path):
    path = make_interrupted_run(tmp_path / "a.run")
    program = (
        "import sqlite3, sys; db = sqlite3.connect(sys.argv[1]); print(*db.execute('SELECT 1 FROM info')); input()"
    )
    command = [sys.executable, "-u", "-c", program, path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        recover_interrupted_runs(tmp_path)
        assert get_journal_path(path).stat().st_size
        process.communicate(b"\n")
