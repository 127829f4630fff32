import threading
from types import SimpleNamespace
from unittest import mock

from edge.app import outputs
from tests.support.windows_pipes import emulate_windows_pipe_error


def test_closed_pipe_on_windows_is_reported(tmp_path, monkeypatch):
    error, is_reported = emulate_windows_pipe_error(monkeypatch), threading.Event()
    monkeypatch.setattr(outputs, "os", SimpleNamespace(write=mock.Mock(side_effect=error)))
    monkeypatch.setattr(outputs, "format_event", str)
    sink = outputs.ThreadedOutputSink(tmp_path, None, is_reported.set)
    sink.publish_event("event")
    sink.close()
    assert is_reported.wait(2)
