from types import SimpleNamespace

import msgspec
import pytest

from edge.emulation.scenario import DEFAULT_RIG
from edge.rig.settings import AlarmSettings
from edge.safety.policy import get_arming_error, get_tripping_alarms
from edge.status import AlarmType
from tests.support.emulation import make_ae_alone_rig, make_rig


def test_all_alarms_trip_by_default():
    assert get_tripping_alarms(AlarmSettings(flux_limit_w_cm2=100, chf_risk_limit=0.8)) == set(AlarmType)


def test_the_loss_of_a_protecting_sensor_trips_despite_warn_only():
    warn_only_alarms = (AlarmType.AE_LOST, AlarmType.PROBES_LOST, AlarmType.FLUX_NEAR)
    assert set(AlarmType) - get_tripping_alarms(AlarmSettings(flux_limit_w_cm2=100, warn_only=warn_only_alarms)) == {
        AlarmType.FLUX_NEAR,
        AlarmType.CHF_RISK_LIMIT,
    }
    assert AlarmType.AE_LOST in get_tripping_alarms(AlarmSettings(chf_risk_limit=0.8, warn_only=warn_only_alarms))
    assert get_tripping_alarms(AlarmSettings(warn_only=warn_only_alarms)) == {
        "runaway",
        "wall_limit",
        "disagreement",
        "probes_lost",
    }


def test_flux_near_does_not_trip_when_flux_limit_is_warn_only():
    assert AlarmType.FLUX_NEAR not in get_tripping_alarms(
        AlarmSettings(flux_limit_w_cm2=100, warn_only=(AlarmType.FLUX_LIMIT,))
    )


def make_manifest(**changes):
    fields = {"simulated": False, "flux_range_w_cm2": (0, 150), "checks_coupling": True, "has_chf_risk": False}
    return SimpleNamespace(**fields | changes)


@pytest.mark.parametrize(
    ("rig", "model", "message"),
    [
        (make_rig(alarms={"warn_only": ["runaway", "wall_limit"]}), make_manifest(), "Nothing is set to trip"),
        (make_rig(block={"surface_position_mm": None}), make_manifest(), "surface_position_mm"),
        (make_rig(alarms={"flux_limit_w_cm2": 151}), make_manifest(), "training range"),
        (DEFAULT_RIG, make_manifest(simulated=True), "simulated data"),
        (make_rig(alarms={"chf_risk_limit": 0.8}), make_manifest(), "the model has no chf_risk"),
        (make_rig(alarms={"chf_risk_limit": 0.8}), None, "there is no model"),
        (make_ae_alone_rig(flux_limit_w_cm2=None), make_manifest(), "set flux_limit_w_cm2"),
        (make_ae_alone_rig(flux_limit_w_cm2=151), make_manifest(), "training range"),
        (make_ae_alone_rig(warn_only=["flux_limit"]), make_manifest(), "out of warn_only"),
        (make_ae_alone_rig(first_ok_timeout_s=None), make_manifest(), "set first_ok_timeout_s"),
        (make_ae_alone_rig(), None, "give it a model"),
        (make_ae_alone_rig(), make_manifest(checks_coupling=False), "does not check its coupling"),
        (make_ae_alone_rig(), make_manifest(simulated=True), "simulated data"),
        (make_rig(block=None), make_manifest(), "need a [block]"),
    ],
)
def test_a_rig_that_cannot_protect_does_not_arm(rig, model, message):
    assert message in get_arming_error(rig, model, simulated_chips=False)


def test_a_rig_that_can_protect_arms():
    assert get_arming_error(make_rig(alarms={"flux_limit_w_cm2": 140}), make_manifest(), simulated_chips=False) is None
    assert get_arming_error(DEFAULT_RIG, make_manifest(simulated=True), simulated_chips=True) is None
    assert get_arming_error(make_ae_alone_rig(), make_manifest(), simulated_chips=False) is None
    assert get_arming_error(make_rig(alarms={"chf_risk_limit": 0.8}), make_manifest(has_chf_risk=True), False) is None


def test_a_rig_without_thermocouples_is_given_every_remedy_and_none_that_needs_them():
    message = get_arming_error(make_rig(block=None, probes=[]), None, simulated_chips=False)
    assert all(remedy in message for remedy in ("flux_limit_w_cm2", "first_ok_timeout_s", "a model"))
    assert "[block]" not in message


def test_the_first_ok_timeout_is_at_most_ten_minutes():
    with pytest.raises(msgspec.ValidationError, match="600"):
        make_ae_alone_rig(first_ok_timeout_s=601)
