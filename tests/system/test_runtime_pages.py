"""Checks docs/running.md, docs/safety.md and docs/architecture.md against the program."""

import re
import shlex
import shutil
import tomllib
from pathlib import Path

import msgspec

from edge.emulation.scenario import FaultType, Scenario
from edge.rig import Rig
from edge.rig.settings import AlarmSettings
from edge.status import AlarmType

ROOT = Path(__file__).parents[2]
THREADED_PACKAGES = ("acquisition", "app", "console", "recording")
RUNNING, SAFETY, ARCHITECTURE = (
    (ROOT / "docs" / f"{name}.md").read_text(encoding="utf-8") for name in ("running", "safety", "architecture")
)


def get_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)


def test_the_commands_for_emulated_chips_run_as_shown(hit2flux_edge, model_path, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    shutil.copy(model_path, tmp_path / "flux.model")
    (tmp_path / "drill.toml").write_text(get_code_blocks(RUNNING, "toml")[-2])
    lines = "".join(get_code_blocks(RUNNING, "sh")).splitlines()
    *_, run, drill = [hit2flux_edge(*shlex.split(line)[1:], cwd=tmp_path) for line in lines]
    assert "uncalibrated" not in run.stdout
    assert [path.suffix for path in (tmp_path / "runs").iterdir()] == [".run"]
    assert "probe_readings" in drill.stdout
    assert "ALARM: runaway" in drill.stderr


def test_the_examples_of_rig_settings_are_valid():
    examples = get_code_blocks(RUNNING, "toml")[:-2] + get_code_blocks(SAFETY, "toml")
    examples = [example for example in examples if "[heater]" not in example]
    assert len(examples) == 4
    for example in examples:
        assert msgspec.convert(tomllib.loads(example), Rig) != Rig()


def test_the_examples_of_a_heater_are_valid():
    for example in (get_code_blocks(RUNNING, "toml")[-1], get_code_blocks(SAFETY, "toml")[1]):
        assert msgspec.convert(tomllib.loads(example), Scenario).heater is not None


def test_every_scenario_key_and_fault_is_listed():
    assert {*FaultType, *Scenario.__struct_fields__} <= set(re.findall(r"`(\w+)`", RUNNING))


def test_every_alarm_is_listed_with_its_true_defaults():
    assert set(AlarmType) <= set(re.findall(r"(?m)^\| `(\w+)`", SAFETY))
    documented_defaults = {key: float(value) for key, value in re.findall(r"`(\w+)` (\d+(?:\.\d+)?)", SAFETY)}
    assert documented_defaults == {
        key: value for key, value in msgspec.structs.asdict(AlarmSettings()).items() if isinstance(value, float)
    }


def test_the_architecture_lists_every_package():
    directories, parents = set(), [ROOT]
    for indent, name in re.findall(r"(?m)^( *)(\w+)/ ", get_code_blocks(ARCHITECTURE, "text")[0]):
        parents[len(indent) // 2 + 1 :] = [parents[len(indent) // 2] / name]
        directories.add(parents[-1])
    packages = ("edge", "firmware_tools", "host")
    assert directories == {file.parent for name in packages for file in (ROOT / name).rglob("__init__.py")}


def test_the_modules_in_the_architecture_exist():
    assert [file for file in re.findall(r"`(\w+/\w+\.py)`", ARCHITECTURE) if not (ROOT / "edge" / file).exists()] == []


def test_the_architecture_lists_every_thread():
    source = "".join(file.read_text("utf-8") for name in THREADED_PACKAGES for file in ROOT.glob(f"edge/{name}/*.py"))
    threads = re.findall(r'(?:name=|WorkerThread\()"([\w-]+)"', source)
    assert len(threads) > 5
    assert [name for name in threads if f"`{name}`" not in ARCHITECTURE] == []
