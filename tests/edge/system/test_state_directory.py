import subprocess
import sys

from edge.status import State, Status
from edge.system.state_directory import hold_runtime_lock, read_heartbeat, write_heartbeat

KILLED_WRITER_SOURCE = """
import os, pathlib, sys
from edge.status import State, Status
from edge.system.state_directory import write_heartbeat
pathlib.Path.replace = lambda *paths: os._exit(9)
write_heartbeat(pathlib.Path(sys.argv[1]), Status(time_s=0, simulated=True, state=State.OK))
"""


def test_latest_heartbeat_is_read_back(tmp_path):
    with hold_runtime_lock(tmp_path):
        for time_s in (1.0, 2.0):
            write_heartbeat(tmp_path, Status(time_s=time_s, simulated=True, state=State.OK))
        assert read_heartbeat(tmp_path).status.time_s == 2.0


def test_next_runtime_deletes_temp_file_of_killed_runtime(tmp_path):
    assert subprocess.call([sys.executable, "-c", KILLED_WRITER_SOURCE, tmp_path]) == 9
    assert len(list(tmp_path.glob("*.partial"))) == 1
    with hold_runtime_lock(tmp_path):
        assert [path.name for path in tmp_path.iterdir()] == ["runtime.lock"]
