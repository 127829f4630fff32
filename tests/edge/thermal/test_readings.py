import pytest

from edge.drivers.max31855 import ACCURACY_C
from edge.emulation.scenario import DEFAULT_RIG
from edge.thermal.readings import compute_max_flux_error_w_cm2
from tests.support.emulation import make_rig


def test_the_error_of_uncalibrated_probes_depends_on_their_spacing():
    # By hand: errors of +2, +2, -2 and -2 C tilt the line by 20.32 / 32.258 C/mm, and copper has 39.2 W/cm2 for each.
    assert compute_max_flux_error_w_cm2(DEFAULT_RIG, ACCURACY_C) == pytest.approx(24.7, abs=0.05)
    pair = make_rig(probes=[{"position_mm": 0}, {"position_mm": 2}])
    assert compute_max_flux_error_w_cm2(pair, ACCURACY_C) == pytest.approx(78.4)
