import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

from edge.model.file import load_model
from edge.model.network import INTERPRETER, Network, suppress_native_stderr

MODEL_PATH = Path(__file__).parents[2] / "fixtures/format-1.model"


def test_building_networks_in_threads_loses_no_stderr_output(capfd, monkeypatch):
    tflite = load_model(MODEL_PATH).tflite
    interpreter_type = import_module(f"{INTERPRETER}.interpreter").Interpreter
    allocate_tensors = interpreter_type.allocate_tensors

    def log_and_allocate_tensors(interpreter):
        os.write(2, b"during\n")
        allocate_tensors(interpreter)

    monkeypatch.setattr(interpreter_type, "allocate_tensors", log_and_allocate_tensors)
    with ThreadPoolExecutor(max_workers=4) as executor:
        list(executor.map(Network, [tflite] * 16))
    os.write(2, b"after\n")
    assert capfd.readouterr().err == "during\n" * 16 + "after\n"


def test_overlapping_suppressions_restore_stderr_on_last_exit(capfd):
    first, second = suppress_native_stderr(), suppress_native_stderr()
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    os.write(2, b"suppressed\n")
    second.__exit__(None, None, None)
    os.write(2, b"restored\n")
    assert capfd.readouterr().err == "restored\n"


def test_single_threaded_load_prints_no_interpreter_log():
    source = "import sys; from edge.api import load_model; load_model(sys.argv[1])"
    result = subprocess.run([sys.executable, "-c", source, MODEL_PATH], capture_output=True, check=True)
    assert result.stderr == b""
