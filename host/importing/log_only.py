"""Import a temperature log alone, as a run with no hits."""

import hashlib
from pathlib import Path

import numpy as np

from edge.runs import RunInfo, create_run
from edge.signal.acquisition import Acquisition
from host.importing.labels import parse_start_option, read_labels, store_departure, store_labels
from host.importing.options import ImportOptions
from host.labelling.log import Log

AE_OPTIONS = ("channel", "test", "sample_rate", "gain_db", "clip_samples", "clock_offset")

# Run format 1 requires an acquisition. `has_ae_input=False` marks this one as meaningless.
_PLACEHOLDER_ACQUISITION = Acquisition(sample_rate_hz=1e6, samples_per_hit=1, pretrigger_samples=1)


def import_log(log_path: Path, output_path: Path, options: ImportOptions) -> None:
    """Write the log at `log_path` to the new run `output_path`. The run's clock is the log's own time axis."""
    options.reject(AE_OPTIONS, f"applies to an AE record, and {log_path} is imported as a temperature log alone")
    start = parse_start_option(options)
    labels = read_labels(log_path, options, start)
    info = RunInfo(
        acquisition=_PLACEHOLDER_ACQUISITION,
        has_ae_input=False,
        origin="imported",
        id=_compute_log_id(labels.log),
        source=log_path.name,
        start=start or labels.log.start,
        notes={"log": log_path.name},
    )
    with create_run(output_path, info) as writer:
        store_labels(writer, labels, 0.0)
        store_departure(writer, options, labels)


def _compute_log_id(log: Log) -> str:
    """Return a digest of the times and values of `log`, which depends on neither its file name nor the rig."""
    table = np.column_stack([log.time_s - log.time_s[0], log.values])
    canonical_table = np.where(np.isnan(table), np.inf, table).astype("<f8")  # NaN has several bit patterns
    return hashlib.sha256(b"temperature log" + canonical_table.tobytes()).hexdigest()[:32]
