"""Decodes the MAX31855's 32-bit frame, and corrects the chip's linear approximation of the thermocouple."""

from functools import lru_cache
from typing import NamedTuple

from thermocouple_its90 import TYPES, RangeError

SPI_MODE = 0
FRAME_BYTES = 4
ACCURACY_C = 2.0
HOT_STEP_C = 0.25
COLD_STEP_C = 0.0625
SENSITIVITY_MV_C = {"K": 0.041276, "T": 0.05218, "J": 0.057953}

FAULT_BIT = 1 << 16
_RESERVED_BITS = 1 << 17 | 1 << 3
_CHIP_RANGE_C = (-55, 127)
_WIRING_HINT = "Check the chip's power and its SO, SCK and CS wires."
_PROBE_FAULTS = {
    1: ("open", "The thermocouple is broken or unplugged. Check its connector."),
    2: ("short_to_ground", "The thermocouple is shorted to ground. Use one with an insulated junction."),
    4: ("short_to_supply", "The thermocouple is shorted to the supply. Check its insulation."),
}


class ProbeFaultError(Exception):
    """A failed thermocouple reading. `name` is the fault's identifier, and `message` gives its cause and remedy."""

    def __init__(self, name: str, message: str) -> None:
        super().__init__(message)
        self.name = name


class Junctions(NamedTuple):
    """The hot-junction and cold-junction temperatures in °C."""

    hot_c: float  # as the chip reports it
    cold_c: float


def decode_frame(frame: bytes) -> Junctions:
    """Return the temperatures in the 4-byte `frame`. Raises ProbeFaultError if it is invalid or has a fault bit."""
    word = int.from_bytes(frame, "big", signed=True)
    if word == 0:  # would decode as a valid 0 °C, with the chip itself at exactly 0 °C
        raise ProbeFaultError("all_zeros", f"The MAX31855 reads all zeros. {_WIRING_HINT}")
    if word == -1:
        raise ProbeFaultError("all_ones", f"The MAX31855 reads all ones. {_WIRING_HINT}")
    if word & _RESERVED_BITS:
        raise ProbeFaultError("reserved_bit", f"The MAX31855's frame has a reserved bit set. {_WIRING_HINT}")
    if bool(word & FAULT_BIT) != bool(word & 7):
        raise ProbeFaultError("fault_bits_disagree", f"The MAX31855's fault bits disagree. {_WIRING_HINT}")
    for bit, fault in _PROBE_FAULTS.items():
        if word & bit:
            raise ProbeFaultError(*fault)
    cold_c = (int.from_bytes(frame[2:], "big", signed=True) >> 4) * COLD_STEP_C
    if not _CHIP_RANGE_C[0] <= cold_c <= _CHIP_RANGE_C[1]:
        raise ProbeFaultError(
            "out_of_range",
            f"The MAX31855 reports a cold junction at {cold_c:.0f} C, outside "
            f"{_CHIP_RANGE_C[0]} to {_CHIP_RANGE_C[1]} C. {_WIRING_HINT}",
        )
    return Junctions((word >> 18) * HOT_STEP_C, cold_c)


@lru_cache(maxsize=1024)  # a constant temperature produces few distinct codes
def compute_temperature_c(junctions: Junctions, thermocouple_type: str) -> float:
    """Return the ITS-90 temperature in °C for `thermocouple_type`, from the voltage that the chip measured."""
    millivolts = SENSITIVITY_MV_C[thermocouple_type] * (junctions.hot_c - junctions.cold_c)
    try:
        return TYPES[thermocouple_type].temperature(millivolts, reference=junctions.cold_c)
    except RangeError as error:
        raise ProbeFaultError(
            "out_of_range",
            f"{junctions.hot_c:.0f} C is outside the range of type {thermocouple_type}. "
            "Check the rig's thermocouple type.",
        ) from error
