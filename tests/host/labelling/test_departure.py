import numpy as np
import pytest

from benchmarks.boilinglab import DEFAULT_DATA_DIRECTORY, BoilingRun, find_missing_files, read_curves
from edge.simulation.load import SIMULATED_RIG, make_piecewise_load, make_random_load
from host.labelling.departure import find_departure_s


def measure_load(load, rate_hz, noise_c=0.05, seed=0):
    """Return the times, the flux, the wall temperature and the top thermocouple's reading."""
    time_s = np.arange(0, load.duration_s, 1 / rate_hz)
    celsius = np.random.default_rng(seed).normal(load.get_probe_temperatures_at(time_s), noise_c)
    flux, wall_c, _ = SIMULATED_RIG.compute_reference(celsius)
    return time_s, flux, wall_c, celsius[:, np.argmax(SIMULATED_RIG.positions_mm)]


@pytest.mark.parametrize("noise_c", [0.05, 0.4])
@pytest.mark.parametrize("rate_hz", [0.5, 2, 10, 100])
def test_simulated_crisis_is_found_and_a_set_back_or_shutdown_is_not(rate_hz, noise_c):
    for seed in range(8):
        load = make_random_load(seed, crisis=seed % 2 == 0)
        time_s, flux, *walls = measure_load(load, rate_hz, noise_c, seed)
        for wall_c in walls:
            expected = load.crisis_s and pytest.approx(load.crisis_s, abs=max(1.5, 1 / rate_hz))
            assert find_departure_s(time_s, flux, wall_c) == expected


def test_steps_power_cuts_and_spikes_are_no_departure():
    points = [
        (0, 0),
        (20, 0),
        (20.1, 90),
        (60, 90),
        (60.1, 180),
        (64, 180),
        (64.1, 0),
        (80, 0),
        (80.1, 150),
        (200, 150),
    ]
    time_s, flux, wall_c, _ = measure_load(make_piecewise_load(points), 2)
    flux[300:302], wall_c[300:302] = 60, 190
    assert find_departure_s(time_s, flux, wall_c) is None


def test_power_cut_before_boiling_is_no_departure_although_the_wall_still_rises():
    time_s = np.arange(0, 80, 0.5)
    flux, wall_c = np.interp(time_s, (0, 30, 40), (0, 20, 0)), np.interp(time_s, (0, 30, 40), (25, 85, 95))
    assert find_departure_s(time_s, flux, wall_c) is None


def test_unknown_rows_and_a_long_pause_do_not_hide_the_crisis():
    load = make_random_load(1, crisis=True)
    time_s, flux, wall_c, _ = measure_load(load, 10)
    flux[::7] = np.nan
    time_s[time_s > 50] += 1e9
    assert find_departure_s(time_s, flux, wall_c) == pytest.approx(load.crisis_s + 1e9, abs=1)
    assert find_departure_s(time_s, flux, wall_c * np.nan) is None
    assert find_departure_s([], [], []) is None


@pytest.mark.skipif(bool(find_missing_files(DEFAULT_DATA_DIRECTORY)), reason="the BoilingLab data is absent")
@pytest.mark.parametrize(("number", "expected_s"), [(412, None), (413, 182), (416, 158), (417, 130)])
@pytest.mark.parametrize("depth_mm", [0, 5.4])
@pytest.mark.parametrize("stride", [1, 2, 4])
def test_measured_departures(number, expected_s, depth_mm, stride):
    time_s, wall_c, flux = (row[::stride] for row in read_curves(DEFAULT_DATA_DIRECTORY, BoilingRun(number, 0, 0)))
    tolerance_s = 4 if number == 413 else max(1, stride / 2)  # in run 413 the wall rises at 180 s and again at 184 s
    departure_s = find_departure_s(time_s, flux, wall_c + flux * depth_mm / 39.2)
    assert departure_s == (expected_s and pytest.approx(expected_s, abs=tolerance_s))
