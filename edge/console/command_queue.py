"""The queue between the threads that receive commands and the main thread. `disarm` bypasses it."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from typing import NamedTuple

from edge.console.commands import Command, CommandName

MAX_PENDING_COMMANDS = 1024


class CommandRequest(NamedTuple):
    """A received command. `send_reply(succeeded, text)` must not block."""

    command: Command
    send_reply: Callable[[bool, str], object]
    expires_s: float = math.inf  # on the system's monotonic clock; `disarm` never expires


class CommandQueue:
    """Holds the requests from every source. It is thread-safe.

    One lock covers both `disarm` and the dequeuing and execution of a command, so an `arm` received before a `disarm`
    either completes before it or is cancelled.
    """

    def __init__(self) -> None:
        self.open_interlock: Callable[[str], str] = lambda reason: "Already open."  # until the runtime has started
        self._requests: deque[CommandRequest] = deque()
        self._lock = threading.RLock()
        self._is_closed = False

    def submit_requests(self, requests: Iterable[CommandRequest]) -> None:
        """Execute each `disarm` in `requests` on the calling thread, and enqueue or refuse the other commands."""
        with self._lock:
            for request in requests:
                if request.command.name is CommandName.DISARM:
                    request.send_reply(True, self.disarm("Disarmed"))
                elif self._is_closed:
                    request.send_reply(False, "Not executed: the runtime is stopping.")
                elif len(self._requests) >= MAX_PENDING_COMMANDS:
                    request.send_reply(False, f"Not executed: {MAX_PENDING_COMMANDS} commands are queued. Resend it.")
                else:
                    self._requests.append(request)

    def disarm(self, reason: str) -> str:
        """Open the interlock, cancel every queued `arm`, and return the reply. `reason` begins the logged event."""
        with self._lock:
            reply = self.open_interlock(reason)
            for request in [request for request in self._requests if request.command.name is CommandName.ARM]:
                self._requests.remove(request)
                request.send_reply(False, "Cancelled by a later disarm.")
            return reply

    def execute_pending(self, execute: Callable[[Command], tuple[bool, str]]) -> None:
        """Pass each queued, unexpired command to `execute`, and reply with the success flag and text it returns."""
        for _ in range(len(self._requests)):
            with self._lock:
                if self._requests and time.monotonic() < (request := self._requests.popleft()).expires_s:
                    request.send_reply(*execute(request.command))

    def close(self) -> None:
        """Refuse the queued commands and all later ones, except `disarm`."""
        with self._lock:
            self._is_closed = True
            requests, self._requests = self._requests, deque()
            self.submit_requests(requests)
