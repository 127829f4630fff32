"""Runs every example in docs/api.md."""

import re
import shutil
import threading
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.console_messages import FLUX, STATUS, encode_message
from tests.support.lab_files import read_doc_page
from tests.support.null_modem import PseudoTerminalPort


@pytest.fixture
def console_path(tmp_path):
    """A pseudo-terminal on which a flux and a status arrive ten times a second."""
    port, stop_event = PseudoTerminalPort(tmp_path / "port"), threading.Event()

    def send_messages():
        while not stop_event.wait(0.1):
            port.write(encode_message(FLUX) + encode_message(STATUS))

    (thread := threading.Thread(target=send_messages)).start()
    yield port.path
    stop_event.set()
    thread.join()
    port.disconnect()


def test_every_example_runs(model_path, simulated_runs, console_path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    copies = {"test/simulated-2-01.run": simulated_runs[3], "demo.model": model_path}
    for name, source in (copies | {f"train/{path.name}": path for path in simulated_runs[:2]}).items():
        Path(name).parent.mkdir(exist_ok=True)
        shutil.copy(source, name)
    code, names = "\n".join(re.findall(r"(?s)```python\n(.*?)```", read_doc_page("api"))), {}
    exec(code.replace("/dev/ttyUSB0", str(console_path)), names)
    with closing(names["run"]) as run:
        assert names["volts"].shape == (len(run), 7168) and len(names["valid_flux"]) > len(run) / 2
        assert len(names["frame"]) == len(names["magnitudes_v"]) == len(run)
    expected_flux = pytest.approx(names["flux"], abs=1, nan_ok=True)
    assert [prediction.flux_w_cm2 for prediction in names["predictions"]] == expected_flux
    assert names["predicted"]["flux_w_cm2"].tolist() == expected_flux
    assert names["message"] == STATUS
    assert names["chf_by_run"] == {"simulated-2-01.run": None} and Path("boiling.html").exists()
    assert names["superheat_c"].max() == pytest.approx(46, abs=1) and names["scores"]["r2"] > 0.5
    assert len(repr(names["model"])) < 120 and "simulated" in repr(names["model"])
