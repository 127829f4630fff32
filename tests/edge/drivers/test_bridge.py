from edge.drivers.bridge import Bridge
from edge.emulation.clocks import SteppedClock


class ScriptedI2cBus:
    """An I²C bus that expects exactly `steps`: pairs of a call and its result, where an integer is an errno."""

    def __init__(self, *steps):
        self.steps = list(steps)

    def _handle_call(self, *call):
        expected, result = self.steps.pop(0)
        assert call == expected
        if isinstance(result, int):
            raise OSError(result, "failed")
        return result

    def write(self, address, data):
        return self._handle_call("write", address, data.hex())

    def read(self, address, count):
        return self._handle_call("read", address, count)


def test_bridge_is_configured_once_and_read_in_separate_calls():
    read_call, data = ("read", 0x29, 4), bytes.fromhex("03241590")
    bus = ScriptedI2cBus(
        (("write", 0x29, "f001"), None),
        (("write", 0x29, "04ffffffff"), None),
        *[(read_call, 121), (read_call, 6), (read_call, 11), (read_call, data), (read_call, data)],
        (("write", 0x29, "01ffffffff"), None),
        *[(read_call, data), (read_call, data)],
    )
    bridge = Bridge(bus, 0x29, SteppedClock())
    assert [bridge.read_frame(2), bridge.read_frame(0)] == [data, data]
    assert not bus.steps
