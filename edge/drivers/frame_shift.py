"""Detects MAX31855 frames that are shifted by one bit. They decode as twice or half of both temperatures.

The bit below each temperature is always 0. A left shift therefore makes both codes even, and a right shift moves an
odd code's lowest bit into a reserved bit. No single frame proves a shift, so the detector follows the cold junction.
"""

from collections import deque

from edge.drivers.max31855 import COLD_STEP_C, HOT_STEP_C, Junctions, ProbeFaultError

TYPICAL_COLD_JUNCTION_C = (15.0, 40.0)

_MIN_DOUBLED_C = 35.0  # twice the temperature of a cool room
_MAX_HALVED_C = 17.5  # half the temperature of a warm chip
_MAX_STEP_C = 5.0  # of the cold junction, between readings
_MAX_HALVED_RATIO = 0.65
_MAX_EVEN_FRAME_COUNT = 12  # distinct frames; each has even codes by chance with a probability of at most 1/2
_HISTORY_FRAMES = 25
_MIN_RESERVED_BIT_FRAMES = 3
_RESET_FAULT_COUNT = 300  # after a minute of faults, the chip's earlier temperature is no evidence


class FrameShiftDetector:
    """Follows the frames of one chip. Each frame goes to either `check_junctions` or `record_fault`."""

    def __init__(self) -> None:
        self._reserved_bit_history: deque[bool] = deque(maxlen=_HISTORY_FRAMES)
        self._consecutive_fault_count = 0
        self._reset_evidence()

    def _reset_evidence(self) -> None:
        self._has_odd_code = False
        self._even_frames: set[Junctions] = set()
        self._previous_c: float | None = None
        self._reference_c: float | None = None  # the last trusted cold junction

    def record_fault(self, fault: ProbeFaultError) -> None:
        """Record a frame that could not be read or decoded because of `fault`."""
        self._reserved_bit_history.append(fault.name == "reserved_bit")
        self._consecutive_fault_count += 1
        if self._consecutive_fault_count == _RESET_FAULT_COUNT:
            self._reset_evidence()

    def check_junctions(self, junctions: Junctions) -> None:
        """Record a decoded frame. Raises ProbeFaultError if `junctions` appear to come from a shifted one."""
        self._reserved_bit_history.append(False)
        self._consecutive_fault_count = 0
        cold_c = junctions.cold_c
        previous_c, self._previous_c = self._previous_c, cold_c
        if junctions.hot_c / HOT_STEP_C % 2 or cold_c / COLD_STEP_C % 2:
            self._has_odd_code = True
        elif self._is_doubled(junctions):
            raise _make_shift_error(cold_c, "doubled")
        if self._is_halved(cold_c):
            raise _make_shift_error(cold_c, "halved")
        # Two frames must agree, so that one corrupted frame cannot become the reference.
        if self._has_odd_code and previous_c is not None and abs(cold_c - previous_c) <= _MAX_STEP_C:
            self._reference_c = cold_c

    def _is_doubled(self, junctions: Junctions) -> bool:
        """Return whether `junctions`, whose codes are both even, appear to be doubled."""
        if self._has_odd_code:
            return self._reference_c is not None and junctions.cold_c > self._reference_c + _MAX_STEP_C
        if len(self._even_frames) < _MAX_EVEN_FRAME_COUNT:
            self._even_frames.add(junctions)
        return junctions.cold_c > _MIN_DOUBLED_C or len(self._even_frames) == _MAX_EVEN_FRAME_COUNT

    def _is_halved(self, cold_c: float) -> bool:
        reference_c = self._reference_c
        if reference_c is not None and cold_c < min(reference_c - _MAX_STEP_C, reference_c * _MAX_HALVED_RATIO):
            return True
        return cold_c < _MAX_HALVED_C and sum(self._reserved_bit_history) >= _MIN_RESERVED_BIT_FRAMES


def get_cold_junction_warning(cold_c: float) -> str | None:
    """Return a warning if the chip's temperature `cold_c` is outside TYPICAL_COLD_JUNCTION_C, or None."""
    min_c, max_c = TYPICAL_COLD_JUNCTION_C
    if min_c <= cold_c <= max_c:
        return None
    return (
        f"A cold junction is normally at {min_c:g} to {max_c:g} C. If the MAX31855 is really at {cold_c:.0f} C, "
        "move it away from the heat or draught; otherwise check its SCK and SO wires."
    )


def _make_shift_error(cold_c: float, effect: str) -> ProbeFaultError:
    return ProbeFaultError(
        "shifted_frame",
        f"The MAX31855 reports an implausible cold junction at {cold_c:.1f} C: its frames appear to be shifted by one "
        f"bit, so that its temperatures are {effect}. Shorten its SCK and SO wires, and remove any level shifter.",
    )
