import threading
from concurrent.futures import Future

import pytest

from edge.simulation.acoustic_signal import AcousticSignal
from edge.simulation.batch import simulate_runs


def test_an_interrupt_cancels_the_runs_in_progress(tmp_path, monkeypatch):
    has_started, read_signal, thread_count = threading.Event(), AcousticSignal.read, threading.active_count()

    def report_read(*args):
        has_started.set()
        return read_signal(*args)

    def raise_interrupt(_):
        assert has_started.wait(30)
        raise KeyboardInterrupt

    monkeypatch.setattr(AcousticSignal, "read", report_read)
    monkeypatch.setattr(Future, "result", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        simulate_runs(tmp_path, run_count=6, seed=0)
    assert not list(tmp_path.iterdir()) and threading.active_count() <= thread_count
