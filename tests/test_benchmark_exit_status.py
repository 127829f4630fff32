"""The exit status of `python -m benchmarks`, run on a copy in which stubs replace the slow measurements."""

import ast
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MAIN_GUARD = 'if __name__ == "__main__":'
SOURCES = {path.stem: path.read_text(encoding="utf-8") for path in sorted(ROOT.glob("benchmarks/*.py"))}
BENCHMARK_NAMES = [name for name, source in SOURCES.items() if MAIN_GUARD in source]


@pytest.fixture
def project_copy(tmp_path):
    shutil.copytree(ROOT / "benchmarks", tmp_path / "benchmarks", ignore=shutil.ignore_patterns("__pycache__"))
    return tmp_path


def write_stub(project_copy, name, verdicts):
    """Keep the benchmark's real entry point and `benchmarks.report` import. Its `main` only reports `verdicts`."""
    imports = [node for node in ast.parse(SOURCES[name]).body if getattr(node, "module", "") == "benchmarks.report"]
    lines = [*map(ast.unparse, imports), "def main():"]
    lines += [f"    report_metric('{name} figure {index}', '7 s', '5 s', {met})" for index, met in enumerate(verdicts)]
    lines.append(SOURCES[name][SOURCES[name].index(MAIN_GUARD) :])
    (project_copy / "benchmarks" / f"{name}.py").write_text("\n".join(lines), encoding="utf-8")


def run_module(directory, *arguments):
    command = [sys.executable, "-m", *arguments]
    result = subprocess.run(command, cwd=directory, capture_output=True, encoding="utf-8", timeout=120)
    assert "Traceback" not in result.stderr, result.stderr
    return result


def test_every_benchmark_exits_non_zero_on_a_missed_target(project_copy):
    for name in BENCHMARK_NAMES:
        write_stub(project_copy, name, [False, True])
    result = run_module(project_copy, "benchmarks")
    assert result.returncode == 1
    assert sorted(result.stderr.splitlines()[-1].split(": ")[1].split()) == BENCHMARK_NAMES
    for name in BENCHMARK_NAMES:
        assert f"{name} figure 0: 7 s (target: 5 s)" in result.stderr
        assert f"{name} figure 1" in result.stdout and f"{name} figure 1" not in result.stderr


def test_met_targets_and_figures_without_a_target_exit_zero(project_copy):
    write_stub(project_copy, "speed", [True, None])
    result = run_module(project_copy, "benchmarks", "speed")
    assert (result.returncode, result.stderr) == (0, "")
    assert "speed figure 1" in result.stdout


def test_measured_exits_non_zero_and_names_its_missing_input_files(tmp_path):
    (tmp_path / "curves.csv").touch()
    result = run_module(ROOT, "benchmarks.measured", "--data", tmp_path)
    assert result.returncode == 1
    assert "lacks Boiling-416_ae_spectrogram.npz, Boiling-417_ae_spectrogram.npz." in result.stderr
