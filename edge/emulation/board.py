"""An emulated Pi 4: the kernel's side of spidev, i2c-dev and the GPIO character device."""

import ctypes
import errno
import math
from collections.abc import Callable

from edge.drivers import adc, max31855
from edge.drivers.board import Clock
from edge.drivers.spi import DESCRIPTOR, SPI_IOC_MESSAGE_1
from edge.emulation.adc import AdcChip
from edge.emulation.scenario import FaultType, Scenario, make_os_error
from edge.emulation.thermocouples import BridgeBus, ThermocoupleChips
from edge.rig import Rig
from edge.simulation.heater import SimulatedHeater
from edge.simulation.load import HeatLoad

Exchange = Callable[[bytes, float, bool], bytes]  # (sent bytes, clock in Hz, is_receive_only) -> received bytes

_CORE_CLOCK_HZ = 500_000_000


class EmulatedSpi:
    """An `SpiNode` that passes transfers of up to `bufsiz` bytes to `exchange`."""

    def __init__(self, exchange: Exchange, bufsiz: int) -> None:
        self._exchange, self._bufsiz = exchange, bufsiz

    def ioctl(self, request: int, argument: bytearray) -> int:
        if request != SPI_IOC_MESSAGE_1:
            raise make_os_error(errno.ENOTTY)
        tx_address, rx_address, length, speed_hz, _, _ = DESCRIPTOR.unpack(argument)
        if -(-length // 128) * 128 > self._bufsiz:  # arm64 rounds each transfer up
            raise make_os_error(errno.EMSGSIZE)
        clock_hz = _CORE_CLOCK_HZ / (2 * math.ceil(_CORE_CLOCK_HZ / speed_hz / 2))  # the divider is even
        sent = ctypes.string_at(tx_address, length) if tx_address else bytes(length)
        ctypes.memmove(rx_address, self._exchange(sent, clock_hz, not tx_address), length)
        return length

    def acquire_lock(self) -> bool:
        return True  # every emulated board has separate chips

    def close(self) -> None:
        pass


class EmulatedPin:
    """An `OutputLine` that records its level in `high`, and the time of the last change in `changed_s`."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.high = False
        self.changed_s = 0.0
        self.listeners: list[Callable[[float, bool], None]] = []  # each is called with `changed_s` and `high`

    def set_level(self, high: bool) -> None:
        if high != self.high:
            self.high, self.changed_s = high, self._clock.get_time_s()
            for listener in self.listeners:
                listener(self.changed_s, high)

    def close(self) -> None:
        """Keep the level, like a kernel with persistent GPIO outputs."""


class EmulatedBoard:
    """A `Board` with the chips that `rig` describes and the faults in `scenario`."""

    simulated = True

    def __init__(self, rig: Rig, scenario: Scenario, clock: Clock, load: HeatLoad | None = None) -> None:
        """`load`, if given, overrides the scenario's load."""
        self.clock = clock
        self.pin = EmulatedPin(clock)
        self._rig, self._scenario = rig, scenario
        self.load = load or scenario.make_load(rig)
        self.pin.listeners.append(self.switch_heater)
        if rig.interlock.gpio is None:  # nothing interrupts the heater's power
            self.switch_heater(0.0, True)
        self._thermocouples = ThermocoupleChips(rig, scenario, self.load, clock)
        self._boot_faults = scenario.get_active_faults(0)
        self._bufsiz = 4096 if FaultType.SMALL_BUFSIZ in self._boot_faults else 65_536

    def switch_heater(self, time_s: float, is_on: bool) -> None:
        """Switch the scenario's [heater] at `time_s` on the run clock. A `load` profile is unaffected."""
        if isinstance(self.load, SimulatedHeater):
            self.load.switch_power(time_s, is_on)

    def open_spi(self, device: str, mode: int, speed_hz: int) -> EmulatedSpi:
        probe_devices = [probe.spi_device for probe in self._rig.probes]
        exchange: Exchange
        if device == self._rig.sensor.spi_device and self._rig.sensor.source == "spi":
            expected_mode = adc.SPI_MODE
            exchange = AdcChip(self._rig.sensor, self._scenario, self.load, self.clock).transfer_bytes
        elif device in probe_devices:
            expected_mode = max31855.SPI_MODE

            def read_probe_frame(sent: bytes, *_: object) -> bytes:
                return self._thermocouples.read_frame(probe_devices.index(device)).ljust(len(sent), b"\0")

            exchange = read_probe_frame
        else:
            raise make_os_error(errno.ENOENT)
        return EmulatedSpi(exchange if mode == expected_mode else lambda sent, *_: b"\xff" * len(sent), self._bufsiz)

    def open_i2c(self, device: str) -> BridgeBus:
        return BridgeBus(self._rig, self._scenario, self._thermocouples, self.clock)

    def list_gpio_chips(self) -> dict[str, str]:
        labels = ["pinctrl-bcm2711", "raspberrypi-exp-gpio"]
        if FaultType.GPIO_RENUMBERED in self._boot_faults:
            labels.reverse()
        return {label: f"emulated gpiochip{index}" for index, label in enumerate(labels)}

    def open_output(self, chip: str, line: int) -> EmulatedPin:
        is_heater_pin = chip == self.list_gpio_chips()["pinctrl-bcm2711"] and line == self._rig.interlock.gpio
        pin = self.pin if is_heater_pin else EmulatedPin(self.clock)
        pin.set_level(False)
        return pin

    def read_module_parameter(self, module: str, name: str) -> str | None:
        return {
            ("spidev", "bufsiz"): str(self._bufsiz),
            ("pinctrl_bcm2835", "persist_gpio_outputs"): "Y" if FaultType.GPIO_PERSISTS in self._boot_faults else "N",
        }.get((module, name))
