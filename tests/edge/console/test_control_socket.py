import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, closing

import pytest
from click.testing import CliRunner

from edge.cli.device import send
from edge.console import control_socket
from edge.console.command_queue import CommandQueue
from edge.console.commands import Command, CommandName
from edge.console.control_socket import ControlSocket, send_command
from edge.errors import UserError
from tests.support.live_process import wait_until


def send_to_handler(state_dir, command, handler):
    commands = CommandQueue()
    with closing(ControlSocket(state_dir, commands)), ThreadPoolExecutor() as executor:
        future = executor.submit(send_command, state_dir, command)
        wait_until(lambda: commands.execute_pending(handler) or future.done())
        return future.result()


def test_handler_receives_typed_command(tmp_path):
    command = Command(CommandName.MARK, "60 V")
    assert send_to_handler(tmp_path, command, lambda received: (True, repr(received))) == repr(command)


def test_rejected_command_raises_reply_text(tmp_path):
    with pytest.raises(UserError, match="Rejected"):
        send_to_handler(tmp_path, Command(CommandName.ARM), lambda _: (False, "Rejected."))


def test_arm_does_not_execute_after_client_timeout(tmp_path, monkeypatch):
    commands = CommandQueue()
    with closing(ControlSocket(tmp_path, commands)), monkeypatch.context() as patch:
        patch.setattr(control_socket, "REPLY_TIMEOUT_S", 0.01)
        patch.setattr(control_socket, "_REQUEST_TTL_S", 0.0)
        with pytest.raises(UserError, match="does not respond"):
            send_command(tmp_path, Command(CommandName.ARM))
        wait_until(lambda: commands._requests)
        commands.execute_pending(lambda command: pytest.fail(f"executed {command}"))


def test_expired_disarm_acts_without_the_main_thread(tmp_path, monkeypatch):
    monkeypatch.setattr(control_socket, "_REQUEST_TTL_S", 0.0)
    with closing(ControlSocket(tmp_path, CommandQueue())):
        assert send_command(tmp_path, Command(CommandName.DISARM)) == "Already open."


def test_invalid_datagram_that_contains_disarm_disarms(tmp_path):
    commands, disarm_reasons = CommandQueue(), []
    commands.open_interlock = disarm_reasons.append
    with (
        closing(ControlSocket(tmp_path, commands)),
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as client,
        chdir(tmp_path),
    ):
        for datagram in (b"", b"\xff", b"DISARM now"):
            client.sendto(datagram, "control.sock")
        assert wait_until(lambda: disarm_reasons) == ["Disarmed"]


@pytest.mark.parametrize("tokens", [["disarm", "now"], ["disarm", "--now"], ["please", "DISARM"]])
def test_send_disarms_despite_extra_tokens(tmp_path, tokens):
    with closing(ControlSocket(tmp_path, CommandQueue())):
        result = CliRunner().invoke(send, [*tokens, "--state-dir", str(tmp_path)])
    assert (result.output, result.exit_code) == ("Already open.\n", 0)
