"""`hit2flux export`: write a run as a CSV file with one row for each hit, or for each temperature reading."""

from pathlib import Path

from edge.model.arrays import predict_run
from edge.model.file import Model
from edge.runs import Run
from edge.runs.table import FEATURES, RowType
from host.csv_files import check_csv_output, write_csv_table

FIRST_COLUMNS = b"time_s,reference_w_cm2,"
NUMBER_FORMATS = {"time_s": ".7f", "amplitude_db": ".2f", "chf_risk": ".4f", **dict.fromkeys(FEATURES, ".7g")}


def export_run(run: Run, output_path: Path, rows: RowType | None = None, model: Model | None = None) -> int:
    """Write `run` to `output_path`, overwriting only an earlier export. Return the number of rows.

    `rows` is as in `Run.read_table`. The predictions of `model` replace the stored ones, and add `chf_risk`.
    """
    check_csv_output(output_path, FIRST_COLUMNS)
    table = run.read_table(rows, predict_run(model, run) if model else None)
    return write_csv_table(output_path, table, FIRST_COLUMNS, dict.fromkeys(table, ".3f") | NUMBER_FORMATS)
