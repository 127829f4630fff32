import math
from types import SimpleNamespace

import numpy as np
import pytest

from edge.rig import Rig
from edge.rig.settings import AlarmSettings
from edge.safety.evaluator import AlarmEvaluator
from edge.status import AlarmType, Prediction, State, make_nan_prediction
from edge.thermal.readings import HeaterState

MANIFEST = SimpleNamespace(chf_risk=None)


def get_alarms_after(duration_s, prediction, reference, limits=None, error_w_cm2=0):
    """Return the active alarms after `duration_s` of this prediction (or function of time) and reference flux."""
    evaluator = AlarmEvaluator(Rig(alarms=limits or AlarmSettings()), MANIFEST, reference_error_w_cm2=error_w_cm2)
    for time_s in np.arange(0.2, duration_s, 0.2):
        evaluator.record_block(time_s, None)
        if prediction:
            evaluator.record_predictions(time_s, [prediction(time_s) if callable(prediction) else prediction])
        evaluator.thermal.record_reading(HeaterState(time_s, reference, 120), None)
        active_causes = evaluator.evaluate_alarms(time_s)
    return list(active_causes)


@pytest.mark.parametrize(
    ("prediction", "alarms"),
    [
        (Prediction(80, 71, 89, State.OK), []),
        (Prediction(80, 69, 91, State.OK), ["flux_near"]),
        (Prediction(80, 59, 101, State.OK), ["flux_limit", "flux_near"]),
        (Prediction(80, 59, 101, State.UNFAMILIAR), ["flux_limit", "flux_near"]),
        (Prediction(101, math.nan, math.nan, State.OK), ["flux_limit", "flux_near"]),
        (make_nan_prediction(State.WARMING_UP), []),
    ],
)
def test_the_flux_limit_applies_to_the_upper_bound(prediction, alarms):
    assert get_alarms_after(1, prediction, 80, AlarmSettings(flux_limit_w_cm2=100)) == alarms
    assert get_alarms_after(1, prediction, 80) == []


def test_the_flux_limit_applies_to_every_hit_of_a_block():
    evaluator = AlarmEvaluator(Rig(alarms=AlarmSettings(flux_limit_w_cm2=100)), MANIFEST)
    evaluator.record_predictions(0.1, [Prediction(95, 85, 105, State.OK), Prediction(70, 60, 80, State.OK)])
    assert AlarmType.FLUX_LIMIT in evaluator.evaluate_alarms(0.1)


def test_a_persistent_disagreement_raises_an_alarm():
    low = Prediction(60, 50, 70, State.OK)
    assert get_alarms_after(4, low, 110) == []
    assert get_alarms_after(6, low, 110) == get_alarms_after(6, low, 10) == ["disagreement"]
    assert get_alarms_after(6, low, 95) == get_alarms_after(6, low, 110, error_w_cm2=25) == []


def test_ae_lost_requires_reference_above_audible_threshold():
    assert get_alarms_after(60, None, 20) == get_alarms_after(4, None, 100) == []
    assert get_alarms_after(6, None, 100) == ["ae_lost"]
    assert get_alarms_after(6, None, 45, AlarmSettings(flux_limit_w_cm2=40)) == ["flux_limit", "flux_near", "ae_lost"]


def test_warm_up_has_a_longer_timeout():
    warming, limits = make_nan_prediction(State.WARMING_UP), AlarmSettings(flux_limit_w_cm2=120)
    assert get_alarms_after(25, warming, 100, limits) == []
    assert get_alarms_after(31, warming, 100, limits) == ["ae_lost"]


def test_the_flux_limit_applies_to_the_reference_during_warm_up():
    warming, limits = make_nan_prediction(State.WARMING_UP), AlarmSettings(flux_limit_w_cm2=120)
    assert get_alarms_after(1, warming, 121, limits) == ["flux_limit", "flux_near"]


def test_intermittent_ok_predictions_do_not_prevent_ae_lost():
    def make_prediction(time_s):
        return Prediction(100, 90, 110, State.OK if round(time_s * 5) % 10 == 0 else State.UNFAMILIAR)

    assert get_alarms_after(9, make_prediction, 100, AlarmSettings(flux_limit_w_cm2=150)) == ["ae_lost"]
