from edge.app.device_config import load_device_config
from edge.system.paths import MODEL_FILE_NAME, RIG_FILE_NAME, InstallPaths


def test_a_provisioned_pi_defaults_to_the_installed_release(tmp_path, monkeypatch):
    install_paths = InstallPaths(tmp_path)
    monkeypatch.setattr("edge.app.device_config.InstallPaths", lambda: install_paths)
    install_paths.current.mkdir(parents=True)
    (install_paths.current / RIG_FILE_NAME).write_text('name = "installed"')
    (install_paths.current / MODEL_FILE_NAME).touch()
    config = load_device_config(None, emulate=False, scenario=None, state_dir=tmp_path)
    assert (config.rig.name, config.model_path) == ("installed", install_paths.current / MODEL_FILE_NAME)
    assert config.rig.console.port.endswith("serial0")
    for rig, emulate in (("paper", False), (None, True)):
        assert load_device_config(rig, emulate, scenario=None, state_dir=tmp_path).model_path is None
