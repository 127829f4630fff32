import subprocess
import sys

import pytest

from edge.system.files import write_atomically

WRITER_SCRIPT = """
import sys
from pathlib import Path
from edge.system.files import reserve_temp_path, write_atomically

path = Path(sys.argv[1])
with write_atomically(path) as temp_path, reserve_temp_path(path) as staging_directory:
    temp_path.write_text("first")
    (staging_directory / "nested").mkdir(parents=True)
    print(flush=True)
    input()
    (staging_directory / "nested").rmdir()
"""


def start_writer(path):
    process = subprocess.Popen([sys.executable, "-c", WRITER_SCRIPT, path], stdin=-1, stdout=-1)
    assert process.stdout.readline()
    return process


def list_names(directory):
    return sorted(path.name for path in directory.iterdir())


@pytest.mark.parametrize("killed_name", ["a.run", "other.run"])
def test_next_writer_deletes_only_the_files_of_a_killed_writer(tmp_path, killed_name):
    with start_writer(tmp_path / "live.run") as live_writer:
        live_names = list_names(tmp_path)
        with start_writer(tmp_path / killed_name) as killed_writer:
            killed_writer.kill()
        assert len(list_names(tmp_path)) > len(live_names)
        with write_atomically(tmp_path / "a.run"):
            pass
        assert list_names(tmp_path) == [*live_names, "a.run"]
        live_writer.communicate(b"\n")
    assert (live_writer.returncode, list_names(tmp_path)) == (0, ["a.run", "live.run"])


def test_concurrent_writers_of_one_path_keep_their_files(tmp_path):
    with write_atomically(tmp_path / "a", overwrite=True) as temp_path:
        temp_path.write_text("outer")
        with write_atomically(tmp_path / "a"):
            pass
    assert (tmp_path / "a").read_text() == "outer"


def test_partial_file_without_a_lock_is_deleted_only_by_a_writer_of_its_path(tmp_path):
    retained_names = [".0123456789ab.rows.partial", ".notes.0123abcd.partial"]
    for name in [*retained_names, ".a.run.0123abcd.partial"]:
        (tmp_path / name).touch()
    with write_atomically(tmp_path / "a.run"):
        pass
    assert list_names(tmp_path) == [*retained_names, "a.run"]
