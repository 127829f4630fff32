from typing import get_args

import pytest

from edge.model.manifest import Manifest
from host.training.presets import PRESETS


def test_table_has_every_preset_that_a_manifest_can_store():
    assert set(PRESETS) == set(get_args(Manifest.__annotations__["preset"]))


@pytest.mark.parametrize("preset_name", PRESETS)
def test_train_function_is_defined_in_the_preset_module(preset_name):
    assert PRESETS[preset_name].load_train_function().__module__ == f"host.training.presets.{preset_name}_preset"
