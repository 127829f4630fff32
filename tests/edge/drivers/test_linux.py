from unittest import mock

import pytest

from edge.drivers.linux import LinuxBoard


def test_gpiod_output_is_requested_initially_low():
    gpiod = pytest.importorskip("gpiod")
    request = mock.create_autospec(gpiod.LineRequest, instance=True)
    with mock.patch.object(gpiod, "Chip", autospec=True) as chip:
        chip_instance = chip.return_value.__enter__.return_value = chip.return_value
        chip_instance.request_lines.return_value = request
        pin = LinuxBoard().open_output("/dev/gpiochip4", 22)
    chip.assert_called_once_with("/dev/gpiochip4")
    settings = chip_instance.request_lines.call_args.kwargs["config"][22]
    assert (settings.direction.name, settings.output_value.name, settings.active_low) == ("OUTPUT", "INACTIVE", False)
    pin.set_level(True)
    pin.set_level(False)
    pin.close()
    levels = gpiod.line.Value
    calls = [mock.call.set_value(22, levels.ACTIVE), mock.call.set_value(22, levels.INACTIVE), mock.call.release()]
    assert request.mock_calls == calls
