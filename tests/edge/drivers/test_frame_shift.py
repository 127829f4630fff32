"""MAX31855 frames that are shifted by one bit, which decode as twice or half of the temperatures."""

import math
import random

import pytest

from edge.drivers.probes import POLL_INTERVAL_S, ProbeReader
from edge.emulation.scenario import Fault, FaultType
from edge.emulation.thermocouples import ThermocoupleChips, encode_frame
from tests.support.emulation import make_rig, make_scenario, make_stepped_board
from tests.support.runtime_harness import THERMAL_RIG, RuntimeHarness

RIG = make_rig(probes=[{"position_mm": 0, "spi_device": "/dev/spidev1.0"}], block=None)


def make_frame(hot_c, cold_c, left_shift=0):
    word = int.from_bytes(encode_frame(hot_c, cold_c, "K"))
    return int(word * 2**left_shift).to_bytes(4)


@pytest.fixture
def read_frames(monkeypatch):
    """Returns the readings of one chip that gives each of the frames in turn."""

    def read_all(frames):
        remaining_frames, board, readings = iter(frames), make_stepped_board(rig=RIG), []
        monkeypatch.setattr(ThermocoupleChips, "read_frame", lambda *_: next(remaining_frames))
        reader = ProbeReader(board, RIG)
        for _ in frames:
            readings.append(reader.read())
            board.clock.sleep(POLL_INTERVAL_S)
        return readings

    return read_all


def get_trusted_indices(readings):
    return [index for index, reading in enumerate(readings) if not math.isnan(reading.celsius[0])]


@pytest.mark.parametrize("hot_c", [125, 120, 115, 110])
def test_doubled_frame_is_a_fault_and_shows_its_cold_junction(read_frames, hot_c):
    (reading,) = read_frames([make_frame(hot_c, 23, left_shift=1)])
    assert (get_trusted_indices([reading]), reading.faults[0].name) == ([], "shifted_frame")
    assert reading.cold_junctions_c == (46,)
    assert "46.0 C" in str(reading.faults[0])


def test_doubled_frames_in_a_cold_room_are_caught_within_3_c_of_heating(read_frames):
    readings = read_frames([make_frame(15 + index / 4, 15, left_shift=1) for index in range(40)])
    assert max(get_trusted_indices(readings)) < 12


@pytest.mark.parametrize("cold_c", [12.0625, 23.0625, 45.0625])
@pytest.mark.parametrize("left_shift", [1, -1])
def test_shift_during_a_run_is_a_fault_from_its_first_frame_to_its_last(read_frames, cold_c, left_shift):
    even_frame = make_frame(round(cold_c), round(cold_c), left_shift)  # sets no reserved bit in either direction
    frames = [make_frame(100, cold_c)] * 3 + [even_frame] * 400
    assert get_trusted_indices(read_frames([*frames, make_frame(100, cold_c)])) == [0, 1, 2, 403]


def test_halved_frames_between_reserved_bit_faults_are_not_trusted(read_frames):
    readings = read_frames([make_frame(100 + index / 4, 23, left_shift=-1) for index in range(80)])
    assert max(get_trusted_indices(readings)) < 6


@pytest.mark.parametrize("cold_c", [5, 23, 46])
def test_correct_frames_are_trusted_at_any_chip_temperature(read_frames, cold_c):
    rng = random.Random(0)
    frames = [make_frame(rng.gauss(25 + index / 2, 0.1), cold_c + 0.0625 + index / 200) for index in range(400)]
    assert get_trusted_indices(read_frames(frames)) == list(range(400))


def test_one_corrupted_cold_junction_does_not_cause_a_lasting_fault(read_frames):
    frames = [make_frame(100, cold_c + 0.0625) for cold_c in (23, 23, 87, 23, 7, 23)]
    assert {3, 5} <= set(get_trusted_indices(read_frames(frames)))


def test_chip_that_cooled_while_unplugged_is_trusted_again(read_frames):
    frames = [make_frame(100, 40.0625), *[bytes(4)] * 400, make_frame(100, 25.0625)]
    assert get_trusted_indices(read_frames(frames)) == [0, 401]


@pytest.mark.parametrize("fault_type", [FaultType.FRAME_DOUBLED, FaultType.FRAME_HALVED])
def test_shifted_frames_in_a_live_run_give_no_reference_flux_and_trip(tmp_path, fault_type):
    faults = [Fault(kind=fault_type, start_s=2, probe=number) for number in range(1, 5)]
    with RuntimeHarness(tmp_path, make_scenario(*faults), THERMAL_RIG, read_adc=False) as harness:
        harness.arm_interlock()
        statuses = [harness.run_until(2.3 + index * POLL_INTERVAL_S) for index in range(20)]
    assert {status.reference_w_cm2 for status in statuses} == {None}
    assert set(statuses[-1].alarms) - {"ae_lost"} == {"probes_lost"}
    assert not harness.pin.high
