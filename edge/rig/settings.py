"""Every rig setting, with its range. Units are in the names; template.toml explains each one to users."""

import math
from typing import Annotated, Literal

import msgspec
import numpy as np
from msgspec import Meta
from numpy.typing import ArrayLike, NDArray

from edge.errors import UserError
from edge.signal.acquisition import Acquisition
from edge.signal.conduction import Reference, compute_reference_flux
from edge.signal.detector import Detector
from edge.status import AlarmType

FORMAT_VERSION = 1
ADC_CODES = 4096
CLOCKS_PER_SAMPLE = 16
AUDIO_FULL_SCALE_COUNTS = 1 << 23
FULL_SCALE_MISSING_TEXT = (
    "Set full_scale_v under [sensor]: the peak voltage at which the audio input clips, at its gain setting. "
    "docs/audio.md says how to measure it."
)
_EMULATED_FULL_SCALE_V = 2.0  # a real interface is refused without full_scale_v
_AUDIO_PASSBAND_FRACTION = 90 / 192  # of the sample rate: a converter's anti-aliasing filter attenuates the rest

Millimetres = Annotated[float, Meta(ge=-1000, le=1000)]
Microseconds = Annotated[float, Meta(ge=0, le=30_000)]
Flux = Annotated[float, Meta(gt=0, le=10_000)]
SpiDevice = Annotated[str, Meta(pattern=r"^/dev/spidev[0-9]+\.[0-9]+$")]


class SettingsSection(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Base class of a TOML table. Unknown keys are errors."""


class HeaterBlockSettings(SettingsSection, frozen=True):
    """The [block] table: conductivity and geometry."""

    conductivity_w_m_k: Annotated[float, Meta(ge=1, le=2500)]
    surface_position_mm: Millimetres | None = None
    line_tolerance_c: Annotated[float, Meta(gt=0, le=20)] = 1.5


class ProbeSettings(SettingsSection, frozen=True):
    """One [[probes]] table: a thermocouple's position and wiring."""

    position_mm: Millimetres  # increasing toward the boiling surface
    column: str | None = None  # its name in a temperature log
    address: Annotated[int, Meta(ge=0x28, le=0x2F)] | None = None  # of its I²C bridge
    select: Annotated[int, Meta(ge=0, le=3)] | None = None  # its chip select on that bridge
    spi_device: SpiDevice | None = None  # for a chip wired directly to SPI

    def __post_init__(self) -> None:
        if (self.address is None) != (self.select is None):
            raise ValueError("a thermocouple behind a bridge needs both address and select")
        if self.spi_device and self.address is not None:
            raise ValueError("a thermocouple has either address and select, or spi_device")

    @property
    def wiring(self) -> str | None:
        return self.spi_device if self.address is None else f"{self.address:#04x} select {self.select}"


class ThermocoupleSettings(SettingsSection, frozen=True):
    """The [thermocouples] table."""

    type: Literal["K", "T", "J"] = "K"
    i2c_device: str = "/dev/i2c-1"


class SensorSettings(SettingsSection, frozen=True):
    """The [sensor] table: the AE input and its hit detection."""

    source: Literal["spi", "audio"] = "spi"
    audio_device: Annotated[str, Meta(min_length=1, max_length=200)] | None = None  # a part of its name
    audio_channel: Annotated[int, Meta(ge=0, le=63)] = 0
    sample_rate_hz: Annotated[int, Meta(ge=32_000, le=768_000)] = 192_000
    full_scale_v: Annotated[float, Meta(ge=1e-3, le=100)] | None = None  # peak, at the preamplifier's output
    spi_device: SpiDevice = "/dev/spidev0.0"
    spi_clock_hz: Annotated[int, Meta(ge=8_000_000, le=16_000_000)] = 12_500_000
    adc_channel: Annotated[int, Meta(ge=0, le=7)] = 0
    adc_supply_v: Annotated[float, Meta(ge=2.7, le=5.25)] = 3.3
    gain_db: Annotated[float, Meta(ge=0, le=100)] = 40.0
    threshold_db: Annotated[float, Meta(ge=0, le=120)] = 45.0
    hdt_us: Microseconds = 800.0
    hlt_us: Microseconds = 1000.0
    max_duration_us: Microseconds = 7000.0
    pretrigger_us: Microseconds = 20.0
    waveform_us: Annotated[float, Meta(ge=100, le=30_000)] = 7168.0

    def __post_init__(self) -> None:
        if self.pretrigger_us >= self.waveform_us:
            raise ValueError(f"pretrigger_us={self.pretrigger_us:g} must be less than waveform_us={self.waveform_us:g}")

    @property
    def adc(self) -> tuple[str, int, int]:
        """The device, the clock and the channel."""
        return self.spi_device, self.spi_clock_hz, self.adc_channel

    @property
    def bandwidth_hz(self) -> float:
        """The highest frequency that the source can deliver."""
        fraction = _AUDIO_PASSBAND_FRACTION if self.source == "audio" else 0.5
        return fraction * self.build_acquisition().sample_rate_hz

    def build_acquisition(self, sample_rate_hz: float | None = None, step_v: float | None = None) -> Acquisition:
        """Return the acquisition of these settings. `sample_rate_hz` and `step_v` default to those of `source`."""
        if self.source == "audio":
            sample_rate_hz = sample_rate_hz or float(self.sample_rate_hz)
            step_v = step_v or (self.full_scale_v or _EMULATED_FULL_SCALE_V) / AUDIO_FULL_SCALE_COUNTS
        sample_rate_hz = sample_rate_hz or self.spi_clock_hz / CLOCKS_PER_SAMPLE
        return Acquisition(
            sample_rate_hz=sample_rate_hz,
            samples_per_hit=round(self.waveform_us * 1e-6 * sample_rate_hz),
            pretrigger_samples=round(self.pretrigger_us * 1e-6 * sample_rate_hz),
            gain_db=self.gain_db,
            threshold_db=self.threshold_db,
            step_v=step_v or self.adc_supply_v / ADC_CODES,
        )

    def build_detector(self, acquisition: Acquisition) -> Detector:
        """Return the hit detection settings in the samples and ADC counts of `acquisition`."""
        assert acquisition.threshold_v is not None
        samples_per_us = acquisition.sample_rate_hz * 1e-6
        return Detector(
            threshold_counts=math.ceil(acquisition.threshold_v / acquisition.step_v),
            definition_samples=round(self.hdt_us * samples_per_us),
            lockout_samples=round(self.hlt_us * samples_per_us),
            max_duration_samples=round(self.max_duration_us * samples_per_us),
            pretrigger_samples=acquisition.pretrigger_samples,
            waveform_samples=acquisition.samples_per_hit,
        )


class ConsoleSettings(SettingsSection, frozen=True):
    """The [console] table: the serial port."""

    port: str | None = None
    baud: Annotated[int, Meta(ge=9600, le=4_000_000)] = 115_200


class AlarmSettings(SettingsSection, frozen=True):
    """The [alarms] table: limits and time constants."""

    flux_limit_w_cm2: Flux | None = None  # depends on the boiling surface, so it has no default
    flux_near_fraction: Annotated[float, Meta(ge=0.5, le=1)] = 0.9
    chf_risk_limit: Annotated[float, Meta(gt=0, lt=1)] | None = None
    wall_limit_c: Annotated[float, Meta(ge=-250, le=1300)] = 180.0
    runaway_rise_c: Annotated[float, Meta(ge=1, le=100)] = 3.0
    runaway_fall_w_cm2: Flux = 6.0
    runaway_window_s: Annotated[float, Meta(ge=1, le=60)] = 5.0
    disagreement_w_cm2: Flux = 30.0
    disagreement_s: Annotated[float, Meta(ge=1, le=120)] = 5.0
    audible_above_w_cm2: Flux = 60.0
    warm_up_s: Annotated[float, Meta(ge=1, le=600)] = 30.0
    first_ok_timeout_s: Annotated[float, Meta(ge=1, le=600)] | None = None  # applies only without a [block]
    sensor_timeout_s: Annotated[float, Meta(ge=0.5, le=10)] = 1.5
    boiling_point_c: Annotated[float, Meta(ge=-270, le=1300)] = 100.0
    other_heaters: bool = False  # AE can come from boiling that the block does not cause
    warn_only: tuple[AlarmType, ...] = ()


class InterlockSettings(SettingsSection, frozen=True):
    """The [interlock] table: the heater's GPIO pin."""

    # Pins 0 to 8 are pulled up at boot, which would switch the heater on.
    gpio: Annotated[int, Meta(ge=9, le=27)] | None = None

    def __post_init__(self) -> None:
        if self.gpio in (9, 10, 11):
            raise ValueError("gpio 9, 10 and 11 carry the ADC's SPI bus; choose a free pin, such as 22")
        if self.gpio in (14, 15):
            raise ValueError("gpio 14 and 15 are the serial port, which idles high; choose a free pin, such as 22")


class RuntimeSettings(SettingsSection, frozen=True):
    """The [live] table."""

    flux_expiry_s: Annotated[float, Meta(ge=0.1, le=60)] = 3.0
    disk_reserve_mb: Annotated[float, Meta(ge=1, le=1e9)] = 500.0


class AnalysisSettings(SettingsSection, frozen=True):
    """The [analysis] table. Each uncertainty is a standard uncertainty (k = 1). None is not given."""

    saturation_temperature_c: Annotated[float, Meta(ge=-273, le=2000)] | None = None
    saturation_uncertainty_c: Annotated[float, Meta(ge=0, le=20)] | None = None
    thermocouple_uncertainty_c: Annotated[float, Meta(ge=0, le=20)] | None = None
    position_uncertainty_mm: Annotated[float, Meta(ge=0, le=10)] | None = None
    conductivity_uncertainty_w_m_k: Annotated[float, Meta(ge=0, le=500)] | None = None
    heat_capacity_j_cm3_k: Annotated[float, Meta(gt=0, le=10)] | None = None


class Rig(SettingsSection, frozen=True):
    """The contents of a rig file."""

    format_version: Literal[1] = 1
    name: str = ""
    # Geometry and conductivity have no defaults: an incorrect value would give plausible but incorrect labels.
    block: HeaterBlockSettings | None = None
    probes: Annotated[tuple[ProbeSettings, ...], Meta(max_length=32)] = ()
    thermocouples: ThermocoupleSettings = ThermocoupleSettings()
    sensor: SensorSettings = SensorSettings()
    console: ConsoleSettings = ConsoleSettings()
    alarms: AlarmSettings = AlarmSettings()
    interlock: InterlockSettings = InterlockSettings()
    live: RuntimeSettings = RuntimeSettings()
    analysis: AnalysisSettings = AnalysisSettings()

    def __post_init__(self) -> None:
        positions = self.positions_mm
        for index, position_mm in enumerate(positions):
            if (first_index := positions.index(position_mm)) < index:
                raise ValueError(f"probes[{first_index}] and probes[{index}] have the same position_mm={position_mm:g}")
        connections = [probe.wiring for probe in self.probes if probe.wiring]
        adc_devices = [self.sensor.spi_device] if self.sensor.source == "spi" else []
        for connection in connections:
            if connections.count(connection) > 1:
                raise ValueError(f"two thermocouples are wired to the same chip, {connection}")
            if any(connection.startswith(device.partition(".")[0] + ".") for device in adc_devices):
                raise ValueError(
                    f"spi_device={connection} is on the ADC's bus, which is always busy; use a second SPI bus"
                )
        uses_spi1 = any(connection.startswith("/dev/spidev1.") for connection in [*connections, *adc_devices])
        if uses_spi1 and self.interlock.gpio in range(16, 22):
            raise ValueError("gpio 16 to 21 carry SPI bus 1, whose selects idle high; choose a free pin, such as 22")
        if self.block and len(positions) < 2:
            raise ValueError(f"[block] needs at least two [[probes]], and the file has {len(positions)}")
        surface_mm = self.block.surface_position_mm if self.block else None
        if surface_mm is not None and surface_mm < max(positions):
            raise ValueError(
                f"surface_position_mm={surface_mm:g} is less than a thermocouple's position_mm="
                f"{max(positions):g}; positions must increase toward the surface"
            )

    @property
    def positions_mm(self) -> list[float]:
        return [probe.position_mm for probe in self.probes]

    def compute_depths_mm(self) -> NDArray[np.float64]:
        """Return each thermocouple's depth below the surface, or below the top one if the surface is unknown."""
        surface_mm = self.block.surface_position_mm if self.block else None
        return (max(self.positions_mm) if surface_mm is None else surface_mm) - np.array(self.positions_mm)

    def compute_reference(self, celsius: ArrayLike) -> Reference:
        """Return the reference heat flux and wall temperature for `celsius`, whose last axis follows `probes`."""
        if self.block is None:
            raise UserError("The rig file has no [block]. Give its conductivity and the positions of its [[probes]].")
        block = self.block
        return compute_reference_flux(
            celsius, self.positions_mm, block.conductivity_w_m_k, block.surface_position_mm, block.line_tolerance_c
        )
