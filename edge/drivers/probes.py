"""Reads every thermocouple of a rig, through an I²C bridge or directly over SPI."""

import math
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from typing import NamedTuple

from edge.drivers import max31855
from edge.drivers.board import Board, I2cBus
from edge.drivers.bridge import Bridge
from edge.drivers.frame_shift import FrameShiftDetector
from edge.drivers.max31855 import FRAME_BYTES, ProbeFaultError
from edge.drivers.spi import Transfer, open_spi
from edge.errors import UserError
from edge.rig import Rig

POLL_INTERVAL_S = 0.2  # the chip converts about ten times per second
_SPI_CLOCK_HZ = 1_000_000


class ProbeReading(NamedTuple):
    """One reading of all thermocouples, in the rig file's order."""

    time_s: float
    celsius: tuple[float, ...]  # before calibration offsets; NaN where there is a fault
    faults: dict[int, ProbeFaultError]  # by the thermocouple's index
    frames: bytes  # zeros where none was read
    cold_junctions_c: tuple[float, ...]  # NaN where no frame was decoded


class ProbeReader:
    """Opens and reads the thermocouples of `rig` on `board`."""

    def __init__(self, board: Board, rig: Rig) -> None:
        self._clock, self._thermocouple_type = board.clock, rig.thermocouples.type
        self._frame_readers: list[Callable[[], bytes]] = []
        self._shift_detectors = [FrameShiftDetector() for _ in rig.probes]
        bus: I2cBus | None = None
        bridges: dict[int, Bridge] = {}
        with ExitStack() as exit_stack:
            for probe_number, probe in enumerate(rig.probes, 1):
                if probe.spi_device:
                    node = exit_stack.enter_context(
                        closing(open_spi(board, probe.spi_device, max31855.SPI_MODE, _SPI_CLOCK_HZ))
                    )
                    self._frame_readers.append(Transfer(node, FRAME_BYTES, _SPI_CLOCK_HZ, bytes(FRAME_BYTES)))
                elif probe.address is not None and probe.select is not None:
                    bus = bus or exit_stack.enter_context(closing(_open_i2c(board, rig.thermocouples.i2c_device)))
                    bridge = bridges.setdefault(probe.address, Bridge(bus, probe.address, board.clock))
                    self._frame_readers.append(partial(bridge.read_frame, probe.select))
                else:
                    raise UserError(
                        f"The rig file specifies no wiring for thermocouple {probe_number}. "
                        "Set an address and a select, or an spi_device."
                    )
            self._exit_stack = exit_stack.pop_all()

    def close(self) -> None:
        self._exit_stack.close()

    def read(self) -> ProbeReading:
        """Read every thermocouple. Failures are reported in the result's `faults`, not raised."""
        time_s = self._clock.get_time_s()
        celsius, cold_junctions_c, faults, frames = [], [], {}, b""
        for index, (read_frame, detector) in enumerate(zip(self._frame_readers, self._shift_detectors, strict=True)):
            frame, junctions, temperature_c = bytes(FRAME_BYTES), None, math.nan
            try:
                frame = read_frame()
                junctions = max31855.decode_frame(frame)
                detector.check_junctions(junctions)
                temperature_c = max31855.compute_temperature_c(junctions, self._thermocouple_type)
            except ProbeFaultError as fault:
                faults[index] = fault
            except OSError as error:
                faults[index] = ProbeFaultError(
                    "no_answer", f"Its SPI transfer fails (errno {error.errno}). See dmesg."
                )
            if junctions is None:
                detector.record_fault(faults[index])
            celsius.append(temperature_c)
            cold_junctions_c.append(junctions.cold_c if junctions else math.nan)
            frames += frame
        return ProbeReading(time_s, tuple(celsius), faults, frames, tuple(cold_junctions_c))


def _open_i2c(board: Board, device: str) -> I2cBus:
    try:
        return board.open_i2c(device)
    except OSError as error:
        raise UserError(
            f"Cannot open {device}: {error.strerror}. Add dtparam=i2c_arm=on to /boot/firmware/config.txt, "
            "i2c-dev to /etc/modules and this user to the group i2c, then reboot."
        ) from error
