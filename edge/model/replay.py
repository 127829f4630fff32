"""Replays a stored run through a model."""

from collections.abc import Iterator
from typing import TextIO

from edge.errors import UserError
from edge.model.file import Model
from edge.model.predictor import Predictor
from edge.runs import Run
from edge.status import Prediction

HEADER = "time_s,flux_w_cm2,low_w_cm2,high_w_cm2,reference_w_cm2,state,chf_risk"
_ROW_FORMAT = "%.6f,%.3f,%.3f,%.3f,%.3f,%s,%.4f\n"  # twice as fast as formatting each cell
_ROWS_PER_WRITE = 256


def replay_run(model: Model, run: Run) -> Iterator[tuple[float, Prediction]]:
    """Return an iterator of each hit's time (s) and prediction. An incompatible `model` and `run` raise at once."""
    if not run.info.has_ae_input:
        raise UserError(f"{run.path} is a temperature log alone, with no hits to predict from. Give a run with hits.")
    try:
        predictor = Predictor(model, run.info.acquisition)
    except UserError as error:
        raise UserError(f"{run.path}: {error}") from error
    return ((hit.time_s, prediction) for hit, prediction in predictor.predict_stream(run.hits()))


def write_csv(model: Model, run: Run, output: TextIO) -> None:
    """Write the predictions of `model` for `run` to `output`, as CSV with one row for each hit."""
    rows = (
        _ROW_FORMAT % (time_s, *prediction[:3], reference, prediction.state, prediction.chf_risk)
        for (time_s, prediction), reference in zip(replay_run(model, run), map(float, run.reference()), strict=True)
    )
    output.write(f"{HEADER}\n")
    pending_rows: list[str] = []

    def flush_rows() -> None:
        text = "".join(pending_rows).replace(",nan", ",")
        pending_rows.clear()
        output.write(text)

    try:
        for row in rows:
            pending_rows.append(row)
            if len(pending_rows) == _ROWS_PER_WRITE:
                flush_rows()
    finally:
        flush_rows()  # the rows before a corrupt waveform are valid
