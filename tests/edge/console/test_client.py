import threading
from contextlib import closing

import pytest

from edge.console.client import read_console
from edge.errors import UserError
from tests.support.console_messages import FLUX, STATUS, encode_message
from tests.support.null_modem import PseudoTerminalPort


def test_valid_messages_are_yielded_until_the_port_is_silent(tmp_path):
    port = PseudoTerminalPort(tmp_path / "port")
    data = b"noise\xff\n" + encode_message(STATUS) + encode_message(FLUX).replace(b"84", b"99") + encode_message(FLUX)
    threading.Timer(0.3, port.write, [data]).start()
    with closing(read_console(port.path, timeout_s=0.8)) as messages:
        assert [next(messages), next(messages)] == [STATUS, FLUX]
        with pytest.raises(UserError, match="No valid message"):
            next(messages)
    assert port.read() == b""
    port.disconnect()


def test_missing_port_is_named(tmp_path):
    with pytest.raises(UserError, match=r"Cannot read .*absent"):
        next(read_console(tmp_path / "absent"))
