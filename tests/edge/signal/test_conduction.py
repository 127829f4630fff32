import numpy as np
import pytest

from edge.signal.conduction import compute_reference_flux

POSITIONS_MM = [0, 2.54, 5.08, 7.62]
BLOCK_SETTINGS = {"positions_mm": POSITIONS_MM, "conductivity_w_m_k": 392, "tolerance_c": 1.5}


def test_flux_and_wall_match_hand_calculation():
    # 2 K/mm through 392 W/(m K) is 784 kW/m². The surface is 10 mm from the deepest probe.
    flux, wall, _ = compute_reference_flux([140, 134.92, 129.84, 124.76], surface_mm=10, **BLOCK_SETTINGS)
    assert (flux, wall) == pytest.approx((78.4, 120))


def test_slope_matches_least_squares_fit():
    celsius = np.random.default_rng(0).normal([140, 135, 130, 125], 0.3, (20, 4))
    slopes = np.polyfit(POSITIONS_MM, celsius.T, 1)[0]
    assert compute_reference_flux(celsius, surface_mm=None, **BLOCK_SETTINGS).flux_w_cm2 == pytest.approx(
        -39.2 * slopes
    )


@pytest.mark.parametrize("invalid_c", [np.nan, 120.0])
def test_missing_or_outlying_probe_gives_nan(invalid_c):
    flux, wall, _ = compute_reference_flux([140, 135, invalid_c, 125], surface_mm=10, **BLOCK_SETTINGS)
    assert np.isnan([flux, wall]).all()


def test_the_wall_is_unknown_without_a_surface_position():
    assert np.isnan(compute_reference_flux([140, 135, 130, 125], surface_mm=None, **BLOCK_SETTINGS).wall_c)
