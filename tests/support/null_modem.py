"""A null modem made of two pseudo-terminals, with baud rate throttling, disconnection and data corruption."""

import os
import select
import threading
import time
import tty
from contextlib import suppress

from edge.console.protocol import BITS_PER_BYTE


class PseudoTerminalPort:
    """A pseudo-terminal at the stable `path`, like a USB adapter's udev symlink. `read` and `write` use the master."""

    def __init__(self, path):
        self.path, self.master_fd = path, None
        self.connect()

    def connect(self):
        master_fd, self._slave_fd = os.openpty()
        tty.setraw(self._slave_fd)
        os.set_blocking(master_fd, False)
        os.fchmod(self._slave_fd, 0o666)
        self.path.symlink_to(os.ttyname(self._slave_fd))
        self.master_fd = master_fd

    def disconnect(self):
        master_fd, self.master_fd = self.master_fd, None
        if master_fd is not None:
            self.path.unlink()
            os.close(master_fd)
            os.close(self._slave_fd)

    def read(self):
        with suppress(BlockingIOError):
            return os.read(self.master_fd, 1 << 16)
        return b""

    def write(self, data):
        """Write `data`, or discard it if the port is disconnected or its buffer is full, as a UART does."""
        if self.master_fd is not None:
            with suppress(BlockingIOError):
                os.write(self.master_fd, data)


class NullModem:
    """Relays bytes between the ports at `pi_path` and `laptop_path`, limiting the Pi's output to `baud` bit/s."""

    def __init__(self, pi_path, laptop_path, baud=115_200):
        self.pi, self.laptop = PseudoTerminalPort(pi_path), PseudoTerminalPort(laptop_path)
        self.pi_byte_count = 0
        self.on_pi_data = lambda data: None  # called with the Pi's bytes, before `corrupt_data`
        self.corrupt_data = lambda data: data
        self._baud, self._stop_requested, self._laptop_lock = baud, False, threading.Lock()
        self._thread = threading.Thread(target=self._relay_bytes, daemon=True)
        self._thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stop_requested = True
        self._thread.join()
        self.pi.disconnect()
        self.laptop.disconnect()

    def disconnect_laptop(self):
        with self._laptop_lock:
            self.laptop.disconnect()

    def _relay_bytes(self):
        while not self._stop_requested:
            if select.select([self.pi.master_fd], [], [], 0.01)[0]:
                data = os.read(self.pi.master_fd, 256)
                self.pi_byte_count += len(data)
                self.on_pi_data(data)
                time.sleep(len(data) * BITS_PER_BYTE / self._baud)
            else:
                data = b""
            with self._laptop_lock:
                if self.laptop.master_fd is not None:
                    self.laptop.write(self.corrupt_data(data) if data else b"")
                    self.pi.write(self.laptop.read())
