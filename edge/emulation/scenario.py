"""The emulation's configuration: the heat load and the injected faults."""

import os
from enum import StrEnum
from typing import Annotated

import msgspec
from msgspec import Meta

from edge.rig import Rig
from edge.rig.settings import InterlockSettings, SettingsSection
from edge.simulation.heater import HeaterSettings, SimulatedHeater
from edge.simulation.load import SIMULATED_RIG, HeatLoad, Seconds, make_live_load, make_piecewise_load

DEFAULT_RIG = msgspec.structs.replace(SIMULATED_RIG, interlock=InterlockSettings(gpio=22))


class FaultType(StrEnum):
    """The faults that can be injected. The values appear in scenario files."""

    SMALL_BUFSIZ = "small_bufsiz"
    WRONG_CLOCK = "wrong_clock"  # a transfer takes `value` times as long
    COPY_TIME = "copy_time"  # the kernel takes `value` ns to copy each byte
    CALL_OVERHEAD = "call_overhead"  # each system call takes `value` µs longer
    DMA_STALL = "dma_stall"  # as on a Pi 5: EIO if the transfer is receive-only, and otherwise an unreported pause
    LATE_WAKEUP = "late_wakeup"
    SPI_TIMEOUT = "spi_timeout"
    SPI_ERROR = "spi_error"
    ADC_ABSENT = "adc_absent"
    ADC_STUCK = "adc_stuck"
    BIAS_LOST = "bias_lost"
    AUDIO_UNPLUGGED = "audio_unplugged"
    AUDIO_STALLED = "audio_stalled"
    AUDIO_OVERFLOW = "audio_overflow"  # every second block is lost
    AUDIO_SILENCE = "audio_silence"
    SENSOR_DETACHED = "sensor_detached"
    SENSOR_LOOSENING = "sensor_loosening"  # the coupling falls by `value` dB a second
    SURFACE_AGED = "surface_aged"  # the AE signal is that of `value` times the flux
    OTHER_HEATER = "other_heater"  # the AE signal is that of at least `value` W/cm², as during degassing
    PROBE_OPEN = "probe_open"
    PROBE_GROUNDED = "probe_grounded"
    PROBE_SHIFTED = "probe_shifted"  # reads `value` °C too high
    PROBE_FROZEN = "probe_frozen"  # its chip repeats one frame
    PROBE_DETACHED = "probe_detached"  # it cools to room temperature, with a time constant of `value` s
    PROBES_FROZEN = "probes_frozen"  # the plural kinds apply to every thermocouple
    PROBES_DETACHED = "probes_detached"
    PROBES_AMBIENT = "probes_ambient"  # they read room temperature
    PROBES_NOISY = "probes_noisy"  # their noise has a standard deviation of `value` °C
    CHIP_ZEROS = "chip_zeros"
    CHIP_ONES = "chip_ones"
    FRAME_DOUBLED = "frame_doubled"  # the frame is shifted left by one bit
    FRAME_HALVED = "frame_halved"  # the frame is shifted right by one bit
    REPEATED_BYTE = "repeated_byte"
    BRIDGE_SILENT = "bridge_silent"
    BRIDGE_SLOW = "bridge_slow"
    I2C_HUNG = "i2c_hung"
    GPIO_PERSISTS = "gpio_persists"
    GPIO_RENUMBERED = "gpio_renumbered"


_VALUE_RANGES = {
    FaultType.WRONG_CLOCK: (0.1, 10),
    FaultType.COPY_TIME: (0, 1000),
    FaultType.CALL_OVERHEAD: (0, 1000),
    FaultType.SENSOR_LOOSENING: (0, 1000),
    FaultType.SURFACE_AGED: (0.1, 10),
    FaultType.OTHER_HEATER: (0, 400),
    FaultType.PROBE_DETACHED: (0.01, 1000),
    FaultType.PROBES_DETACHED: (0.01, 1000),
    FaultType.PROBES_NOISY: (0, 100),
}


class Fault(SettingsSection, frozen=True):
    """A fault that is active from `start_s` until `end_s`."""

    kind: FaultType
    start_s: Seconds = 0.0
    end_s: float = 1e9
    probe: Annotated[int, Meta(ge=1, le=32)] = 1  # 1-based, in the rig file's order
    value: Annotated[float, Meta(ge=-1000, le=1000)] = 2.0

    def __post_init__(self) -> None:
        minimum, maximum = _VALUE_RANGES.get(self.kind, (self.value, self.value))
        if not minimum <= self.value <= maximum:
            raise ValueError(f"a {self.kind} fault's value must be from {minimum} to {maximum}, not {self.value:g}")


class Scenario(SettingsSection, frozen=True):
    """The contents of a scenario file."""

    load: tuple[tuple[Seconds, Annotated[float, Meta(ge=0, le=400)]], ...] = ()  # (s, W/cm²); empty: steady boiling
    crisis: bool = False  # after the load's last point
    heater: HeaterSettings | None = None  # instead of `load`
    seed: Annotated[int, Meta(ge=0)] = 0
    faults: tuple[Fault, ...] = ()
    # For endurance tests and benchmarks: a faster clock, and a cycle of cached blocks that avoids signal synthesis.
    speed: Annotated[float, Meta(ge=1, le=1000)] = 1.0
    repeat_blocks: Annotated[int, Meta(ge=1, le=2000)] | None = None

    def __post_init__(self) -> None:
        times_s = [time_s for time_s, _ in self.load]
        if times_s != sorted(set(times_s)):
            raise ValueError(f"the load's times must rise strictly, but are {times_s}")
        if self.heater and (self.load or self.crisis):
            raise ValueError("[heater] determines the flux and the crisis, so remove load and crisis")
        if self.crisis and not self.load:
            raise ValueError("crisis = true requires a non-empty load")

    def make_load(self, rig: Rig = DEFAULT_RIG) -> HeatLoad:
        """Return the `heater` in the block of `rig`, else the profile of `load` and `crisis`, else steady boiling."""
        if self.heater:
            return SimulatedHeater(self.heater, rig)
        return make_piecewise_load(self.load, self.crisis) if self.load else make_live_load()

    def get_active_faults(self, time_s: float, probe: int | None = None) -> dict[FaultType, float]:
        """Return the value of each fault that is active at `time_s`, optionally only at the 0-based index `probe`."""
        return {
            fault.kind: fault.value
            for fault in self.faults
            if fault.start_s <= time_s < fault.end_s and probe in (None, fault.probe - 1)
        }


def assign_probe_addresses(rig: Rig) -> Rig:
    """Return `rig` with an unused bridge address and chip select assigned to each thermocouple that has no wiring."""
    used_slots = {(probe.address, probe.select) for probe in rig.probes}
    free_slots = (
        (address, select) for address in range(0x28, 0x30) for select in range(4) if (address, select) not in used_slots
    )
    probes = []
    for probe in rig.probes:
        if not probe.wiring:
            address, select = next(free_slots)
            probe = msgspec.structs.replace(probe, address=address, select=select)
        probes.append(probe)
    return msgspec.structs.replace(rig, probes=tuple(probes))


def make_os_error(code: int) -> OSError:
    """Return the OSError for the errno `code`."""
    return OSError(code, os.strerror(code))
