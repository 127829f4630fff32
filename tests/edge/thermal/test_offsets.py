import pytest

from edge.app.device_config import DeviceConfig
from edge.app.diagnostic_commands import calibrate_probes
from edge.emulation.scenario import DEFAULT_RIG
from edge.errors import UserError
from edge.thermal.offsets import load_offsets
from tests.support.emulation import make_rig, make_scenario
from tests.support.runtime_harness import OFFSET_FAULTS, ZERO_LOAD


@pytest.fixture
def config(tmp_path):
    """The configuration of a calibrated, emulated rig."""
    config = DeviceConfig(DEFAULT_RIG, make_scenario(*OFFSET_FAULTS, load=ZERO_LOAD), tmp_path)
    calibrate_probes(config, duration_s=20)
    return config


def load_rewired_offsets(config, selects, address=0x28, **changes):
    probes = [{"position_mm": index, "address": address, "select": select} for index, select in enumerate(selects)]
    return load_offsets(config.offsets_path, make_rig(probes=probes, **changes))


def test_offsets_are_keyed_by_wiring(config):
    assert load_rewired_offsets(config, selects=[3, 2, 1, 0]) == load_offsets(config.offsets_path, DEFAULT_RIG)[::-1]


def test_offsets_do_not_apply_to_other_chips(config):
    assert load_rewired_offsets(config, selects=[0, 1], address=0x29) is None
    assert load_rewired_offsets(config, selects=[0, 1], thermocouples={"type": "T"}) is None
    real_config = DeviceConfig(DEFAULT_RIG, scenario=None, state_dir=config.state_dir)
    assert load_offsets(real_config.offsets_path, DEFAULT_RIG) is None


def test_a_corrupt_file_is_an_error_until_calibration_overwrites_it(config):
    config.offsets_path.write_bytes(b"\0\0")
    with pytest.raises(UserError, match="calibrate"):
        load_offsets(config.offsets_path, DEFAULT_RIG)
    calibrate_probes(config, duration_s=20)
    assert load_offsets(config.offsets_path, DEFAULT_RIG)
