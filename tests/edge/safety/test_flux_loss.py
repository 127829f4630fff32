import math

import numpy as np
import pytest

from edge.emulation.scenario import Fault, FaultType
from edge.rig.settings import AlarmSettings
from edge.safety.flux_loss import FluxLossDetector, OkFluxTimeout
from edge.status import Prediction, State
from tests.support.backtesting import record_and_backtest
from tests.support.emulation import make_ae_alone_rig, make_scenario
from tests.support.runtime_harness import ZERO_LOAD, RuntimeHarness, open_single_run

STEP_S = 0.25


def get_loss_times_s(get_state, **alarms):
    """Return when `ae_lost` and `ae_untrusted` first occur in two minutes of boiling, in the state `get_state(s)`."""
    detector, fault_s = FluxLossDetector(AlarmSettings(**alarms)), math.inf
    for time_s in np.arange(STEP_S, 120, STEP_S):
        if detector.detect_loss(get_state(time_s), 100, STEP_S):
            return time_s, fault_s
        fault_s = min(fault_s, time_s if detector.fault else math.inf)
    return math.inf, fault_s


@pytest.mark.parametrize(("state", "timeout_s"), [(State.WARMING_UP, 30), (State.UNFAMILIAR, 5)])
def test_untrusted_flux_trips_only_if_ae_enforces_a_limit(state, timeout_s):
    assert get_loss_times_s(lambda _: state) == (math.inf, timeout_s)
    for limit in ({"flux_limit_w_cm2": 150}, {"chf_risk_limit": 0.8}):
        assert get_loss_times_s(lambda _: state, **limit) == (timeout_s, math.inf)


def test_sparse_hits_during_warm_up_do_not_trip():
    assert get_loss_times_s(lambda time_s: State.NO_HITS if time_s % 20 > 12 else State.WARMING_UP)[0] == math.inf


@pytest.mark.parametrize(("last_state", "trip_s"), [(State.OK, 7), (State.UNFAMILIAR, 7), (State.WARMING_UP, 32)])
def test_hits_that_stop_trip_without_a_limit(last_state, trip_s):
    assert get_loss_times_s(lambda time_s: State.NO_HITS if time_s > 2 else last_state)[0] == trip_s


def test_the_fault_clears_with_a_trusted_flux():
    detector = FluxLossDetector(AlarmSettings())
    detector.detect_loss(State.UNFAMILIAR, 100, elapsed_s=5)
    assert detector.fault.name == "ae_untrusted"
    detector.detect_loss(State.OK, 100, STEP_S)
    assert detector.fault is None


def get_timeout_s(is_ok, is_armed=lambda _: True):
    """Return when a rig with no thermocouples trips, if a hit is `ok` whenever `is_ok(s)` and otherwise unfamiliar."""
    timeout = OkFluxTimeout(AlarmSettings(first_ok_timeout_s=20), start_s=0)
    for time_s in np.arange(STEP_S, 100, STEP_S):
        state = State.OK if is_ok(time_s) else State.UNFAMILIAR
        timeout.record_predictions(time_s, [Prediction(80, 70, 90, state)])
        if timeout.detect_loss(time_s, STEP_S, state, is_armed(time_s)):
            return time_s
    return math.inf


def test_the_first_ok_flux_replaces_the_timeout_with_disagreement_s():
    assert get_timeout_s(lambda _: False) == 20
    assert get_timeout_s(lambda time_s: time_s == 3) == 8
    assert get_timeout_s(lambda time_s: time_s >= 19) == math.inf


def test_an_occasional_ok_flux_does_not_prevent_the_trip():
    assert get_timeout_s(lambda time_s: time_s % 2 == 1) < 10


def test_the_timeout_starts_at_each_arming():
    assert get_timeout_s(lambda time_s: time_s < 10, is_armed=lambda time_s: not 9 < time_s <= 50) == 70


def test_a_silent_rig_trips_at_the_timeout_and_can_be_armed_again(tmp_path, model_path):
    scenario, rig = make_scenario(load=ZERO_LOAD, repeat_blocks=2), make_ae_alone_rig(first_ok_timeout_s=2)
    with RuntimeHarness(tmp_path, scenario, rig, model_path) as harness:
        assert harness.run_until(3).alarms == ()
        harness.arm_interlock()
        armed_s = harness.pin.changed_s
        assert harness.run_until(7).alarms == ("ae_lost",)
        assert harness.pin.changed_s - armed_s == pytest.approx(2, abs=0.05)
        assert harness.execute_command("ack") == (True, "Cleared ae_lost.")
        harness.arm_interlock()


@pytest.mark.parametrize(("detached_s", "trip_s"), [(0, 6.7), (4.5, 5.5)])
def test_a_detached_sensor_trips_live_and_in_a_backtest(tmp_path, model_path, detached_s, trip_s):
    scenario = make_scenario(Fault(kind=FaultType.SENSOR_DETACHED, start_s=detached_s))
    rig = make_ae_alone_rig(first_ok_timeout_s=6, disagreement_s=1)
    live_times_s, times_s = record_and_backtest(tmp_path, scenario, 7, rig, model_path)
    assert live_times_s == {"ae_lost": pytest.approx(trip_s, abs=0.3)}
    assert times_s == pytest.approx(live_times_s, abs=0.3)


def test_the_flux_limit_applies_during_warm_up(tmp_path, model_path):
    scenario = make_scenario(load=((0.7, 0), (0.8, 150)))
    live_times_s, times_s = record_and_backtest(tmp_path, scenario, 2.2, make_ae_alone_rig(), model_path)
    assert "flux_near" in live_times_s
    assert times_s == pytest.approx(live_times_s, abs=0.3)
    with open_single_run(tmp_path / "runs") as run:
        assert set(run.query("SELECT state, high_w_cm2 FROM hits")) == {("warming_up", None)}
