"""The public API, which is stable across releases. docs/api.md describes it."""

from edge.console.client import read_console
from edge.console.protocol import AlarmMessage, EventMessage, FluxMessage, ReplyMessage
from edge.errors import UserError
from edge.model.arrays import compute_spectra, predict_run
from edge.model.file import load_model
from edge.model.predictor import Predictor
from edge.runs import Run
from edge.signal.acquisition import Acquisition
from edge.signal.hit import Hit, hit_from_volts
from edge.status import Prediction, State, Status

__all__ = [
    "Acquisition",
    "AlarmMessage",
    "EventMessage",
    "FluxMessage",
    "Hit",
    "Prediction",
    "Predictor",
    "ReplyMessage",
    "Run",
    "State",
    "Status",
    "UserError",
    "compute_spectra",
    "hit_from_volts",
    "load_model",
    "predict_run",
    "read_console",
]
