import logging

from edge.runs import RunInfo, create_run
from edge.simulation.recording import PI
from host.evaluation.runs import exclude_empty_runs


def test_empty_run_is_excluded_and_logged(simulated_runs, tmp_path, caplog):
    caplog.set_level(logging.INFO, logger="host")
    with create_run(tmp_path / "empty.run", RunInfo(acquisition=PI.acquisition, origin="recorded")):
        pass
    assert exclude_empty_runs([tmp_path / "empty.run", *simulated_runs]) == simulated_runs
    assert "empty.run holds no hits" in caplog.text


def test_run_is_not_logged_as_excluded_if_all_are_empty(tmp_path, caplog):
    caplog.set_level(logging.INFO, logger="host")
    with create_run(tmp_path / "empty.run", RunInfo(acquisition=PI.acquisition, origin="recorded")):
        pass
    assert exclude_empty_runs([tmp_path / "empty.run"]) == [tmp_path / "empty.run"]
    assert not caplog.text
