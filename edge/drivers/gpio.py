"""The GPIO output that enables the heater."""

from edge.drivers.board import Board, OutputLine
from edge.errors import UserError

# The header's GPIO chip by label, since its number has changed between kernels, and the module that drives it.
HEADER_CHIPS = {"pinctrl-bcm2711": "pinctrl_bcm2835", "pinctrl-rp1": "pinctrl_rp1"}


def open_heater_pin(board: Board, gpio: int) -> OutputLine:
    """Request the header's GPIO number `gpio` as an output, drive it low and return it."""
    try:
        return board.open_output(_find_header_chip(board)[1], gpio)
    except OSError as error:
        raise UserError(
            f"Cannot request GPIO {gpio}: {error.strerror}. Stop the process that holds it (see gpioinfo), "
            "and check that this user is in the group gpio."
        ) from error


def get_gpio_persistence_error(board: Board) -> str | None:
    """Return an error message if the kernel would keep the pin high after a crash (a Pi's default), or None."""
    if board.read_module_parameter(HEADER_CHIPS[_find_header_chip(board)[0]], "persist_gpio_outputs") == "N":
        return None
    return (
        "This kernel would leave the heater on after a crash. "
        "Add dtparam=strict_gpiod to /boot/firmware/config.txt, and reboot."
    )


def _find_header_chip(board: Board) -> tuple[str, str]:
    """Return the label and the device path of the header's GPIO chip."""
    for label, path in board.list_gpio_chips().items():
        if label in HEADER_CHIPS:
            return label, path
    raise UserError(
        f"No GPIO chip is labelled {' or '.join(HEADER_CHIPS)}. "
        "The interlock needs a Pi 4 or a Pi 5; elsewhere, remove [interlock] from the rig file."
    )
