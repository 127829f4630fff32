"""Emulated MAX31855 chips that measure the simulated heater block, and their I²C bridges."""

import math
import random
from dataclasses import dataclass

from thermocouple_its90 import TYPES

from edge.drivers.board import Clock
from edge.drivers.max31855 import COLD_STEP_C, FAULT_BIT, HOT_STEP_C, SENSITIVITY_MV_C
from edge.emulation.scenario import FaultType, Scenario, make_os_error
from edge.rig import Rig
from edge.simulation.load import HeatLoad

# Linux's EREMOTEIO and ETIMEDOUT. Windows lacks the first, and has another number for the second.
NACK_ERRNO = 121
TIMEOUT_ERRNO = 110

_CONVERSION_S = 0.1
_NOISE_C = 0.08
_COLD_JUNCTION_C = 26.5
_AMBIENT_C = 25.0
_SLOW_BRIDGE_S = 5e-3


def encode_frame(true_c: float, cold_c: float, thermocouple_type: str) -> bytes:
    """Return the MAX31855's linear approximation of `true_c`, for `thermocouple_type` and a chip at `cold_c`."""
    thermocouple = TYPES[thermocouple_type]
    min_c, max_c = thermocouple.range
    hot_c = cold_c + thermocouple.emf(min(max(true_c, min_c), max_c), cold_c) / SENSITIVITY_MV_C[thermocouple_type]
    word = (round(hot_c / HOT_STEP_C) & 0x3FFF) << 18 | (round(cold_c / COLD_STEP_C) & 0xFFF) << 4
    return word.to_bytes(4, "big")


class ThermocoupleChips:
    """One MAX31855 for each thermocouple of `rig`."""

    def __init__(self, rig: Rig, scenario: Scenario, load: HeatLoad, clock: Clock) -> None:
        self._rig, self._scenario, self._load, self._clock = rig, scenario, load, clock
        self._rng = random.Random(scenario.seed)
        self._conversion_index = -1
        self._celsius: list[float] = []
        self._detached_c: dict[int, tuple[float, float]] = {}  # by index: when it detached, and its temperature then

    def read_frame(self, probe: int) -> bytes:
        """Return the current 4-byte frame of the chip at the 0-based index `probe`."""
        now_s = self._clock.get_time_s()
        if (conversion_index := math.floor(now_s / _CONVERSION_S)) != self._conversion_index:
            self._conversion_index = conversion_index
            self._convert_temperatures(now_s, conversion_index * _CONVERSION_S)
        faults = self._scenario.get_active_faults(now_s, probe)
        if FaultType.CHIP_ZEROS in faults:
            return bytes(4)
        if FaultType.CHIP_ONES in faults:
            return b"\xff" * 4
        celsius = self._celsius[probe] + faults.get(FaultType.PROBE_SHIFTED, 0)
        frame = encode_frame(celsius, _COLD_JUNCTION_C + probe * COLD_STEP_C, self._rig.thermocouples.type)
        word = int.from_bytes(frame, "big")
        if fault_bits := (FaultType.PROBE_OPEN in faults) | (FaultType.PROBE_GROUNDED in faults) << 1:
            word |= FAULT_BIT | fault_bits  # the temperature bits stay plausible, as they may on a real chip
        if FaultType.FRAME_DOUBLED in faults:
            word = word << 1 & 0xFFFFFFFF
        elif FaultType.FRAME_HALVED in faults:
            word >>= 1
        return word.to_bytes(4, "big")

    def _convert_temperatures(self, now_s: float, conversion_s: float) -> None:
        """Update each chip's result to the temperature at `conversion_s`, with the faults active at `now_s`."""
        common_faults = self._scenario.get_active_faults(now_s)
        previous_c, self._celsius = self._celsius, []
        for index, junction_c in enumerate(self._compute_true_temperatures(conversion_s)):
            faults = self._scenario.get_active_faults(now_s, index)
            if time_constant_s := faults.get(FaultType.PROBE_DETACHED, common_faults.get(FaultType.PROBES_DETACHED)):
                start_s, start_c = self._detached_c.setdefault(index, (now_s, junction_c))
                junction_c = _AMBIENT_C + (start_c - _AMBIENT_C) * math.exp(min(start_s - now_s, 0) / time_constant_s)
            else:
                self._detached_c.pop(index, None)
            if FaultType.PROBES_AMBIENT in common_faults:
                junction_c = _AMBIENT_C
            measured_c = self._rng.gauss(junction_c, common_faults.get(FaultType.PROBES_NOISY, _NOISE_C))
            is_frozen = FaultType.PROBE_FROZEN in faults or FaultType.PROBES_FROZEN in common_faults
            self._celsius.append(previous_c[index] if is_frozen and previous_c else measured_c)

    def _compute_true_temperatures(self, time_s: float) -> list[float]:
        if self._rig.block is None:
            return [float(self._load.get_wall_temperature_at(time_s))] * len(self._rig.probes)
        return list(self._load.get_probe_temperatures_at(time_s, self._rig).tolist())


@dataclass
class _BridgeState:
    probes: dict[int, int]  # probe index by chip select
    mode: int = 0
    buffer: bytes = b""  # shared by all selects
    probe: int | None = None  # whose frame is in the buffer, until it has been read once
    busy_until_s: float = 0.0


class BridgeBus:
    """An I²C bus with an SC18IS602B at each bridge address in `rig`."""

    def __init__(self, rig: Rig, scenario: Scenario, chips: ThermocoupleChips, clock: Clock) -> None:
        self._scenario, self._chips, self._clock = scenario, chips, clock
        self._bridges: dict[int, _BridgeState] = {}
        for index, probe in enumerate(rig.probes):
            if probe.address is not None and probe.select is not None:
                self._bridges.setdefault(probe.address, _BridgeState({})).probes[probe.select] = index

    def write(self, address: int, data: bytes) -> None:
        bridge = self._get_responding_bridge(address)
        function_id, payload = data[0], data[1:]
        if function_id == 0xF0:
            bridge.mode = payload[0] & 0b101100  # bit order, CPOL and CPHA
        elif 0x01 <= function_id <= 0x0F:
            selected_probes = [probe for select, probe in bridge.probes.items() if function_id >> select & 1]
            bridge.probe = selected_probes[0] if len(selected_probes) == 1 and bridge.mode == 0 else None
            frame = b"" if bridge.probe is None else self._chips.read_frame(bridge.probe)
            bridge.buffer = frame.ljust(len(payload), b"\xff")[: len(payload)]
            if FaultType.BRIDGE_SLOW in self._scenario.get_active_faults(self._clock.get_time_s()):
                bridge.busy_until_s = self._clock.get_time_s() + _SLOW_BRIDGE_S

    def read(self, address: int, byte_count: int) -> bytes:
        bridge = self._get_responding_bridge(address)
        data, probe, bridge.probe = bridge.buffer, bridge.probe, None
        if probe is not None and FaultType.REPEATED_BYTE in self._scenario.get_active_faults(
            self._clock.get_time_s(), probe
        ):
            data = data[:1] * 2 + data[2:]
        return data.ljust(byte_count, b"\xff")[:byte_count]

    def close(self) -> None:
        pass

    def _get_responding_bridge(self, address: int) -> _BridgeState:
        now_s = self._clock.get_time_s()
        if FaultType.I2C_HUNG in self._scenario.get_active_faults(now_s):
            self._clock.sleep(1.0)
            raise make_os_error(TIMEOUT_ERRNO)
        bridge = self._bridges.get(address)
        if bridge is None or now_s < bridge.busy_until_s:
            raise make_os_error(NACK_ERRNO)
        if any(
            FaultType.BRIDGE_SILENT in self._scenario.get_active_faults(now_s, probe)
            for probe in bridge.probes.values()
        ):
            raise make_os_error(NACK_ERRNO)
        return bridge
