import fcntl
import os
import subprocess
import sys
import threading
from contextlib import closing

import pytest

from edge.system.locks import FileLock

# The system calls of release 0.1.0, which must still exclude the current lock during an upgrade.
HOLDER_SOURCE = """
import fcntl, os, sys
fcntl.flock(os.open(sys.argv[1], os.O_RDONLY | os.O_CREAT, 0o644), fcntl.LOCK_EX)
print(flush=True)
sys.stdin.read()
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state" / "heater.lock"


@pytest.fixture
def lock(path):
    with closing(FileLock(path)) as file_lock:
        yield file_lock


def test_acquire_times_out_while_lock_is_held(path, lock):
    with closing(FileLock(path)) as holder:
        assert holder.acquire()
        assert not lock.acquire(timeout_s=0.02)
    assert lock.acquire()


def test_acquisitions_do_not_nest(path, lock):
    assert lock.acquire() and lock.acquire()
    lock.release()
    with closing(FileLock(path)) as other_lock:
        assert other_lock.acquire()


def test_another_thread_can_release_lock(path, lock):
    with closing(FileLock(path)) as holder:
        assert holder.acquire()
        timer = threading.Timer(0.02, holder.release)
        timer.start()
        assert lock.acquire(timeout_s=10)
        timer.join()


def test_lock_is_released_when_holder_is_killed(path, lock):
    command = [sys.executable, "-S", "-c", HOLDER_SOURCE, path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        assert not lock.acquire()
        holder.kill()
    assert lock.acquire()


def test_lock_needs_no_write_permission(lock):
    # Checks the access mode, since file permissions do not restrict a test that runs as root.
    assert fcntl.fcntl(lock._descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY


def test_acquire_and_release_do_not_access_path(path, lock):
    path.unlink()
    path.parent.rmdir()
    assert lock.acquire()
    lock.release()
    assert not path.parent.exists()
