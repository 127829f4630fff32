import pytest

from edge.acquisition.hit_extractor import HitExtractor
from edge.acquisition.spi_validator import SpiValidator
from edge.drivers.adc import Adc
from edge.emulation.scenario import DEFAULT_RIG
from tests.support.emulation import make_stepped_board
from tests.support.runtime_harness import MAX_HIT_RATE_RIG


@pytest.fixture
def adc():
    return Adc(make_stepped_board(), *DEFAULT_RIG.sensor.adc)


def test_a_slightly_late_transfer_is_deferred_until_an_on_time_one(adc):
    validator = SpiValidator(adc.measure_timing())
    extractor = HitExtractor(MAX_HIT_RATE_RIG.sensor, MAX_HIT_RATE_RIG.sensor.build_acquisition())
    transfer = adc.read()
    assert validator.process_transfer(transfer._replace(duration_s=transfer.duration_s + 3e-3)) == []
    times_s = [hit.time_s for block in validator.process_transfer(adc.read()) for hit in extractor.extract_hits(block)]
    assert len(times_s) == 10
    assert times_s == sorted(times_s)
    assert (extractor.cut_hit_count, +validator.drop_counts) == (2, {})


def test_late_transfers_adjacent_to_a_slow_one_are_dropped(adc):
    validator = SpiValidator(adc.measure_timing())
    for time_scale in (1.07, 2.5, 1.07):
        transfer = adc.read()
        assert validator.process_transfer(transfer._replace(duration_s=transfer.duration_s * time_scale)) == []
    transfer = adc.read()
    assert [block.start_s for block in validator.process_transfer(transfer)] == [transfer.start_s]
    assert (validator.fault, validator.drop_counts) == (None, {"mistimed_blocks": 3})


def test_spi_blocks_are_not_contiguous(adc):
    validator = SpiValidator(adc.measure_timing())
    assert [block.is_contiguous for _ in range(2) for block in validator.process_transfer(adc.read())] == [False, False]
