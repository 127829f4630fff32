"""An emulated ADC128S102 and preamplifier that sample the simulated AE signal."""

import errno

import numpy as np
from numpy.typing import ArrayLike, NDArray

from edge.drivers.board import Clock
from edge.emulation.scenario import FaultType, Scenario, make_os_error
from edge.rig.settings import ADC_CODES, CLOCKS_PER_SAMPLE, SensorSettings
from edge.simulation.acoustic_signal import AcousticSignal
from edge.simulation.load import BoilingSource, make_piecewise_load

_DEAD_TIME_S = 0.2e-3  # before each transfer
_WAKEUP_DELAY_S = 15e-3
_TIMEOUT_S = 0.3
_DMA_STALL_S = 100e-6
_BIAS_CODE = ADC_CODES // 2 - 9  # a real voltage divider has an offset


class FaultyBoilingSource:
    """A `BoilingSource`: `load` with the faults in `scenario` that change its AE signal."""

    def __init__(self, load: BoilingSource, scenario: Scenario) -> None:
        self._load, self._faults = load, scenario.faults

    @property
    def crisis_s(self) -> float | None:
        return self._load.crisis_s

    def get_boiling_flux_at(self, time_s: ArrayLike) -> NDArray[np.float64]:
        flux, time_s = self._load.get_boiling_flux_at(time_s), np.asarray(time_s, np.float64)
        for fault in self._faults:
            active_mask = (fault.start_s <= time_s) & (time_s < fault.end_s)
            if fault.kind is FaultType.SURFACE_AGED:
                flux = np.where(active_mask, flux * fault.value, flux)
            elif fault.kind is FaultType.OTHER_HEATER:
                flux = np.where(active_mask, np.maximum(flux, fault.value), flux)
        return flux

    def get_band_gains_db_at(self, time_s: NDArray[np.floating]) -> NDArray[np.float64]:
        gains_db = self._load.get_band_gains_db_at(time_s)
        for fault in self._faults:
            if fault.kind is FaultType.SENSOR_LOOSENING:
                gains_db -= (fault.value * (time_s - fault.start_s).clip(0) * (time_s < fault.end_s))[:, None]
        return gains_db


class AdcChip:
    """The ADC that `sensor` configures, sampling the AE signal of `load` with the faults in `scenario`."""

    def __init__(self, sensor: SensorSettings, scenario: Scenario, load: BoilingSource, clock: Clock) -> None:
        self._sensor, self._scenario, self._clock = sensor, scenario, clock
        self._rate_hz = sensor.spi_clock_hz / CLOCKS_PER_SAMPLE
        self._signal = AcousticSignal(FaultyBoilingSource(load, scenario), scenario.seed, self._rate_hz)
        self._noise_signal = AcousticSignal(make_piecewise_load([(0, 0), (1, 0)]), scenario.seed, self._rate_hz)
        self._transfer_count = 0
        self._block_cache: dict[tuple[int, int], bytes] = {}

    def transfer_bytes(self, sent: bytes, clock_hz: float, is_receive_only: bool) -> bytes:
        """Return the words received for the bytes `sent` at `clock_hz`, and advance the clock by the call's time."""
        start_s = self._clock.get_time_s() + _DEAD_TIME_S
        faults = self._scenario.get_active_faults(start_s)
        if FaultType.SPI_TIMEOUT in faults:
            self._clock.sleep(_TIMEOUT_S)
            raise make_os_error(errno.ETIMEDOUT)
        if FaultType.SPI_ERROR in faults or (FaultType.DMA_STALL in faults and is_receive_only):
            raise make_os_error(errno.EIO)
        time_scale = faults.get(FaultType.WRONG_CLOCK, 1.0) * self._sensor.spi_clock_hz / clock_hz
        sample_count = len(sent) // 2
        repeat_blocks = self._scenario.repeat_blocks
        cache_key = (self._transfer_count % repeat_blocks, sample_count) if repeat_blocks and not faults else None
        self._transfer_count += 1
        if cache_key in self._block_cache:
            words = self._block_cache[cache_key]
        else:
            words = (
                self._compute_codes(start_s, sample_count, time_scale, sent[0] >> 3 & 7, faults).astype(">u2").tobytes()
            )
            if cache_key:
                self._block_cache[cache_key] = words
        delay_s = _WAKEUP_DELAY_S if FaultType.LATE_WAKEUP in faults else 0.0
        delay_s += _DMA_STALL_S if FaultType.DMA_STALL in faults else 0.0
        delay_s += faults.get(FaultType.COPY_TIME, 0) * 1e-9 * len(sent) + faults.get(FaultType.CALL_OVERHEAD, 0) * 1e-6
        self._clock.sleep(_DEAD_TIME_S + sample_count * time_scale / self._rate_hz + delay_s)
        return words

    def _compute_codes(
        self, start_s: float, sample_count: int, time_scale: float, channel: int, faults: dict[FaultType, float]
    ) -> NDArray[np.number]:
        sensor = self._sensor
        if FaultType.ADC_ABSENT in faults:
            return np.full(sample_count, 0xFFFF)
        if FaultType.ADC_STUCK in faults or channel != sensor.adc_channel:  # the other inputs are grounded
            return np.zeros(sample_count)
        signal = self._noise_signal if FaultType.SENSOR_DETACHED in faults else self._signal
        skipped_count = round(_DMA_STALL_S * self._rate_hz) if FaultType.DMA_STALL in faults else 0
        read_count = int(sample_count * time_scale) + (time_scale != 1) + skipped_count
        volts = signal.read(round(start_s * self._rate_hz), read_count)
        if skipped_count:
            volts = np.delete(volts, slice(read_count // 2, read_count // 2 + skipped_count))
        if time_scale != 1:
            volts = volts[(np.arange(sample_count) * time_scale).astype(int)]
        volts *= 10 ** (sensor.gain_db / 20) * ADC_CODES / sensor.adc_supply_v
        volts += ADC_CODES // 16 if FaultType.BIAS_LOST in faults else _BIAS_CODE
        codes = np.rint(volts).clip(0, ADC_CODES - 1)
        codes[0] = 0  # converted before the channel selection takes effect
        return codes
