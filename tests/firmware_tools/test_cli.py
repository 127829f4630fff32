import zipfile

import pytest


def test_deploy_rejects_invalid_rig(hit2flux, tmp_path):
    rig, bundle = tmp_path / "rig.toml", tmp_path / "usb/bundle.zip"
    rig.write_text("gain = 3\n")
    assert "unknown field" in hit2flux("deploy", "--rig", rig, "--bundle", bundle, ok=False).stderr


def test_deploy_writes_bundle_and_never_overwrites_it(hit2flux, tmp_path):
    rig, bundle = tmp_path / "rig.toml", tmp_path / "usb/bundle.zip"
    rig.write_text('name = "copper"\n')
    hit2flux("deploy", "--rig", rig, "--bundle", bundle)
    assert zipfile.ZipFile(bundle).read("rig.toml") == rig.read_bytes()
    assert "already exists" in hit2flux("deploy", "--rig", rig, "--bundle", bundle, ok=False).stderr


@pytest.mark.parametrize("arguments", ["--send disarm", "--csv log.csv", "--duration 5"])
def test_monitor_requires_a_port_to_send_or_log(hit2flux, arguments):
    assert f"{arguments.split()[0]} requires PORT" in hit2flux("monitor", *arguments.split(), ok=False).stderr
