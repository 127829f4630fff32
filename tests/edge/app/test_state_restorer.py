import shutil
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest

from edge.app.state_restorer import StateRestorer
from edge.console.command_queue import CommandQueue
from edge.console.commands import Command, CommandName
from edge.console.control_socket import ControlSocket, send_command
from edge.errors import UserError
from edge.system.state_directory import hold_heater_lock, hold_runtime_lock, open_heater_lock
from tests.support.live_process import wait_until


@pytest.fixture
def state_dir(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def runtime(state_dir):
    """The files of an armed runtime, and their restorer."""
    with ExitStack() as stack:
        runtime_lock = stack.enter_context(hold_runtime_lock(state_dir))
        heater_lock = stack.enter_context(closing(open_heater_lock(state_dir)))
        assert heater_lock.acquire()
        files = runtime_lock, heater_lock, stack.enter_context(closing(ControlSocket(state_dir, CommandQueue())))
        state_dir.chmod(0o2775)
        (state_dir / "offsets.json").write_text("offsets")
        disarm_reasons, event_texts = [], []
        restorer = StateRestorer(state_dir / "offsets.json", files, disarm_reasons.append, event_texts.append)
        stack.callback(restorer.close)
        yield SimpleNamespace(restorer=restorer, disarm_reasons=disarm_reasons, event_texts=event_texts)


@pytest.mark.parametrize("name", [".", "runtime.lock", "heater.lock", "control.sock", "offsets.json"])
def test_deleted_file_is_restored(state_dir, runtime, name):
    if name == ".":
        shutil.rmtree(state_dir.rename(state_dir.with_name("deleted")))
    else:
        (state_dir / name).unlink()
    wait_until(lambda: runtime.event_texts)
    assert send_command(state_dir, Command(CommandName.DISARM)) == "Already open."
    with pytest.raises(UserError, match="armed"), hold_heater_lock(state_dir):
        pass
    with pytest.raises(UserError, match="Another runtime"), hold_runtime_lock(state_dir):
        pass
    assert ((state_dir / "offsets.json").read_text(), state_dir.stat().st_mode & 0o777) == ("offsets", 0o775)
    assert not runtime.disarm_reasons


def test_runtime_disarms_while_another_process_holds_the_new_heater_lock(state_dir, runtime, tmp_path):
    with hold_heater_lock(tmp_path):
        (tmp_path / "heater.lock").replace(state_dir / "heater.lock")
        wait_until(lambda: runtime.disarm_reasons)
        assert runtime.restorer.fault.name == "state_directory"
    wait_until(lambda: runtime.restorer.fault is None)
