import subprocess

import pytest

from edge.system.paths import PROGRAM_PATH, InstallPaths
from firmware_tools.provisioning.unit import SUDOERS, render_unit
from tests.support.fake_pi import require_tools


@pytest.mark.parametrize("emulate", [False, True])
def test_unit_passes_systemd_analyze_verify(tmp_path, emulate):
    require_tools("systemd-analyze")
    paths = InstallPaths(tmp_path / "a 100% root")
    for path in (paths.root / PROGRAM_PATH, paths.unit):
        path.parent.mkdir(parents=True)
    (paths.root / PROGRAM_PATH).touch(0o755)

    def verify_unit(unit):
        paths.unit.write_text(unit)
        result = subprocess.run(["systemd-analyze", "verify", "--man=no", paths.unit], capture_output=True, text=True)
        return result.returncode, result.stdout + result.stderr  # an unknown key is only a warning

    unit = render_unit(paths, emulate)
    assert verify_unit(unit) == (0, "")
    assert "WatchdogSeconds" in verify_unit(unit.replace("WatchdogSec", "WatchdogSeconds"))[1]


def test_sudoers_rule_parses():
    require_tools("/usr/sbin/visudo")
    assert subprocess.run(["/usr/sbin/visudo", "--check", "--strict", "-"], input=SUDOERS, text=True).returncode == 0


def test_interlock_off_runs_only_without_emulation():
    assert 'interlock-off --rig "/var/lib/hit2flux/running/rig.toml"' in render_unit(InstallPaths(), emulate=False)
    assert "interlock-off" not in render_unit(InstallPaths(), emulate=True)
