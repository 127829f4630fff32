import io
import os
import shutil
import sqlite3
import threading
from contextlib import closing, suppress

import msgspec
import numpy as np
import pytest

from edge.errors import UserError
from edge.rig import Rig
from edge.runs import Run, RunInfo, RunWriter, TemperatureRow, create_run, transfer
from edge.runs.schema import TABLES
from edge.signal.hit import Hit
from edge.status import Event
from firmware_tools.pull.client import pull_runs

ACQUISITION = Rig().sensor.build_acquisition()


def add_hits(writer, start_index, hit_count):
    for index in range(start_index, start_index + hit_count):
        waveform = np.random.default_rng(index).integers(-2000, 2000, ACQUISITION.samples_per_hit, np.int16)
        writer.add_hit(Hit(index / 100, waveform, 1e-3, False), waveform=index % 7 > 0)
        writer.add_temperatures([TemperatureRow(index / 100, [], float("nan"), 100.0)])
    writer.add_event(Event(start_index / 100, "mark", "=1"))
    writer.commit()


def make_run(path, hit_count=5):
    with create_run(path, RunInfo(acquisition=ACQUISITION, origin="recorded")) as writer:
        add_hits(writer, start_index=0, hit_count=hit_count)
    return path


def read_tables(path):
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as db:
        return {
            table: db.execute(f"SELECT * FROM {table}").fetchall() for table in ("info", *transfer.APPEND_ONLY_TABLES)
        }


class PipeConnection:
    """Connects the pull client to the server through pipes that can disconnect or corrupt data."""

    def __init__(self, tmp_path):
        self.remote_directory, self.local_directory = tmp_path / "pi", tmp_path / "local"
        self.remote_directory.mkdir()

    def pull_runs(
        self, disconnect_after_bytes=None, on_write=lambda: None, corrupt_data=lambda data: data, delete=False
    ):
        self.transferred_bytes, self._disconnect_after_bytes, self._on_write, self._corrupt_data = (
            0,
            disconnect_after_bytes,
            on_write,
            corrupt_data,
        )
        (request_read_fd, request_write_fd), (reply_read_fd, reply_write_fd) = os.pipe(), os.pipe()

        def run_server():
            with (
                suppress(BrokenPipeError),
                open(request_read_fd, "rb") as requests,
                open(reply_write_fd, "wb") as self._replies,
            ):
                self._replies.write(b"Login script output")
                transfer.serve_runs(self.remote_directory, requests, self)

        server = threading.Thread(target=run_server)
        server.start()
        try:
            with open(request_write_fd, "wb") as requests, open(reply_read_fd, "rb") as replies:
                return list(pull_runs(requests, replies, self.local_directory, delete))
        finally:
            server.join()

    def write(self, data):
        self._on_write()
        self.transferred_bytes += len(data)
        if self._disconnect_after_bytes is not None and self.transferred_bytes > self._disconnect_after_bytes:
            self._replies.write(data[: len(data) // 2])
            raise BrokenPipeError
        self._replies.write(self._corrupt_data(data))

    def flush(self):
        self._replies.flush()

    def list_local_names(self):
        """Return every local file name, partial files included, except for snapshot records."""
        paths = self.local_directory.iterdir()
        return sorted(path.name for path in paths if not path.name.endswith(".snapshot.json"))


@pytest.fixture
def connection(tmp_path):
    return PipeConnection(tmp_path)


@pytest.fixture
def recording(connection):
    with closing(RunWriter(make_run(connection.remote_directory / "live.run"))) as writer:
        add_hits(writer, start_index=5, hit_count=295)
        yield writer


@pytest.fixture
def snapshot_path(connection):
    """A pulled snapshot of a run that has since grown and been closed."""
    with closing(RunWriter(make_run(connection.remote_directory / "live.run"))) as writer:
        add_hits(writer, start_index=5, hit_count=5)
        (result,) = connection.pull_runs()
        add_hits(writer, start_index=10, hit_count=5)
    assert result.outcome == "snapshot"
    return result.path


def assert_pull_keeps_file(connection, path):
    """Assert that a pull leaves `path` unchanged and downloads the run to another file. Return that file's path."""
    expected_bytes = path.read_bytes()
    (result,) = connection.pull_runs()
    assert path.read_bytes() == expected_bytes
    assert result.path.read_bytes() == (connection.remote_directory / "live.run").read_bytes()
    return result.path


def test_transfer_covers_every_table():
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript(TABLES)
        assert {name for (name,) in db.execute("SELECT tbl_name FROM sqlite_master")} == {
            "info",
            *transfer.APPEND_ONLY_TABLES,
        }


def test_only_new_runs_are_fetched_and_nothing_is_deleted(connection):
    first_path = make_run(connection.remote_directory / "a.run")
    assert [result.outcome for result in connection.pull_runs()] == ["fetched"]
    (connection.local_directory / "a.run").rename(connection.local_directory / "copper, day 1.run")
    second_path = make_run(connection.remote_directory / "b.run")
    assert [result.outcome for result in connection.pull_runs()] == ["", "fetched"]
    assert connection.list_local_names() == ["b.run", "copper, day 1.run"]
    assert (connection.local_directory / "b.run").read_bytes() == second_path.read_bytes()
    assert sorted(connection.remote_directory.iterdir()) == [first_path, second_path]


@pytest.mark.parametrize("is_open", [False, True])
@pytest.mark.parametrize("is_partial_corrupt", [False, True])
def test_interrupted_pull_resumes(connection, recording, is_open, is_partial_corrupt):
    source_path = connection.remote_directory / "live.run"
    if not is_open:
        source_path = make_run(connection.remote_directory / "closed.run", hit_count=300)
        (connection.remote_directory / "live.run").rename(connection.remote_directory / ".hidden")
    with pytest.raises(EOFError):
        connection.pull_runs(disconnect_after_bytes=2_500_000)
    (partial_path,) = connection.local_directory.iterdir()
    assert partial_path.name.startswith(".")
    if is_partial_corrupt:
        with partial_path.open("r+b") as file:
            file.seek(1_000_100)
            file.write(b"damage" * 2000)  # over two pages, since a page has unused space

    (result,) = connection.pull_runs()
    assert read_tables(result.path) == read_tables(source_path)
    assert connection.list_local_names() == [source_path.name]
    assert connection.transferred_bytes > 2_800_000 if is_partial_corrupt else connection.transferred_bytes < 1_500_000


def test_download_with_checksum_mismatch_is_discarded(connection):
    make_run(connection.remote_directory / "a.run")
    (result,) = connection.pull_runs(
        corrupt_data=lambda data: data[:30_000] + b"!!" + data[30_002:] if len(data) > 30_000 else data
    )
    assert "checksum" in result.error_message
    assert connection.list_local_names() == []


def test_later_pulls_update_snapshot_of_open_run(connection, recording):
    hit_count = 300

    def record_hits():
        nonlocal hit_count
        add_hits(recording, start_index=hit_count, hit_count=3)
        hit_count += 3

    (result,) = connection.pull_runs(on_write=record_hits)
    with Run(result.path) as run:
        assert result.outcome == "snapshot"
        assert 300 < len(run) < hit_count
        assert len(run.temperatures().time_s) == len(run) == len(list(run.hits()))

    recording.update_info(notes={"hits": hit_count})
    recording.commit()
    connection.pull_runs()
    assert connection.transferred_bytes < 1000000
    assert read_tables(result.path) == read_tables(connection.remote_directory / "live.run")
    assert connection.pull_runs()[0].outcome == ""
    assert connection.list_local_names() == ["live.run"]


def test_pull_replaces_only_unmodified_snapshot(connection):
    for name in ("edited.run", "unmodified.run"):
        with closing(RunWriter(make_run(connection.remote_directory / name))) as writer:
            add_hits(writer, start_index=5, hit_count=5)
            connection.pull_runs()
            add_hits(writer, start_index=10, hit_count=5)
        if name == "edited.run":
            with closing(sqlite3.connect(connection.local_directory / name)) as db, db:
                db.execute("UPDATE hits SET label_w_cm2 = 1")
            edited_bytes = (connection.local_directory / name).read_bytes()
    connection.pull_runs()
    assert connection.list_local_names() == ["edited-2.run", "edited.run", "unmodified.run"]
    assert (connection.local_directory / "edited.run").read_bytes() == edited_bytes
    assert (connection.local_directory / "unmodified.run").read_bytes() == (
        connection.remote_directory / "unmodified.run"
    ).read_bytes()


def test_corrected_copy_is_kept_after_original_is_deleted(connection, hit2flux):
    make_run(connection.remote_directory / "a.run")
    connection.pull_runs()
    hit2flux(
        "import",
        connection.local_directory / "a.run",
        "--gain-db",
        60,
        "-o",
        connection.local_directory / "corrected.run",
    )
    corrected_bytes = (connection.local_directory / "corrected.run").read_bytes()
    (connection.local_directory / "a.run").unlink()
    connection.pull_runs()
    assert (connection.local_directory / "corrected.run").read_bytes() == corrected_bytes
    assert connection.list_local_names() == ["a.run", "corrected.run"]


def test_snapshot_with_edited_metadata_is_kept(connection, snapshot_path):
    with closing(RunWriter(snapshot_path)) as writer:
        writer.update_info(notes={"surface": "copper"})
        writer.commit()
    assert_pull_keeps_file(connection, snapshot_path)


def test_snapshot_with_appended_event_is_kept(connection, snapshot_path):
    with closing(RunWriter(snapshot_path)) as writer:
        writer.add_event(Event(1.0, "mark", "added locally"))
        writer.commit()
    assert_pull_keeps_file(connection, snapshot_path)


def test_identical_copy_of_snapshot_is_kept(connection, snapshot_path):
    backup_path = shutil.copy(snapshot_path, snapshot_path.with_name("backup.run"))
    assert assert_pull_keeps_file(connection, backup_path) == snapshot_path


@pytest.mark.parametrize("record_text", [None, "{"], ids=["missing", "corrupt"])
def test_snapshot_without_valid_record_is_kept(connection, snapshot_path, record_text):
    (record_path,) = connection.local_directory.glob(".*.snapshot.json")
    record_path.unlink()
    if record_text:
        record_path.write_text(record_text)
    assert_pull_keeps_file(connection, snapshot_path)


def test_renamed_snapshot_is_completed_and_leaves_no_record(connection, snapshot_path):
    renamed_path = snapshot_path.rename(snapshot_path.with_name("copper.run"))
    connection.pull_runs()
    assert list(connection.local_directory.iterdir()) == [renamed_path]
    assert renamed_path.read_bytes() == (connection.remote_directory / "live.run").read_bytes()


def test_other_run_with_same_name_is_kept(connection):
    make_run(connection.remote_directory / "a.run")
    existing_bytes = make_run(connection.local_directory / "a.run").read_bytes()
    assert connection.pull_runs()[0].path.name == "a-2.run"
    assert (connection.local_directory / "a.run").read_bytes() == existing_bytes


def test_corrupt_run_is_reported_and_others_are_fetched(connection):
    (connection.remote_directory / "a.run").write_bytes(b"\0" * 5000)
    make_run(connection.remote_directory / "b.run")
    corrupt_result, valid_result = connection.pull_runs()
    assert "not a Hit2Flux run" in corrupt_result.error_message
    assert valid_result.outcome == "fetched"


def test_run_larger_than_free_space_is_rejected(connection, monkeypatch):
    make_run(connection.remote_directory / "a.run")
    monkeypatch.setattr("shutil.disk_usage", lambda _: type("Usage", (), {"free": 100}))
    with pytest.raises(UserError, match="Free some space"):
        connection.pull_runs()


def test_delete_removes_only_closed_runs(connection, recording):
    make_run(connection.remote_directory / "earlier.run")
    assert not any(result.is_deleted for result in connection.pull_runs())
    expected_tables = read_tables(make_run(connection.remote_directory / "new.run"))
    results = connection.pull_runs(delete=True)
    assert [result.name for result in results if result.is_deleted] == ["earlier.run", "new.run"]
    assert [path.name for path in connection.remote_directory.glob("*.run")] == ["live.run"]
    assert read_tables(connection.local_directory / "new.run") == expected_tables


@pytest.mark.parametrize("cause", ["different rows", "same file"])
def test_delete_keeps_a_run_with_no_separate_identical_copy(connection, cause):
    remote_path = make_run(connection.remote_directory / "a.run")
    if cause == "same file":
        connection.local_directory = connection.remote_directory
    else:
        with closing(sqlite3.connect(connection.pull_runs()[0].path)) as db, db:
            db.execute("UPDATE hits SET time_s = 0")
    (result,) = connection.pull_runs(delete=True)
    assert cause in result.error_message
    assert remote_path.exists()


def test_released_server_is_pulled_from_but_needs_an_upgrade_to_delete(connection):
    listing_end = msgspec.msgpack.encode({"type": "End", "sha256": "", "info": "", "problem": None})
    stream = transfer.PROTOCOL_HEADER + len(listing_end).to_bytes(4, "big") + listing_end
    assert list(pull_runs(io.BytesIO(), io.BytesIO(stream), connection.local_directory)) == []
    with pytest.raises(UserError, match="hit2flux provision"):
        list(pull_runs(io.BytesIO(), io.BytesIO(stream), connection.local_directory, delete=True))
