"""The SPI source and its checks, with the timing and the DMA faults of a real Pi."""

import pytest

from edge.acquisition.spi_source import SpiSource
from edge.diagnostics.checks import check_source
from edge.drivers.adc import Adc
from edge.emulation.scenario import DEFAULT_RIG, Fault, FaultType
from edge.system.check_result import Severity
from tests.support.emulation import make_rig, make_stepped_board

CHANGE_S = 10  # after the checks
BLOCK_COUNT = 16  # long enough for a `spi_clock` fault


def make_overhead_faults(copy_ns, call_us, **interval):
    return [
        Fault(kind=FaultType.COPY_TIME, value=copy_ns, **interval),
        Fault(kind=FaultType.CALL_OVERHEAD, value=call_us, **interval),
    ]


class SteppedSource:
    """An SPI source that has been checked, on an emulated board with `faults`."""

    def __init__(self, *faults, rig=DEFAULT_RIG):
        self._board, self._rig = make_stepped_board(*faults, rig=rig, load=((0, 0), (1, 0))), rig
        self.source = SpiSource(rig, None, self._board)
        self.source.open()
        results = check_source(self.source, None, include_signal=False)
        self.problems = {result.subject: result[1:] for result in results if result.severity >= Severity.WARNING}

    def read_blocks(self):
        """Return the number of valid blocks in BLOCK_COUNT transfers after CHANGE_S, and the final fault's name."""
        self._board.clock.sleep(CHANGE_S)
        adc = Adc(self._board, *self._rig.sensor.adc)
        batches = [self.source.process_transfer(adc.read(), 0.0) for _ in range(BLOCK_COUNT)]
        return sum(len(batch.blocks) for batch in batches), batches[-1].fault and batches[-1].fault.name


@pytest.mark.parametrize("copy_ns", [6.5, 21])
def test_copying_is_not_a_clock_error(copy_ns):
    stepped = SteppedSource(*make_overhead_faults(copy_ns, 60))
    assert stepped.problems == {}
    assert stepped.read_blocks() == (BLOCK_COUNT, None)


@pytest.mark.parametrize(("copy_ns", "call_us"), [(0, 252), (3, 60), (7, 252)])
def test_overhead_that_triples_after_start_up_drops_no_block(copy_ns, call_us):
    stepped = SteppedSource(
        *make_overhead_faults(copy_ns, call_us, end_s=CHANGE_S),
        *make_overhead_faults(3 * copy_ns, 3 * call_us, start_s=CHANGE_S),
    )
    assert stepped.problems == {}
    assert stepped.read_blocks() == (BLOCK_COUNT, None)


@pytest.mark.parametrize("copy_ns", [0, 21])
@pytest.mark.parametrize("time_scale", [9 / 8, 500 / 400, 500 / 200, 500 / 550])
def test_wrong_clock_is_caught_at_start_up_and_later(copy_ns, time_scale):
    def create_source(start_s):
        fault = Fault(kind=FaultType.WRONG_CLOCK, value=time_scale, start_s=start_s)
        return SteppedSource(fault, *make_overhead_faults(copy_ns, 252))

    assert create_source(0).problems["sample rate"][0] is Severity.FATAL
    assert create_source(CHANGE_S).read_blocks() == (0, "spi_clock")


def test_start_up_and_block_tolerances_do_not_accumulate():
    stepped = SteppedSource(
        Fault(kind=FaultType.WRONG_CLOCK, value=1.035, end_s=CHANGE_S),
        Fault(kind=FaultType.WRONG_CLOCK, value=1.06, start_s=CHANGE_S),
    )
    assert stepped.read_blocks() == (0, "spi_clock")


def test_dma_stall_on_channel_0_is_reported():
    assert SteppedSource(Fault(kind=FaultType.DMA_STALL, start_s=CHANGE_S)).read_blocks() == (0, "spi_errors")


def test_other_channels_get_a_warning_since_a_dma_stall_is_not_reported():
    stepped = SteppedSource(Fault(kind=FaultType.DMA_STALL, start_s=CHANGE_S), rig=make_rig(sensor={"adc_channel": 2}))
    assert stepped.read_blocks() == (BLOCK_COUNT, None)
    severity, text = stepped.problems["SPI"]
    assert (severity, "adc_channel = 0" in text) == (Severity.WARNING, True)


@pytest.mark.parametrize("clock_hz", [8_000_000, 12_000_000, 12_600_000, 15_625_000, 16_000_000])
def test_inexact_clock_is_refused_with_the_supported_values(clock_hz):
    severity, text = SteppedSource(rig=make_rig(sensor={"spi_clock_hz": clock_hz})).problems["sample rate"]
    assert severity is Severity.FATAL
    assert "12_500_000 or 10_000_000" in text


def test_10_mhz_clock_is_supported():
    stepped = SteppedSource(rig=make_rig(sensor={"spi_clock_hz": 10_000_000}))
    assert (stepped.problems, stepped.read_blocks()) == ({}, (BLOCK_COUNT, None))
