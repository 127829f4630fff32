import numpy as np
import pytest
from msgspec.structs import replace

from edge.rig import ProbeSettings
from edge.rig.settings import AnalysisSettings
from host.analysis.curve import compute_quantities
from tests.support.thermal_runs import RIG, SETTINGS

SAMPLE_COUNT = 30_000


def compute_point(celsius, rig):
    flux, wall_c, _ = rig.compute_reference(celsius[None])
    return {key: values[0] for key, values in compute_quantities(flux, wall_c, celsius[None], rig).items()}


def simulate_errors(celsius, rig):
    """Return twice the standard deviation of the flux, wall temperature, superheat and coefficient, by Monte Carlo."""
    rng, settings, shape = np.random.default_rng(0), rig.analysis, (SAMPLE_COUNT, celsius.size)
    temperatures_c = rng.normal(celsius, settings.thermocouple_uncertainty_c or 0, shape)
    depths_mm = rng.normal(rig.compute_depths_mm(), settings.position_uncertainty_mm or 0, shape)
    conductivity = rng.normal(392, settings.conductivity_uncertainty_w_m_k or 0, SAMPLE_COUNT)
    gradient = ((depths_mm * temperatures_c).mean(1) - depths_mm.mean(1) * temperatures_c.mean(1)) / depths_mm.var(1)
    flux, wall_c = conductivity * gradient / 10, temperatures_c.mean(1) - gradient * depths_mm.mean(1)
    superheat_c = wall_c - rng.normal(100, settings.saturation_uncertainty_c or 0, SAMPLE_COUNT)
    return [2 * values.std() for values in (flux, wall_c, superheat_c, 10 * flux / superheat_c)]


@pytest.mark.parametrize(("flux_w_cm2", "wall_c"), [(20, 110), (180, 140)])
@pytest.mark.parametrize("positions_mm", [(0, 2.54, 5.08, 7.62), (0, 1, 9), (0, 10)])
@pytest.mark.parametrize(
    "settings",
    [
        SETTINGS,
        AnalysisSettings(saturation_temperature_c=100, thermocouple_uncertainty_c=0.3),
        AnalysisSettings(saturation_temperature_c=100, position_uncertainty_mm=0.2),
        AnalysisSettings(saturation_temperature_c=100, conductivity_uncertainty_w_m_k=10),
    ],
)
def test_uncertainty_matches_monte_carlo(flux_w_cm2, wall_c, positions_mm, settings):
    rig = replace(RIG, analysis=settings, probes=tuple(ProbeSettings(position_mm=value) for value in positions_mm))
    celsius = wall_c + flux_w_cm2 / 39.2 * rig.compute_depths_mm()
    stated = [value for key, value in compute_point(celsius, rig).items() if "uncertainty" in key]
    assert stated == pytest.approx(simulate_errors(celsius, rig), rel=0.05, abs=1e-9)


def test_only_unexplained_residuals_raise_the_uncertainty():
    celsius, pattern = 130 + 100 / 39.2 * RIG.compute_depths_mm(), np.array([1, -1, -1, 1])
    exact, explained, unexplained = (compute_point(celsius + size_c * pattern, RIG) for size_c in (0, 0.1, 1))
    assert explained["flux_uncertainty_w_cm2"] == pytest.approx(exact["flux_uncertainty_w_cm2"], rel=0.01)
    assert unexplained["residual_c"] == pytest.approx(2**0.5)
    assert unexplained["flux_uncertainty_w_cm2"] > 4 * exact["flux_uncertainty_w_cm2"]


@pytest.mark.parametrize("wall_c", [90, 100.5, 101.05])
def test_no_coefficient_without_a_significant_superheat(wall_c):
    point = compute_point(wall_c + 150 / 39.2 * RIG.compute_depths_mm(), RIG)
    assert np.isnan([point["htc_kw_m2_k"], point["htc_uncertainty_kw_m2_k"]]).all()
