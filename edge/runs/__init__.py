"""The run file: one SQLite database of hits, temperatures, predictions and events."""

from edge.runs.reader import Run, find_runs, is_run_file
from edge.runs.schema import SUFFIX, RunInfo, TemperatureRow
from edge.runs.writer import RunWriter, create_run

__all__ = ["SUFFIX", "Run", "RunInfo", "RunWriter", "TemperatureRow", "create_run", "find_runs", "is_run_file"]
