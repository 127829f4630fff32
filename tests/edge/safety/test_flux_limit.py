import math

import pytest

from edge.emulation.scenario import Fault, FaultType
from edge.rig.settings import AlarmSettings
from edge.safety.flux_limit import evaluate_flux_limit
from edge.safety.policy import get_trip_flux_w_cm2
from edge.status import AlarmType
from tests.support.emulation import make_rig, make_scenario
from tests.support.runtime_harness import RuntimeHarness


@pytest.mark.parametrize("has_model", [False, True])
def test_the_thermocouples_trip_the_flux_limit_whatever_ae_reads(tmp_path, model_path, has_model):
    load = ((0, 80), (4, 80), (4.5, 165))
    scenario = make_scenario(Fault(kind=FaultType.SURFACE_AGED, start_s=4, value=0.5), load=load)
    rig = make_rig(alarms={"flux_limit_w_cm2": 140})
    with RuntimeHarness(tmp_path, scenario, rig, model_path if has_model else None) as harness:
        harness.arm_interlock()
        status = harness.run_until(5.5)
        assert (status.interlock, status.trip_w_cm2) == ("tripped", 126)
        assert harness.pin.changed_s > 4
        assert any(event.text.startswith("flux_limit: The thermocouples read") for event in harness.events)
        assert status.high_w_cm2 < 126 if has_model else status.high_w_cm2 is None


@pytest.mark.parametrize(
    ("warn_only", "trip_w_cm2", "threshold_text"),
    [
        ((), 126, "trip threshold is 126, 90% of the limit of 140"),
        ((AlarmType.FLUX_NEAR,), 140, "warning threshold is 126"),
        ((AlarmType.FLUX_LIMIT,), None, "warning threshold is 126"),
    ],
)
def test_the_message_names_the_threshold(warn_only, trip_w_cm2, threshold_text):
    limits = AlarmSettings(flux_limit_w_cm2=140, warn_only=warn_only)
    assert get_trip_flux_w_cm2(limits) == trip_w_cm2
    assert threshold_text in evaluate_flux_limit(limits, 129, math.nan)[AlarmType.FLUX_NEAR]
