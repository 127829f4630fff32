"""systemd's readiness and watchdog notifications."""

import os
import socket
from contextlib import suppress


def notify_systemd(message: str) -> None:
    """Send `message` to $NOTIFY_SOCKET without blocking. Does nothing if that variable is unset."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as sender:
            sender.sendto(message.encode(), "\0" + address[1:] if address.startswith("@") else address)
