import numpy as np
import pytest

from edge.acquisition.spi_validator import make_sample_block
from edge.drivers.adc import Adc
from edge.drivers.samples import InvalidSamplesError, decode_samples
from edge.emulation.scenario import DEFAULT_RIG, Fault, FaultType
from tests.support.emulation import make_stepped_board

ADC_ARGUMENTS = DEFAULT_RIG.sensor.adc


@pytest.mark.parametrize(
    ("fault_type", "message"),
    [(FaultType.ADC_ABSENT, "zero bits"), (FaultType.ADC_STUCK, "constant"), (FaultType.BIAS_LOST, "bias")],
)
def test_faulty_input_raises_invalid_samples(fault_type, message):
    with pytest.raises(InvalidSamplesError, match=message):
        decode_samples(Adc(make_stepped_board(Fault(kind=fault_type)), *ADC_ARGUMENTS).read().raw_samples)


def test_only_segment_at_range_limit_is_clipped():
    codes = np.tile([2040, 2050], 500)
    codes[700] = 4095
    samples = decode_samples(codes.astype(">u2").tobytes())
    block = make_sample_block(0.0, samples)
    assert block.is_clipped(samples.counts[600:800])
    assert not block.is_clipped(samples.counts[:600])
