import zipfile

from firmware_tools.provisioning.wheels import build_wheel


def test_wheel_contains_package_data(tmp_path):
    with zipfile.ZipFile(build_wheel(tmp_path)) as archive:
        assert "edge/rig/template.toml" in archive.namelist()
