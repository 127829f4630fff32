import pytest

from edge.deployment.bundle import read_bundle_files
from edge.errors import UserError
from edge.rig import load_rig


def test_rig_with_an_inexact_spi_clock_loads_but_is_not_deployed(tmp_path):
    rig_path = tmp_path / "rig.toml"
    rig_path.write_text("[sensor]\nspi_clock_hz = 16_000_000\n")
    assert load_rig(rig_path).sensor.spi_clock_hz == 16_000_000
    with pytest.raises(UserError, match="12_500_000 or 10_000_000"):
        read_bundle_files(rig_path, None)
