import errno

import numpy as np
import pytest

from edge.drivers.adc import BLOCK_BYTES, Adc
from edge.drivers.samples import InvalidSamplesError, decode_samples
from edge.emulation.scenario import DEFAULT_RIG, Fault, FaultType
from edge.errors import UserError
from tests.support.emulation import make_rig, make_stepped_board

ADC_ARGUMENTS = DEFAULT_RIG.sensor.adc


def test_read_returns_selected_channel_without_first_word():
    rig = make_rig(sensor={"adc_channel": 5})
    block = Adc(make_stepped_board(rig=rig), *rig.sensor.adc).read()
    samples = decode_samples(block.raw_samples)
    assert block.duration_s == pytest.approx(0.04096, abs=3e-4)
    assert (samples.counts.size, samples.clipped) == (BLOCK_BYTES // 2 - 1, False)
    assert 0 < np.abs(samples.counts).max() < 100


def test_unconnected_channel_is_rejected_as_constant():
    rig = make_rig(sensor={"adc_channel": 5})
    with pytest.raises(InvalidSamplesError, match="constant"):
        decode_samples(Adc(make_stepped_board(rig=rig), *ADC_ARGUMENTS).read().raw_samples)


@pytest.mark.parametrize(
    ("time_scale", "is_correct"), [(1, True), (1.035, True), (1.045, False), (9 / 8, False), (0.98, False)]
)
def test_measure_timing_detects_incorrect_clock(time_scale, is_correct):
    timing = Adc(
        make_stepped_board(
            Fault(kind=FaultType.WRONG_CLOCK, value=time_scale), Fault(kind=FaultType.LATE_WAKEUP, end_s=0.1)
        ),
        *ADC_ARGUMENTS,
    ).measure_timing()
    assert timing.byte_s == pytest.approx(640e-9 * time_scale)
    assert timing.is_correct == is_correct


def test_small_kernel_buffer_is_reported():
    adc = Adc(make_stepped_board(Fault(kind=FaultType.SMALL_BUFSIZ)), *ADC_ARGUMENTS)
    with pytest.raises(UserError, match=r"4096 bytes.*spidev\.bufsiz=65536"):
        adc.check_buffer_size()


def test_block_larger_than_kernel_buffer_fails():
    adc = Adc(make_stepped_board(Fault(kind=FaultType.SMALL_BUFSIZ)), *ADC_ARGUMENTS)
    assert adc.read().error_code == errno.EMSGSIZE


@pytest.mark.parametrize(
    ("fault_type", "code"), [(FaultType.SPI_TIMEOUT, errno.ETIMEDOUT), (FaultType.SPI_ERROR, errno.EIO)]
)
def test_failed_transfer_returns_no_stale_data(fault_type, code):
    adc = Adc(make_stepped_board(Fault(kind=fault_type, start_s=0.04)), *ADC_ARGUMENTS)
    assert adc.read().raw_samples
    block = adc.read()
    assert (block.error_code, block.raw_samples) == (code, b"")
