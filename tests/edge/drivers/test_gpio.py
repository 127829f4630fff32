import pytest

from edge.drivers import gpio
from edge.emulation.scenario import Fault, FaultType
from edge.errors import UserError
from tests.support.emulation import make_stepped_board


def test_gpio_chip_is_found_by_label():
    board = make_stepped_board(Fault(kind=FaultType.GPIO_RENUMBERED))
    gpio.open_heater_pin(board, 22).set_level(True)
    assert board.list_gpio_chips()["pinctrl-bcm2711"].endswith("1")
    assert board.pin.high


def test_missing_header_chip_is_an_error():
    board = make_stepped_board()
    board.list_gpio_chips = lambda: {"INT34C6:00": "/dev/gpiochip0"}
    with pytest.raises(UserError, match="pinctrl-rp1"):
        gpio.open_heater_pin(board, 22)
