from unittest import mock

import pytest

from edge.drivers.spi import Transfer


def test_short_transfer_raises_io_error():
    with pytest.raises(OSError, match="Input/output"):
        Transfer(mock.Mock(ioctl=lambda *_: 2), 4, 1_000_000)()
