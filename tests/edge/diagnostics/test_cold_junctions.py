import pytest

from edge.diagnostics.checks import check_probes
from edge.drivers.probes import ProbeReader
from edge.emulation.scenario import DEFAULT_RIG
from edge.emulation.thermocouples import ThermocoupleChips, encode_frame
from edge.system.check_result import Severity
from tests.support.emulation import make_stepped_board

TRUE_C = [125, 120, 115, 110]


@pytest.fixture
def check_frames(monkeypatch):
    """Returns the results for four chips at `get_cold_c(time_s)`, whose frames are shifted by `left_shift` bits."""

    def run_check(get_cold_c, left_shift=0, true_c=TRUE_C):
        board = make_stepped_board()

        def read_frame(_, index):
            frame = encode_frame(true_c[index], get_cold_c(board.clock.get_time_s()), "K")
            return (int.from_bytes(frame) << left_shift).to_bytes(4)

        monkeypatch.setattr(ThermocoupleChips, "read_frame", read_frame)
        results = check_probes(ProbeReader(board, DEFAULT_RIG), DEFAULT_RIG, None, board.clock)
        return [result for result in results if result.subject.startswith("thermocouple")]

    return run_check


def test_frames_shifted_by_one_bit_fail_and_show_the_cold_junctions(check_frames):
    results = check_frames(lambda _: 23, left_shift=1)
    assert [result.severity for result in results] == [Severity.FATAL] * 4
    assert all("implausible cold junction at 46.0 C" in result.text for result in results)


@pytest.mark.parametrize(
    ("cold_c", "severity"), [(23, Severity.OK), (46.0625, Severity.WARNING), (11, Severity.WARNING)]
)
def test_cold_junctions_are_shown_and_unusual_ones_get_a_warning(check_frames, cold_c, severity):
    results = check_frames(lambda _: cold_c)
    assert [result.severity for result in results] == [severity] * 4
    assert all(f"cold junction {cold_c:.1f} C" in result.text for result in results)


def test_warm_chip_has_time_to_give_an_odd_code(check_frames):
    results = check_frames(lambda time_s: 38 if time_s < 2 else 38.0625, true_c=[38] * 4)
    assert [result.severity for result in results] == [Severity.OK] * 4
