"""ADC128S102 driver. The chip converts once per 16 clocks while selected, so one transfer is uniformly sampled."""

import errno
from typing import NamedTuple

from edge.drivers.board import Board
from edge.drivers.spi import Transfer, open_spi
from edge.errors import UserError

SPI_MODE = 3
BLOCK_BYTES = 64_000  # a Pi 4 splits a DMA transfer of over 65,532 bytes, with an unreported pause
# The only clocks in the ADC's range that are an even fraction of both 500 MHz (Pi 4) and 200 MHz (Pi 5).
SUPPORTED_CLOCKS_HZ = (12_500_000, 10_000_000)
# Limits of measured / nominal time per byte. The kernel's copying adds about 1 %, or 3 % at an idle CPU clock.
# The smallest known clock fault, 9 clocks per byte, adds 12.5 %.
MIN_TIME_RATIO = 0.99
MAX_TIME_RATIO = 1.04

_SHORT_TRANSFER_BYTES = 6_400
_MIN_TIMING_ITERATIONS = 4
_MAX_TIMING_ITERATIONS = 49
_MAX_TIMING_FAILURES = 3


class AdcBlock(NamedTuple):
    """The result of one SPI transfer."""

    start_s: float
    duration_s: float  # of the system call
    error_code: int  # its errno, or 0
    raw_samples: bytes  # big-endian, two bytes per sample; empty after an error


class SpiTiming(NamedTuple):
    """The measured and nominal timing of SPI transfers, in seconds."""

    byte_s: float  # the measured time per byte, including the kernel's copying
    nominal_byte_s: float
    overhead_s: float  # of a system call, independent of the transfer's size

    @property
    def is_correct(self) -> bool:
        """Whether the time per byte is from MIN_TIME_RATIO to MAX_TIME_RATIO times the nominal one."""
        return MIN_TIME_RATIO <= self.byte_s / self.nominal_byte_s <= MAX_TIME_RATIO


class Adc:
    """Reads input `channel` of the ADC at the spidev path `device`, with an SPI clock of `clock_hz`."""

    def __init__(self, board: Board, device: str, clock_hz: int, channel: int) -> None:
        self._board, self._device, self._clock_hz, self._channel = board, device, clock_hz, channel
        self._node = open_spi(board, device, SPI_MODE, clock_hz)
        self._block_transfer = self._make_transfer(BLOCK_BYTES)

    def close(self) -> None:
        self._node.close()

    def acquire_lock(self) -> None:
        """Lock the device until `close`. Two runtimes that shared it would each miss half of the AE signal."""
        if not self._node.acquire_lock():
            raise UserError(
                f"Another hit2flux-edge is using {self._device}. "
                "Stop it first; the service stops with: sudo systemctl stop hit2flux"
            )

    def check_buffer_size(self) -> int:
        """Return the kernel's SPI transfer limit in bytes. Raises UserError if it is below BLOCK_BYTES."""
        byte_count = int(self._board.read_module_parameter("spidev", "bufsiz") or 0)
        if byte_count < BLOCK_BYTES:
            raise UserError(
                f"The kernel limits SPI transfers to {byte_count} bytes (spidev.bufsiz), "
                f"and a block needs {BLOCK_BYTES}. "
                "Add spidev.bufsiz=65536 to the single line of /boot/firmware/cmdline.txt, and reboot."
            )
        return byte_count

    def read(self) -> AdcBlock:
        """Transfer and return one block. A failure is reported in its `error_code`, not raised."""
        return self._time_transfer(self._block_transfer)

    def measure_timing(self) -> SpiTiming:
        """Measure and return the SPI timing. Reading the clock setting back returns only the requested value.

        Scheduling only lengthens a call, so the minimum duration is used. Two transfer sizes cancel the call's fixed
        overhead, but not its copying.
        """
        nominal_byte_s = 8 / self._clock_hz
        transfers = self._make_transfer(_SHORT_TRANSFER_BYTES), self._block_transfer
        min_durations_s = [float("inf")] * 2
        failure_count = 0
        for iteration_count in range(1, _MAX_TIMING_ITERATIONS + 1):
            for index, transfer in enumerate(transfers):
                block = self._time_transfer(transfer)
                if not block.error_code:
                    min_durations_s[index] = min(min_durations_s[index], block.duration_s)
                elif (failure_count := failure_count + 1) == _MAX_TIMING_FAILURES:
                    raise UserError(format_transfer_error(block.error_code))
            byte_s = (min_durations_s[1] - min_durations_s[0]) / (BLOCK_BYTES - _SHORT_TRANSFER_BYTES)
            timing = SpiTiming(byte_s, nominal_byte_s, max(min_durations_s[1] - BLOCK_BYTES * byte_s, 0))
            if iteration_count >= _MIN_TIMING_ITERATIONS and timing.is_correct:
                break
        return timing

    def _make_transfer(self, byte_count: int) -> Transfer:
        # A Pi 5 pauses the clock with no error if its transmit FIFO underruns, but reports a receive overflow as EIO.
        # A receive-only transfer leaves DIN low, which selects channel 0.
        control_words = bytes([self._channel << 3, 0]) * (byte_count // 2) if self._channel else None
        return Transfer(self._node, byte_count, self._clock_hz, control_words)

    def _time_transfer(self, transfer: Transfer) -> AdcBlock:
        start_s = self._board.clock.get_time_s()
        try:
            words, error = transfer(), 0
        except OSError as os_error:
            words, error = b"", os_error.errno or errno.EIO
        return AdcBlock(start_s, self._board.clock.get_time_s() - start_s, error, words)


def check_clock_setting(clock_hz: int) -> None:
    """Raise UserError unless `clock_hz`, a rig's spi_clock_hz, is in SUPPORTED_CLOCKS_HZ."""
    if clock_hz not in SUPPORTED_CLOCKS_HZ:
        raise UserError(
            f"spi_clock_hz = {clock_hz:_} cannot be produced on both a Pi 4 and a Pi 5, and a rounded clock would make "
            f"every frequency wrong. Set it to {' or '.join(f'{value:_}' for value in SUPPORTED_CLOCKS_HZ)}."
        )


def format_transfer_error(error: int) -> str:
    """Return the message for SPI transfers that fail with the errno `error`."""
    return (
        f"SPI transfers fail with errno {error} ({errno.errorcode.get(error, 'unknown')}). "
        "Check dmesg for DMA errors, remove other devices from the ADC's bus, and reboot."
    )


def format_clock_error(ratio: float) -> str:
    """Return the message for an incorrect SPI clock. `ratio` is measured transfer time / nominal transfer time."""
    return (
        f"The SPI clock runs at {1 / ratio:.1%} of its setting, so every frequency would be wrong. On a Pi 4, set "
        "core_freq=500 and core_freq_min=500 in /boot/firmware/config.txt, and check cooling and the power supply."
    )
