import json
import sqlite3
from contextlib import closing
from pathlib import Path

import msgspec
import numpy as np
import pytest
from click.testing import CliRunner

from edge.cli import main
from edge.emulation.scenario import DEFAULT_RIG, Fault, FaultType
from edge.errors import UserError
from edge.model.file import load_model
from edge.model.network import Network
from edge.runtime.backtest import backtest_run
from edge.simulation.load import make_piecewise_load
from tests.support.backtesting import backtest_file, get_alarm_times_s, record_and_backtest, write_log_run
from tests.support.emulation import make_rig, make_scenario
from tests.support.runtime_harness import RUNAWAY_WINDOWS_S, RuntimeHarness, load_measured_curves, open_single_run

CRISIS_LOAD = make_piecewise_load([(0, 100), (60, 160)], crisis=True)
CHF_RISK_MODEL_PATH = Path(__file__).parents[2] / "fixtures" / "format-2.model"  # its chf_risk is unvalidated


def write_crisis_log(directory, time_s=None, **options):
    time_s = np.arange(0, 70, 0.5) if time_s is None else time_s
    return write_log_run(directory / "log.run", time_s, CRISIS_LOAD.get_probe_temperatures_at(time_s), **options)


@pytest.mark.parametrize("run_number", RUNAWAY_WINDOWS_S)
def test_measured_curves_raise_runaway_in_time_and_never_probes_lost(tmp_path, shared_data, run_number):
    load = load_measured_curves(shared_data, run_number)
    path = write_log_run(tmp_path / "log.run", load.time_s, load.get_probe_temperatures_at(load.time_s))
    times_s = get_alarm_times_s(backtest_file(path))
    earliest_s, latest_s = RUNAWAY_WINDOWS_S[run_number]
    assert earliest_s <= times_s.pop("runaway", np.inf) <= latest_s
    assert not times_s


@pytest.mark.parametrize("interval_s", [0.01, 0.1, 0.5, 1, 5])
def test_any_log_rate_with_a_gap_raises_only_the_crisis_alarms(tmp_path, interval_s):
    time_s = np.arange(0, 70.1, interval_s)
    result = backtest_file(write_crisis_log(tmp_path, time_s[(time_s < 20) | (time_s > 40)]))
    assert list(get_alarm_times_s(result)) == ["runaway", "wall_limit"]
    assert 60 < result.alarms[0].time_s <= 60 + max(interval_s, 1)
    assert any("of gaps" in note for note in result.notes)


@pytest.mark.parametrize(("interval_s", "row_count", "alarms"), [(5, 1, []), (5, 3, ["probes_lost"]), (0.5, 2, [])])
def test_an_open_thermocouple_in_a_log_must_persist(tmp_path, interval_s, row_count, alarms):
    time_s = np.arange(0, 55, interval_s)
    celsius = CRISIS_LOAD.get_probe_temperatures_at(time_s)
    celsius[4 : 4 + row_count, 1] = np.nan
    assert list(get_alarm_times_s(backtest_file(write_log_run(tmp_path / "log.run", time_s, celsius)))) == alarms


def test_the_given_rig_determines_the_flux(tmp_path):
    path, alarms = write_crisis_log(tmp_path), {"flux_limit_w_cm2": 190, "flux_near_fraction": 1}
    reversed_rig = make_rig(alarms=alarms, probes=msgspec.to_builtins(DEFAULT_RIG.probes[::-1]))
    assert get_alarm_times_s(backtest_file(path, reversed_rig)) == get_alarm_times_s(backtest_file(path))
    result = backtest_file(path, make_rig(alarms=alarms, block={"conductivity_w_m_k": 392 * 1.5}))
    assert get_alarm_times_s(result)["flux_limit"] == pytest.approx(27, abs=0.5)
    assert any("recomputed" in note for note in result.notes)
    with pytest.raises(UserError, match="3 thermocouples"):
        backtest_file(path, make_rig(probes=msgspec.to_builtins(DEFAULT_RIG.probes[:3])))


def test_a_flux_column_is_tested_against_the_flux_limit_alone(tmp_path):
    result = backtest_file(write_crisis_log(tmp_path, has_probes=False), make_rig(alarms={"flux_limit_w_cm2": 140}))
    assert get_alarm_times_s(result) == pytest.approx({"flux_near": 26, "flux_limit": 40}, abs=0.6)
    assert set(result.not_evaluated) == {"runaway", "wall_limit", "disagreement", "ae_lost", "probes_lost"}


@pytest.mark.parametrize(
    ("fault_type", "alarm", "duration_s"),
    [
        (FaultType.ADC_STUCK, "ae_lost", 5),
        (FaultType.PROBE_OPEN, "probes_lost", 5),
        (FaultType.PROBES_FROZEN, "probes_lost", 12),
        (FaultType.PROBES_AMBIENT, "probes_lost", 5),
    ],
)
def test_a_live_fault_is_reproduced(tmp_path, fault_type, alarm, duration_s):
    scenario = make_scenario(Fault(kind=fault_type, start_s=3), repeat_blocks=8)
    live_times_s, times_s = record_and_backtest(tmp_path, scenario, duration_s)
    assert list(live_times_s) == [alarm]
    assert times_s == pytest.approx(live_times_s, abs=0.3)


def test_a_live_crisis_with_a_model_is_reproduced_and_dropped_waveforms_are_no_fault(tmp_path, model_path):
    rig = make_rig(alarms={"flux_limit_w_cm2": 160})
    scenario = make_scenario(load=((0, 100), (3, 160)), crisis=True)
    live_times_s, times_s = record_and_backtest(tmp_path, scenario, 10, rig, model_path)
    assert {"runaway", "wall_limit", "flux_near"} <= set(live_times_s)
    assert times_s == pytest.approx(live_times_s, abs=0.3)

    with closing(sqlite3.connect(next((tmp_path / "runs").iterdir()))) as database:
        database.executescript("DELETE FROM waveforms; UPDATE info SET json = json_set(json, '$.model', 'another')")
    with open_single_run(tmp_path / "runs") as run:
        result = backtest_run(run, make_rig(alarms={"disagreement_s": 1}), load_model(model_path))
    assert list(get_alarm_times_s(result)) == ["runaway", "wall_limit"]
    assert result.not_evaluated["disagreement"] == "the run has no waveforms"


def test_chf_risk_warns_live_and_is_recomputed_for_the_model_that_recorded_the_run(tmp_path, monkeypatch):
    monkeypatch.setattr(Network, "get_chf_risk", lambda _: 0.7)
    scenario = make_scenario(load=((0, 120), (1, 120)))
    with RuntimeHarness(tmp_path, scenario, model=CHF_RISK_MODEL_PATH, runs_directory=tmp_path / "runs") as harness:
        harness.arm_interlock()
        status = harness.run_until(4.5)
    assert (status.chf_warning, status.chf_risk_unvalidated, status.interlock) == (True, True, "armed")
    assert status.chf_risk == 0.7 and abs(status.coupling_db) < 4
    (warning_s,) = (event.time_s for event in harness.events if event.kind == "chf_risk")
    with open_single_run(tmp_path / "runs") as run:
        result = backtest_run(run, make_rig(alarms={"chf_risk_limit": 0.5}), load_model(CHF_RISK_MODEL_PATH))
    assert [(alarm.kind, alarm.trips) for alarm in result.alarms] == [("chf_risk", False), ("chf_risk_limit", True)]
    assert [alarm.time_s for alarm in result.alarms] == pytest.approx([warning_s] * 2, abs=0.3)


def test_the_command_prints_text_and_json(tmp_path):
    rig_path = tmp_path / "rig.toml"
    probes = "".join(f"[[probes]]\nposition_mm = {position_mm}\n" for position_mm in DEFAULT_RIG.positions_mm)
    block = "[block]\nconductivity_w_m_k = 392\nsurface_position_mm = 13\n"
    rig_path.write_text(f'{block}{probes}[alarms]\nwarn_only = ["runaway"]\n')
    arguments = ["backtest", str(write_crisis_log(tmp_path)), "--rig", str(rig_path)]
    text = CliRunner().invoke(main, arguments).stdout
    assert "warns  runaway: The wall rose" in text
    assert "Not evaluated: disagreement, ae_lost (the run has no AE input)." in text
    assert text.endswith("would have tripped at 65.0 s, on wall_limit.\n")
    alarms = json.loads(CliRunner().invoke(main, [*arguments, "--json"]).stdout)["alarms"]
    assert [(alarm["kind"], alarm["trips"]) for alarm in alarms] == [("runaway", False), ("wall_limit", True)]
    assert set(alarms[0]) == {"time_s", "kind", "text", "trips"}
