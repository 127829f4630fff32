import shutil
import sys

import pytest

from edge.deployment import releases
from edge.deployment.bundle import NO_MODEL, Bundle, read_release
from edge.errors import UserError
from edge.system.paths import InstallPaths
from edge.system.state_directory import open_heater_lock

OLD, NEW, THIRD = (Bundle(rig=f'name = "{name}"\n'.encode(), model=NO_MODEL) for name in ("old", "new", "third"))
UNHEALTHY = Bundle(rig=b'name = "unhealthy"\n', model=NO_MODEL)
SHORT_WAVEFORM_RIG = b"[sensor]\nwaveform_us = 500.0\n"


class FakeService:
    """Selects a release as the real service does. Only the rig named `unhealthy` is unhealthy."""

    def __init__(self, paths):
        self.paths, self.started_bundles = paths, []

    def start(self, release):
        assert releases.select_release(self.paths) == release
        self.started_bundles.append(read_release(release))
        return "it did not start." if b"unhealthy" in self.started_bundles[-1].rig else None

    def is_running(self, release):
        return bool(self.started_bundles) and self.paths.running.resolve() == release


@pytest.fixture
def paths(tmp_path):
    paths = InstallPaths(tmp_path / "pi")
    for directory in (paths.unit.parent, paths.releases):
        directory.mkdir(parents=True)
    paths.unit.touch()
    return paths


@pytest.fixture
def service(paths):
    service = FakeService(paths)
    releases.install_release(paths, OLD, service)
    return service


def read_boot_bundle(paths):
    release = releases.select_release(paths)
    releases.verify_release(release)
    return read_release(release)


def test_rollback_without_previous_release_is_an_error(paths, service):
    with pytest.raises(UserError, match="no earlier deployment"):
        releases.roll_back_release(paths, service)


def test_rollback_alternates_between_last_two_releases(paths, service):
    for bundle in (THIRD, OLD, NEW):
        releases.install_release(paths, bundle, service)
    assert releases.roll_back_release(paths, service) == 'Now running the rig "old" with no model.'
    assert read_boot_bundle(paths) == OLD
    releases.roll_back_release(paths, service)
    assert read_boot_bundle(paths) == NEW
    assert len(list(paths.releases.iterdir())) == 2


def test_reinstall_of_running_release_does_not_restart(paths, service):
    releases.install_release(paths, NEW, service)
    assert releases.install_release(paths, NEW, service).startswith("Already running")
    assert service.started_bundles == [OLD, NEW]
    releases.roll_back_release(paths, service)
    assert read_boot_bundle(paths) == OLD


def test_reinstall_of_stopped_release_keeps_rollback_target(paths, service):
    releases.install_release(paths, NEW, service)
    releases.install_release(paths, NEW, FakeService(paths))
    releases.roll_back_release(paths, service)
    assert read_boot_bundle(paths) == OLD


def test_omitted_file_is_kept(paths, service, model_path):
    model = model_path.read_bytes()
    assert "(trained on simulated data)" in releases.install_release(paths, Bundle(rig=None, model=model), service)
    releases.install_release(paths, Bundle(rig=NEW.rig, model=None), service)
    assert any(argument.startswith("--model=") for argument in releases.build_run_arguments(paths, paths.current))
    releases.install_release(paths, Bundle(rig=None, model=NO_MODEL), service)
    assert service.started_bundles == [OLD, Bundle(rig=OLD.rig, model=model), Bundle(rig=NEW.rig, model=model), NEW]


def test_unhealthy_release_is_rolled_back(paths, service):
    releases.install_release(paths, NEW, service)
    with pytest.raises(UserError, match=r"rolled back to the previous release\."):
        releases.install_release(paths, UNHEALTHY, service)
    assert service.started_bundles == [OLD, NEW, UNHEALTHY, NEW]
    assert read_boot_bundle(paths) == NEW
    releases.roll_back_release(paths, service)
    assert read_boot_bundle(paths) == OLD


def test_first_release_requires_rig(paths):
    with pytest.raises(UserError, match="no rig file yet"):
        releases.install_release(paths, Bundle(rig=None, model=NO_MODEL), FakeService(paths))


def test_unhealthy_first_release_stays_installed(paths):
    with pytest.raises(UserError, match="stays installed"):
        releases.install_release(paths, UNHEALTHY, FakeService(paths))
    assert read_boot_bundle(paths) == UNHEALTHY


def test_armed_heater_blocks_install_and_rollback(paths, service):
    releases.install_release(paths, NEW, service)
    heater_lock = open_heater_lock(paths.state)
    assert heater_lock.acquire()
    with pytest.raises(UserError, match="armed"):
        releases.install_release(paths, THIRD, service)
    with pytest.raises(UserError, match="armed"):
        releases.roll_back_release(paths, service)
    heater_lock.close()
    assert service.started_bundles == [OLD, NEW]
    assert read_boot_bundle(paths) == NEW


@pytest.mark.parametrize("case", ["corrupt_model", "truncated_model", "incompatible_rig", "invalid_rig"])
def test_invalid_files_are_rejected_before_restart(paths, service, model_path, case):
    model = model_path.read_bytes()
    corrupt_model = bytearray(model)
    corrupt_model[len(model) // 2] ^= 1
    bundle, expected_error = {
        "corrupt_model": (Bundle(rig=None, model=bytes(corrupt_model)), "damaged"),
        "truncated_model": (Bundle(rig=None, model=model[:-100]), "damaged"),
        "incompatible_rig": (Bundle(rig=SHORT_WAVEFORM_RIG, model=model), "incompatible with the rig"),
        "invalid_rig": (Bundle(rig=b"gain = 3\n", model=None), "unknown field"),
    }[case]
    with pytest.raises(UserError, match=expected_error):
        releases.install_release(paths, bundle, service)
    assert service.started_bundles == [OLD]
    assert len(list(paths.releases.iterdir())) == 1


def capture_disk_states(paths, action, output_directory):
    """Run `action`, and copy the root directory at every installer line that follows a change. Return the copies.

    A copy holds no locks, so it is the state that a SIGKILL or a power loss at that line would leave.
    """
    copies, seen_states = [], set()

    def trace_line(frame, *_):
        if not frame.f_globals["__name__"].startswith(("edge.deployment.", "edge.system.paths")):
            return None
        state = tuple((path, path.lstat().st_ino, path.lstat().st_size) for path in sorted(paths.home.rglob("*")))
        if state not in seen_states:
            seen_states.add(state)
            copies.append(InstallPaths(shutil.copytree(paths.root, output_directory / str(len(copies)), symlinks=True)))
        return trace_line

    previous_trace = sys.gettrace()
    sys.settrace(trace_line)
    try:
        action()
    except UserError:
        pass
    finally:
        sys.settrace(previous_trace)
    return copies


@pytest.mark.parametrize(
    ("bundle", "expected_bundles"), [(THIRD, {NEW, THIRD}), (UNHEALTHY, {NEW}), (None, {NEW, OLD})]
)
def test_interruption_at_any_step_boots_old_or_new_release(paths, service, tmp_path, bundle, expected_bundles):
    releases.install_release(paths, NEW, service)

    def switch_release():
        return (
            releases.install_release(paths, bundle, service) if bundle else releases.roll_back_release(paths, service)
        )

    disk_states = capture_disk_states(paths, switch_release, tmp_path / "disk_states")
    assert len(disk_states) >= 10
    assert {read_boot_bundle(disk_state) for disk_state in disk_states} == expected_bundles
    for disk_state in disk_states:
        boot_bundle = read_boot_bundle(disk_state)
        releases.install_release(disk_state, Bundle(rig=b'name = "next"', model=None), FakeService(disk_state))
        releases.roll_back_release(disk_state, FakeService(disk_state))
        assert read_boot_bundle(disk_state) == boot_bundle


def test_rollback_after_interrupted_trial_restores_current_release(paths, service):
    class InterruptedService(FakeService):
        def start(self, release):
            super().start(release)
            raise KeyboardInterrupt

    releases.install_release(paths, NEW, service)
    with pytest.raises(KeyboardInterrupt):
        releases.install_release(paths, THIRD, InterruptedService(paths))
    releases.roll_back_release(paths, service)
    assert service.started_bundles == [OLD, NEW, NEW]
