"""Commands from the Pi's own terminal, through a Unix datagram socket in the state directory. Linux only."""

import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import msgspec

from edge.console.command_queue import CommandQueue, CommandRequest
from edge.console.commands import Command, CommandName
from edge.errors import UserError
from edge.system.paths import is_same_file

REPLY_TIMEOUT_S = 3.0
_REQUEST_TTL_S = REPLY_TIMEOUT_S - 0.5
_SOCKET_NAME = "control.sock"
_MAX_DATAGRAM_BYTES = 8192
_DISARM_CONNECT_TIMEOUT_S = 1.0  # a runtime recreates a deleted socket within this time
_CONNECT_RETRY_INTERVAL_S = 0.05


class ControlRequest(msgspec.Struct, frozen=True):
    """A request datagram. The field names are the JSON keys."""

    name: CommandName
    text: str
    expires_s: float  # on the system's monotonic clock: an `arm` must not execute after its sender has timed out


@contextmanager
def _open_socket_address(state_dir: Path) -> Iterator[str]:
    """Yield the socket's path through a descriptor of `state_dir`, because a socket path is limited to 107 bytes."""
    descriptor = os.open(state_dir, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{descriptor}/{_SOCKET_NAME}"
    finally:
        os.close(descriptor)


class ControlSocket:
    """The runtime's server socket in `state_dir`. Its thread submits each request to `commands` on receipt."""

    def __init__(self, state_dir: Path, commands: CommandQueue) -> None:
        self._path, self._commands = state_dir / _SOCKET_NAME, commands
        self._active_server: socket.socket | None = None  # the thread of any other socket exits
        self._socket, self._file_stat = self._start_server()

    def restore_file(self) -> bool:
        """Bind a new socket if the file was deleted or replaced, and return whether it did."""
        if is_same_file(self._path, self._file_stat):
            return False
        old_socket = self._socket
        self._socket, self._file_stat = self._start_server()
        _stop_server(old_socket)
        return True

    def close(self) -> None:
        """Stop receiving, and remove the socket's file unless it has been replaced."""
        self._active_server = None
        _stop_server(self._socket)
        if is_same_file(self._path, self._file_stat):
            self._path.unlink(missing_ok=True)

    def _start_server(self) -> tuple[socket.socket, os.stat_result]:
        self._path.unlink(missing_ok=True)
        server = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        try:
            with _open_socket_address(self._path.parent) as address:
                server.bind(address)
            self._path.chmod(0o660)  # the service's group may deploy, so it may also send commands
            file_stat = self._path.stat()
        except OSError:
            server.close()
            raise
        self._active_server = server
        threading.Thread(target=self._receive_requests, args=(server,), name="control", daemon=True).start()
        return server, file_stat

    def _receive_requests(self, server: socket.socket) -> None:
        with server:
            while True:
                datagram, sender_address = server.recvfrom(_MAX_DATAGRAM_BYTES)
                if not datagram and server is not self._active_server:  # it has been shut down
                    return
                send_reply = partial(_send_reply, server, sender_address)
                try:
                    request = msgspec.json.decode(datagram, type=ControlRequest)
                except (msgspec.DecodeError, UnicodeDecodeError):
                    if CommandName.DISARM.encode() not in datagram.lower():
                        continue
                    request = ControlRequest(CommandName.DISARM, text="", expires_s=0.0)
                command = Command(request.name, request.text)
                self._commands.submit_requests([CommandRequest(command, send_reply, request.expires_s)])


def _stop_server(server: socket.socket) -> None:
    with suppress(OSError):  # its thread may have closed it
        server.shutdown(socket.SHUT_RD)


def _send_reply(server: socket.socket, address: bytes | str | None, succeeded: bool, text: str) -> None:
    if address:
        with suppress(OSError):  # the sender may have exited
            server.sendto(msgspec.json.encode((succeeded, text)), socket.MSG_DONTWAIT, address)


def _connect_client(client: socket.socket, state_dir: Path, timeout_s: float) -> None:
    deadline_s = time.monotonic() + timeout_s
    while True:
        try:
            with _open_socket_address(state_dir) as address:
                return client.connect(address)
        except (FileNotFoundError, ConnectionRefusedError):
            if time.monotonic() >= deadline_s:
                raise
        time.sleep(_CONNECT_RETRY_INTERVAL_S)


def send_command(state_dir: Path, command: Command) -> str:
    """Send `command` to the runtime that uses `state_dir`, and return its reply text.

    Raises `UserError` if the runtime is unreachable, rejects the command or does not reply within `REPLY_TIMEOUT_S`.
    """
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as client:
            client.bind("")  # autobind: the kernel assigns the address for the reply
            client.settimeout(REPLY_TIMEOUT_S)
            _connect_client(client, state_dir, _DISARM_CONNECT_TIMEOUT_S if command.name is CommandName.DISARM else 0)
            request = ControlRequest(command.name, command.text, expires_s=time.monotonic() + _REQUEST_TTL_S)
            client.send(msgspec.json.encode(request))
            succeeded, reply_text = msgspec.json.decode(client.recv(_MAX_DATAGRAM_BYTES), type=tuple[bool, str])
    except (FileNotFoundError, ConnectionRefusedError) as error:
        raise UserError(f"No runtime is using {state_dir}. Start one, or give its --state-dir.") from error
    except PermissionError as error:
        raise UserError(f"The runtime in {state_dir} is owned by another user. Join that user's group.") from error
    except TimeoutError as error:
        raise UserError(
            f"The runtime does not respond within {REPLY_TIMEOUT_S:g} s. "
            "Switch the heater off manually, and restart the runtime."
        ) from error
    if not succeeded:
        raise UserError(reply_text)
    return reply_text
