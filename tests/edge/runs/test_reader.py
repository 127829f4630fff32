import os
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from edge.errors import UserError
from edge.runs import Run, RunWriter
from edge.status import Event

FIXTURE_PATH = Path(__file__).parents[2] / "fixtures/format-1.run"
PAGE_BYTES = 8192


@pytest.fixture
def path(tmp_path):
    return shutil.copyfile(FIXTURE_PATH, tmp_path / "a.run")


@pytest.mark.parametrize("missing_bytes", [1, 100, PAGE_BYTES - 1, PAGE_BYTES, PAGE_BYTES + 100])
def test_truncated_run_is_rejected_on_open(path, missing_bytes):
    os.truncate(path, path.stat().st_size - missing_bytes)
    with pytest.raises(UserError, match=r"a\.run is damaged or truncated"):
        Run(path)


def test_empty_wal_does_not_bypass_size_check(path):
    os.truncate(path, path.stat().st_size - 100)
    path.with_suffix(".run-wal").touch()
    with pytest.raises(UserError, match="147,356 bytes, expected 147,456"):
        Run(path)


@pytest.mark.parametrize("name", ["a.run", "link.run"])
def test_run_with_pages_in_wal_opens(path, name):
    path.with_name("link.run").symlink_to(path)
    event = Event(time_s=99.0, kind="mark", text="x" * 3 * PAGE_BYTES)
    with closing(RunWriter(path)) as writer:
        writer.add_event(event)
        writer.commit()
        with Run(path.with_name(name)) as run:
            assert run.events()[-1] == event


def test_run_opens_before_first_commit(path):
    with closing(RunWriter(path)), Run(path) as run:
        assert len(run) == 6
