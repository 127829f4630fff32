from datetime import timedelta

import numpy as np
import pytest

from edge.runs import Run
from tests.support.emulation import make_scenario
from tests.support.runtime_harness import CRISIS_SCENARIO, MAX_HIT_RATE_RIG, RuntimeHarness, open_single_run


@pytest.fixture
def runs_directory(tmp_path):
    return tmp_path / "runs"


def test_restarted_runs_have_unique_names_and_the_client_date(tmp_path, runs_directory):
    with RuntimeHarness(tmp_path, make_scenario(), MAX_HIT_RATE_RIG, runs_directory=runs_directory) as harness:
        harness.execute_command("clock", "2031-01-02T03:04:05+00:00")
        assert "Already" in harness.execute_command("record_start")[1]
        harness.run_until(0.5)
        assert harness.execute_command("record_stop")[0]
        assert not harness.execute_command("mark", "lost")[0]
        assert harness.run_until(1).recording is None
        harness.epoch_date -= timedelta(seconds=harness.clock.get_time_s())  # the date repeats, as after a reboot
        assert harness.execute_command("record_start")[0]
        harness.run_until(1.5)
    assert len(list(runs_directory.iterdir())) == 2
    for path in runs_directory.iterdir():
        with Run(path) as run:
            assert len(run) == run.info.notes["counters"]["hits"] > 50
            assert run.events()[0].kind in ("clock", "recording")
            assert "2031-01-02T03:04:05+00:00" in [event.text for event in run.events()]


def test_record_start_requires_a_runs_directory(tmp_path):
    with RuntimeHarness(tmp_path, make_scenario()) as harness:
        assert "--record" in harness.execute_command("record_start")[1]


def test_a_date_jump_is_logged_and_does_not_affect_hit_times(tmp_path, runs_directory):
    with RuntimeHarness(tmp_path, CRISIS_SCENARIO, MAX_HIT_RATE_RIG, runs_directory=runs_directory) as harness:
        harness.arm_interlock()
        harness.epoch_date -= timedelta(hours=1)
        assert harness.run_until(5).alarms == ("runaway",)
    with open_single_run(runs_directory) as run:
        assert 0 < np.diff(run.columns("time_s")[0]).min() <= np.diff(run.columns("time_s")[0]).max() < 0.02
        assert ["-3600 s" in event.text for event in run.events() if event.kind == "date"] == [True]
