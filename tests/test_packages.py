"""The libraries that each package imports and each command loads. import-linter checks the layers."""

import ast
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
HOST_ONLY_MODULES = {
    "tensorflow",
    "keras",
    "scipy",
    "sklearn",
    "pandas",
    "matplotlib",
    "jinja2",
    "h5py",
    "pyarrow",
    "joblib",
}


def collect_imports(package):
    nodes = [node for file in (ROOT / package).rglob("*.py") for node in ast.walk(ast.parse(file.read_bytes()))]
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    return {name.partition(".")[0] for name in names}


def run_without_modules(modules, package, *args, cwd=None):
    """Run the program of `package` with `args`, as if `modules` were not installed."""
    code = f"import sys; sys.modules.update(dict.fromkeys({sorted(modules)})); from {package}.cli import main; main()"
    return subprocess.run([sys.executable, "-c", code, *map(str, args)], capture_output=True, text=True, cwd=cwd)


@pytest.mark.parametrize("package", ["edge", "firmware_tools"])
def test_pi_packages_import_no_host_library(package):
    assert "click" in collect_imports(package)
    optional_modules = {"pandas"} if package == "edge" else set()  # imported only inside `Run.to_dataframe`
    assert collect_imports(package) & HOST_ONLY_MODULES == optional_modules


@pytest.mark.parametrize("package", ["edge", "firmware_tools", "host"])
def test_packages_import_no_test_or_benchmark_code(package):
    assert not collect_imports(package) & {"tests", "benchmarks"}


@pytest.mark.parametrize("package", ["host", "edge"])
def test_help_loads_no_library_but_click(package):
    result = run_without_modules(
        {"numpy", "rich", "serial", "msgspec", "filelock", *HOST_ONLY_MODULES}, package, "--help"
    )
    assert "Commands:" in result.stdout, result.stderr


def test_only_training_loads_tensorflow(model_path, simulated_runs, tmp_path):
    run = simulated_runs[3]
    for command in (
        ("evaluate", model_path, run, "--report", "report.html"),
        ("inspect", model_path),
        ("inspect", run, "--plot", "run.png"),
        ("export", run, "-o", "run.csv", "--model", model_path),
        ("analyze", run, "--model", model_path, "--report", "analysis.html"),
        ("import", run, "--rig", "paper", "-o", "copy.run"),
    ):
        result = run_without_modules({"tensorflow", "keras"}, "host", *command, cwd=tmp_path)
        assert result.returncode == 0, result.stderr


def test_replay_runs_without_host_libraries(model_path, simulated_runs):
    assert ",ok," in run_without_modules(HOST_ONLY_MODULES, "edge", "replay", model_path, simulated_runs[3]).stdout


@pytest.fixture(params=["demo", "train RUN -o m", "import-weights RUN -o m", "compare RUN --test OTHER"])
def arguments(request, simulated_runs):
    """The arguments of each command that needs TensorFlow."""
    paths = {"RUN": simulated_runs[0], "OTHER": simulated_runs[3]}
    return [paths.get(token, token) for token in request.param.split()]


def test_a_host_command_names_the_missing_extra(arguments, tmp_path):
    result = run_without_modules(HOST_ONLY_MODULES, "host", *arguments, cwd=tmp_path)
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert 'pip install --editable ".[host]"' in result.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("source", ["raise AttributeError('no trapz')", "import absent_dependency"])
def test_tensorflow_import_error_is_reported_before_output_is_written(
    source, arguments, tmp_path, tmp_path_factory, monkeypatch
):
    library_directory = tmp_path_factory.mktemp("libraries")
    (library_directory / "tensorflow.py").write_text(source)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(library_directory), str(ROOT)]))
    result = run_without_modules(set(), "host", *arguments, cwd=tmp_path)
    cause, hint = result.stderr.splitlines()
    assert result.returncode == 1 and cause.startswith("Error: tensorflow is installed, but importing it")
    assert ("no trapz" in cause or "absent_dependency" in cause) and "--constraint constraints.txt" in hint
    assert list(tmp_path.iterdir()) == []


def test_an_unsupported_python_is_named_as_the_cause(tmp_path):
    # msgspec is imported first, since it would use Python 3.15 built-ins under the patched version.
    code = (
        "import sys, msgspec; from host.cli import main; "
        "sys.version_info = (3, 15, 0); sys.modules['numpy'] = None; main()"
    )
    result = subprocess.run([sys.executable, "-c", code, "demo"], capture_output=True, text=True, cwd=tmp_path)
    (message,) = result.stderr.splitlines()
    assert result.returncode == 1 and "Python 3.15 is unsupported" in message and "Use Python 3.14" in message
