from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from host.study import cache
from host.study.experiment import ExperimentResult
from host.study.plan import REDUCED_LIMITS, Experiment


def test_released_file_name_and_npz_keys_are_loaded(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "__version__", "1.2.3")
    np.savez(
        tmp_path / "hydrophone-long-spectrum-gp-1-44fabc65ae82c7101765.npz",
        predicted=[1.0, 2.0],
        size_bytes=10,
        hit_us=3.0,
        training_s=4.0,
    )
    experiment = Experiment(sensor="hydrophone", input="long spectrum", model="gp", window=1)
    result = cache.ExperimentCache(tmp_path, REDUCED_LIMITS, seed=7).load(experiment, SimpleNamespace(digest="abc"))
    assert result.predicted.tolist() == [1.0, 2.0]
    assert (result.size_bytes, result.hit_us, result.training_s) == (10, 3.0, 4.0)


@pytest.mark.parametrize("field_name", vars(REDUCED_LIMITS))
def test_every_limit_is_part_of_the_key(tmp_path, field_name):
    experiment, split = Experiment(sensor="AE", input="bands", model="ridge", window=1), SimpleNamespace(digest="abc")
    original_cache = cache.ExperimentCache(tmp_path, REDUCED_LIMITS, seed=0)
    original_cache.store(experiment, split, ExperimentResult(np.zeros(1), size_bytes=1, hit_us=1.0, training_s=1.0))
    changed_cache = replace(original_cache, limits=replace(REDUCED_LIMITS, **{field_name: 123}))
    assert original_cache.load(experiment, split) and changed_cache.load(experiment, split) is None
