import numpy as np
import pytest

from edge.emulation.scenario import Fault, FaultType
from edge.model.file import load_model
from edge.model.predictor import Predictor
from tests.support.emulation import make_rig, make_scenario
from tests.support.runtime_harness import MAX_HIT_RATE_RIG, ZERO_LOAD, RuntimeHarness, open_single_run


@pytest.fixture
def runs_directory(tmp_path):
    return tmp_path / "runs"


def test_a_run_contains_hits_temperatures_and_events(tmp_path, runs_directory):
    with RuntimeHarness(tmp_path, make_scenario(), runs_directory=runs_directory) as harness:
        harness.run_until(2)
        assert harness.execute_command("mark", "valve opened")[0]
        assert harness.run_until(4).state == "no_model"
    with open_single_run(runs_directory) as run:
        assert (run.info.origin, run.info.uncalibrated, run.info.model) == ("simulated", True, None)
        assert len(run) == run.info.notes["counters"]["hits"] > 10
        assert np.nanmean(run.reference()) == pytest.approx(100, abs=2)
        assert run.temperatures().celsius.shape[0] == 20
        assert [event[1:] for event in run.events()][1] == ("mark", "valve opened")
        assert (run.columns("peak_v") >= run.info.acquisition.threshold_v).all()


def test_a_status_is_published_every_second_without_hits(tmp_path, model_path):
    with RuntimeHarness(tmp_path, make_scenario(load=ZERO_LOAD, repeat_blocks=4), model=model_path) as harness:
        harness.run_until(10.1)
    assert [round(status.time_s) for status in harness.statuses] == list(range(1, 11))
    assert {(s.state, s.flux_w_cm2, s.alarms, s.faults) for s in harness.statuses} == {("no_hits", None, (), ())}


def test_live_predictions_equal_a_replay_even_across_faults(tmp_path, runs_directory, model_path):
    scenario = make_scenario(
        Fault(kind=FaultType.SPI_TIMEOUT, start_s=5, end_s=6), Fault(kind=FaultType.WRONG_CLOCK, start_s=7, end_s=8)
    )
    with RuntimeHarness(tmp_path, scenario, model=model_path, runs_directory=runs_directory) as harness:
        harness.run_until(12)
    with open_single_run(runs_directory) as run:
        predictor = Predictor(load_model(model_path), run.info.acquisition)
        replayed = [predictor.predict(hit) for hit in run.hits()]
        stored = run.columns("flux_w_cm2", "low_w_cm2", "high_w_cm2").T
        np.testing.assert_array_equal(stored, [prediction[:3] for prediction in replayed])
        assert [state for (state,) in run.query("SELECT state FROM hits")] == [
            prediction.state for prediction in replayed
        ]
    assert np.isfinite(stored[:, 0]).sum() > 30


def test_a_detached_sensor_expires_the_flux_and_trips(tmp_path, model_path):
    with RuntimeHarness(
        tmp_path, make_scenario(Fault(kind=FaultType.SENSOR_DETACHED, start_s=5)), model=model_path
    ) as harness:
        harness.arm_interlock()
        assert harness.run_until(7).flux_w_cm2 == pytest.approx(100, abs=35)
        status = harness.run_until(8.1)
        assert (status.flux_w_cm2, status.high_w_cm2, status.state) == (None, None, "no_hits")
        assert harness.run_until(13.5).alarms == ("ae_lost",)
        assert not harness.pin.high


def test_the_flux_limit_opens_the_interlock(tmp_path, model_path):
    scenario = make_scenario(load=((0, 90), (6, 90), (7, 160)))
    rig = make_rig(alarms={"flux_limit_w_cm2": 135, "warn_only": ["flux_near"]})
    with RuntimeHarness(tmp_path, scenario, rig=rig, model=model_path) as harness:
        harness.arm_interlock()
        assert "flux_limit" in harness.run_until(11).alarms
        first_s = next(time_s for time_s, prediction in harness.fluxes if prediction.high_w_cm2 >= 135)
        assert 0 < harness.pin.changed_s - first_s < 0.05


@pytest.mark.parametrize(
    ("fault", "name", "cause"),
    [
        (Fault(kind=FaultType.WRONG_CLOCK, start_s=1, end_s=4, value=2.0), "spi_clock", "50.0% of its setting"),
        (Fault(kind=FaultType.WRONG_CLOCK, start_s=1, end_s=4, value=1.06), "spi_clock", "94.3% of its setting"),
        (Fault(kind=FaultType.WRONG_CLOCK, start_s=1, end_s=4, value=0.8), "spi_clock", "125.0% of its setting"),
        (Fault(kind=FaultType.SPI_TIMEOUT, start_s=1, end_s=4), "spi_errors", "ETIMEDOUT"),
        (Fault(kind=FaultType.SPI_ERROR, start_s=1, end_s=4), "spi_errors", "EIO"),
        (Fault(kind=FaultType.ADC_ABSENT, start_s=1, end_s=4), "adc", "zero bits"),
    ],
)
def test_an_ae_fault_gives_no_flux_from_its_first_block_and_trips(
    tmp_path, runs_directory, model_path, fault, name, cause
):
    with RuntimeHarness(
        tmp_path, make_scenario(fault), rig=MAX_HIT_RATE_RIG, model=model_path, runs_directory=runs_directory
    ) as harness:
        harness.arm_interlock()
        assert harness.run_until(0.95).flux_w_cm2 is not None
        status = harness.run_until(3.6)
        assert (status.state, status.flux_w_cm2, status.faults) == ("sensor_fault", None, (name,))
        assert (status.alarms, harness.pin.high) == (("ae_lost",), False)
        assert cause in harness.execute_command("arm")[1]
        status = harness.run_until(4.8)
        assert (status.faults, status.interlock) == ((), "tripped")
    with open_single_run(runs_directory) as run:
        (time_s,) = run.columns("time_s")
    assert not ((time_s > 1.045) & (time_s < 3.99)).any()
    assert (time_s > 4).any()


@pytest.mark.parametrize(
    ("fault_type", "counter"), [(FaultType.LATE_WAKEUP, "mistimed_blocks"), (FaultType.SPI_ERROR, "failed_transfers")]
)
def test_one_late_or_failed_transfer_is_counted_without_a_fault(tmp_path, fault_type, counter):
    with RuntimeHarness(tmp_path, make_scenario(Fault(kind=fault_type, start_s=1.02, end_s=1.04))) as harness:
        harness.arm_interlock()
        assert harness.run_until(3).dropped == {counter: 1}
        assert harness.pin.high
        assert not any(status.faults for status in harness.statuses)


def test_a_nonlinear_probe_reading_gives_no_label(tmp_path, runs_directory):
    with RuntimeHarness(
        tmp_path,
        make_scenario(Fault(kind=FaultType.PROBE_SHIFTED, start_s=1, end_s=2, probe=4, value=8)),
        MAX_HIT_RATE_RIG,
        runs_directory=runs_directory,
    ) as harness:
        harness.run_until(3)
    with open_single_run(runs_directory) as run:
        (time_s,), labels = run.columns("time_s"), run.reference()
        assert np.isfinite(run.temperatures().celsius).all()
    assert np.isnan(labels[(time_s > 1) & (time_s < 2)]).all()
    assert np.nanmax(np.abs(labels - 100)) < 5


def test_get_status_evaluates_no_alarm_and_publishes_no_event(tmp_path):
    with RuntimeHarness(tmp_path, make_scenario()) as harness:
        harness.arm_interlock()
        events_before = list(harness.events)
        harness.clock.sleep(5)
        status = harness.runtime.get_status()
        assert (status.faults, status.alarms) == (("adc_silent", "probes_silent"), ())
        assert harness.events == events_before


def test_a_tick_evaluates_alarms_when_no_status_is_due(tmp_path):
    with RuntimeHarness(tmp_path, make_scenario(), rig=make_rig(alarms={"sensor_timeout_s": 0.5})) as harness:
        harness.arm_interlock()
        harness.run_until(1.05)
        harness.clock.sleep(0.7)
        harness.runtime.process_tick()
        assert not harness.pin.high
