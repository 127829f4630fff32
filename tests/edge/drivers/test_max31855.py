import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.drivers.max31855 import Junctions, ProbeFaultError, compute_temperature_c, decode_frame
from edge.emulation.thermocouples import encode_frame


def make_frame(word):
    return word.to_bytes(4, "big")


@pytest.mark.parametrize(
    ("code", "celsius"), [(0x1900, 1600), (0x193, 100.75), (0x64, 25), (0x3FFF, -0.25), (0x3FFC, -1), (0x3C18, -250)]
)
def test_datasheet_hot_junction_codes_decode(code, celsius):
    assert decode_frame(make_frame(code << 18 | 0x1900)) == (celsius, 25)


@pytest.mark.parametrize(
    ("code", "celsius"), [(0x7F0, 127), (0x649, 100.5625), (0x190, 25), (0xFFF, -0.0625), (0xEC0, -20), (0xC90, -55)]
)
def test_datasheet_cold_junction_codes_decode(code, celsius):
    assert decode_frame(make_frame(0x64 << 18 | code << 4)) == (25, celsius)


def test_frame_from_real_chip_decodes():
    assert decode_frame(make_frame(0x03241590)) == (50.25, 21.5625)


def test_zero_celsius_is_valid():
    assert decode_frame(make_frame(0x00001900)) == (0, 25)


@pytest.mark.parametrize(
    ("word", "name"),
    [
        (0x00000000, "all_zeros"),
        (0xFFFFFFFF, "all_ones"),
        (0x03261590, "reserved_bit"),
        (0x03241598, "reserved_bit"),
        (0x03251590, "fault_bits_disagree"),
        (0x03241591, "fault_bits_disagree"),
        (0x03251591, "open"),
        (0x03251592, "short_to_ground"),
        (0x03251594, "short_to_supply"),
        (0x03248000, "out_of_range"),
    ],
)
def test_invalid_frame_raises_named_fault(word, name):
    with pytest.raises(ProbeFaultError) as fault:
        decode_frame(make_frame(word))
    assert fault.value.name == name


@given(st.binary(min_size=4, max_size=4), st.sampled_from("KTJ"))
def test_any_frame_decodes_or_raises_fault(data, thermocouple_type):
    frame_without_fault_bits = bytes([data[0], data[1] & 0xFC, data[2], data[3] & 0xF0])
    for candidate in (data, frame_without_fault_bits):
        try:
            assert -271 < compute_temperature_c(decode_frame(candidate), thermocouple_type) < 1373
        except ProbeFaultError as fault:
            assert fault.name


@pytest.mark.parametrize(
    ("thermocouple_type", "reported_at_100_c", "reported_at_200_c"),
    [("K", 100.01, 197.94), ("T", 87.98, 183.99), ("J", 93.88, 188.95)],
)
def test_linear_approximation_is_corrected(thermocouple_type, reported_at_100_c, reported_at_200_c):
    assert compute_temperature_c(Junctions(reported_at_100_c, 25), thermocouple_type) == pytest.approx(100, abs=0.02)
    assert compute_temperature_c(Junctions(reported_at_200_c, 25), thermocouple_type) == pytest.approx(200, abs=0.02)


@pytest.mark.parametrize("thermocouple_type", "KTJ")
@pytest.mark.parametrize("chip_c", [-10, 25, 60])
def test_temperature_sweep_is_monotonic_and_accurate(thermocouple_type, chip_c):
    true_c = np.concatenate([np.arange(-100, -10, 1.3), np.arange(-10, 70, 0.11), np.arange(70, 395, 1.3)])
    measured_c = np.array(
        [
            compute_temperature_c(decode_frame(encode_frame(value, chip_c, thermocouple_type)), thermocouple_type)
            for value in true_c
        ]
    )
    assert np.diff(measured_c).min() >= 0
    assert np.abs(measured_c - true_c).max() < 0.3
