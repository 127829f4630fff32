"""Tests of the package when it is installed outside its checkout."""

import filecmp
import json
import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from firmware_tools.provisioning.wheels import CONSTRAINTS

ROOT = Path(__file__).parents[2]


def run_command(*command, cwd):
    result = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, encoding="utf-8", timeout=900)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A repository of the working tree's tracked and non-ignored files."""
    directory = tmp_path_factory.mktemp("repository")
    for name in run_command("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, directory / name)
    for command in (["init"], ["add", "."], ["-c", "user.name=test", "-c", "user.email=test@invalid", "commit", "-m."]):
        run_command("git", *command, cwd=directory)
    return directory


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    run_command(sys.executable, "-m", "pip", "wheel", "--no-deps", repository, cwd=directory)
    return next(directory.glob("*.whl"))


def test_git_url_installs_same_files_as_wheel(repository, wheel, tmp_path):
    for install_method, source in (("wheel", wheel), ("git", f"git+{repository.as_uri()}")):
        run_command(
            sys.executable,
            "-m",
            "pip",
            "install",
            "--no-deps",
            "--no-compile",
            "--target",
            install_method,
            source,
            cwd=tmp_path,
        )
    files = [path.relative_to(tmp_path / "wheel") for path in (tmp_path / "wheel").rglob("*") if path.is_file()]
    _, mismatched_files, missing_files = filecmp.cmpfiles(tmp_path / "wheel", tmp_path / "git", files, shallow=False)
    assert len(files) > 200
    assert {path.name for path in mismatched_files + missing_files} <= {"direct_url.json", "RECORD"}


@pytest.mark.parametrize("python_version", ["3.11", "3.13"])
def test_base_and_pi_installs_can_replay(python_version, wheel, model_path, simulated_runs, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    run_command(sys.executable, "-m", "uv", "venv", "--python", python_version, "environment", cwd=tmp_path)
    bin_directory = tmp_path / "environment" / "bin"
    pip = [sys.executable, "-m", "pip", "--python", bin_directory / "python"]
    for arguments in ([wheel], [f"{wheel}[pi]", "--constraint", CONSTRAINTS]):
        run_command(*pip, "install", "--no-compile", *arguments, cwd=tmp_path)
        assert ",ok," in run_command(
            bin_directory / "hit2flux-edge", "replay", model_path, simulated_runs[3], cwd=tmp_path
        )
    # The pins ship in the wheel, and name every library of the extras that provisioning installs.
    run_command(*pip, "install", "--no-compile", f"{wheel}[pi,audio]", "--constraint", CONSTRAINTS, cwd=tmp_path)
    script = f"""
import gpiod, smbus2, spidev
from firmware_tools.provisioning.wheels import Platform, get_pinned_requirements
print(*get_pinned_requirements(Platform("aarch64", "{python_version}", 36, False)))
"""
    pins = run_command(bin_directory / "python", "-c", script, cwd=tmp_path).split()
    installed = run_command(*pip, "freeze", "--exclude", "hit2flux", cwd=tmp_path).split()
    assert set(map(Requirement, installed)) == set(map(Requirement, pins))


def test_demo_runs_from_wheel(wheel, tmp_path, monkeypatch):
    for name in ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    venv.create(tmp_path / "environment", with_pip=True)
    bin_directory = tmp_path / "environment" / "bin"
    run_command(bin_directory / "pip", "install", "--no-compile", f"{wheel}[host]", cwd=tmp_path)

    assert re.search(
        r"(?s)\nall .*simulated data.*demo\.png", run_command(bin_directory / "hit2flux", "demo", cwd=tmp_path)
    )
    demo_directory = tmp_path / "hit2flux-demo"
    summary = json.loads(
        run_command(bin_directory / "hit2flux", "evaluate", "demo.model", "test", "--json", cwd=demo_directory)
    )
    assert summary["r2"] >= 0.95
    assert not summary["used_in_training"]
    assert (demo_directory / "demo.model").stat().st_size <= 200000
    assert "(simulated)" in (demo_directory / "analysis.html").read_text(encoding="utf-8")
    assert (demo_directory / "demo.png").read_bytes().startswith(b"\x89PNG")
    assert ",ok," in run_command(
        bin_directory / "hit2flux-edge", "replay", "demo.model", *demo_directory.glob("live/*.run"), cwd=demo_directory
    )
    run_command(bin_directory / "hit2flux", "init", cwd=tmp_path)
    shutil.rmtree(tmp_path / "environment")
