import dataclasses

import numpy as np
import pytest

from edge.errors import UserError
from host.training.label_check import check_labels
from tests.support.band_runs import CYCLE, POSITIONS, make_band_dataset, make_band_run

HEAT_UP = ((0, 20), (15, 30), (45, 130), (120, 180))


def check_with_fourth_of_six(run, points=CYCLE):
    runs = [make_band_run(seed, points) for seed in range(5)]
    check_labels(make_band_dataset([*runs[:3], run, *runs[3:]]), window=25)


@pytest.mark.parametrize(
    ("points", "delay_s", "direction"), [(CYCLE, 30, "late"), (CYCLE, -15, "early"), (HEAT_UP, 30, "late")]
)
def test_shifted_labels_stop_training_and_only_that_run_is_named(points, delay_s, direction):
    run = make_band_run(9, points)
    run = dataclasses.replace(run, labels=np.interp(run.time_s - delay_s, run.time_s, run.labels))
    with pytest.raises(UserError, match=rf"labels of 3\.run are about \d+ s {direction}.*--trust-labels") as error:
        check_with_fourth_of_six(run, points)
    assert str(error.value).count(".run") == 1


def test_labels_of_another_experiment_stop_training():
    run = make_band_run(9, HEAT_UP)
    with pytest.raises(UserError, match=r"labels of 3\.run"):
        check_with_fourth_of_six(dataclasses.replace(run, labels=run.labels[::-1]))


@pytest.mark.parametrize(
    "run",
    [
        make_band_run(9, ((0, 100), (100, 100))),
        make_band_run(9, ((0, 150), (100, 260))),
        make_band_run(9, hit_rate_hz=1.5),
        make_band_run(9, response_db=6 * POSITIONS - 8),
        make_band_run(9, HEAT_UP, response_db=1.5 * np.sin(20 * POSITIONS)),
    ],
    ids=["steady", "above the other runs", "sparse hits", "tilted", "resonances that mimic flux"],
)
def test_correctly_labelled_run_passes(run):
    assert check_with_fourth_of_six(run) is None
