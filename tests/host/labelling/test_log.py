import re

import numpy as np
import pytest

from edge.errors import UserError
from host.labelling.log import load_log
from tests.support.lab_files import (
    write_lvm,
)
from tests.support.sample_log import START, TIME_S, VALUES, read_log


def test_rows_after_an_unexplained_restart_and_a_truncated_last_number_are_dropped(tmp_path, caplog):
    caplog.set_level("INFO")
    path = write_lvm(tmp_path / "log.lvm", START, TIME_S % 30, VALUES)
    path.write_bytes(path.read_bytes()[:-9])
    log = load_log(read_log(path)[0])
    np.testing.assert_allclose(log.values, VALUES[:60], atol=1e-6)
    assert re.search(r"cut off.*goes back", caplog.text, re.DOTALL)


def test_downsampling_preserves_interpolated_values(tmp_path):
    time_s = np.arange(0, 4, 1 / 3000)
    step_values, ramp_values = np.floor(time_s * 10).clip(5), 7 * time_s
    for values in (step_values, ramp_values):
        log = load_log(read_log(write_lvm(tmp_path / "log.lvm", START, time_s, values, ["T1"]))[0])
        assert len(log.time_s) < 100
        np.testing.assert_allclose(
            np.interp(time_s, log.time_s, log.values[:, 0])[100:-100], values[100:-100], atol=2e-3
        )


def test_an_undated_log_of_several_tests_is_rejected(tmp_path):
    (tmp_path / "log.csv").write_text("Time,Heat Flux\n0,1\n1,2\n2,3\n0,7\n1,8\n")
    with pytest.raises(UserError, match="several tests"):
        load_log(read_log(tmp_path / "log.csv")[0])
