"""Write a recording's hits as a new run."""

import hashlib
import logging
from array import array
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from edge.errors import UserError
from edge.runs import RunInfo, create_run
from edge.runs.identity import compute_fingerprints
from edge.signal.acquisition import Acquisition
from edge.signal.batch import HitBatch, split_batches, stack_hits
from edge.system.prefetch import prefetch_results
from host.importing.labels import label_hits, parse_start_option, read_labels, store_departure
from host.importing.options import ImportOptions
from host.labelling.activity import ActivitySampler
from host.labelling.alignment import compute_log_start_s
from host.readers.recording import Recording

logger = logging.getLogger(__name__)


class RunIdDigest:
    """Computes an imported run's id. Identical hits get the same id, by which a model identifies its training runs."""

    def __init__(self) -> None:
        self._digest, self._last_hit_s = hashlib.sha256(), 0.0

    def add_hits(self, batch: HitBatch) -> None:
        """Add `batch`, in time order."""
        self._digest.update(b"".join(compute_fingerprints(batch)))
        self._last_hit_s = batch.hits[-1].time_s

    def compute_id(self) -> str:
        """Return the id of a run with the hits added so far."""
        digest = self._digest.copy()
        digest.update(f"{self._last_hit_s:.1f}".encode())
        return digest.hexdigest()[:32]


def read_batches(recording: Recording) -> Iterator[tuple[HitBatch, Sequence[float]]]:
    """Yield the hits of `recording` in batches, each with the source's own labels in W/cm²."""
    for labelled_hits in split_batches(recording.iter_hits(), recording.samples_per_hit):
        hits, labels_w_cm2 = zip(*labelled_hits, strict=True)
        yield stack_hits(hits, recording.samples_per_hit), labels_w_cm2


def import_recording(
    recording: Recording, output_path: Path, options: ImportOptions, notes: dict[str, str] | None = None
) -> None:
    """Write `recording` to the new run `output_path` with `notes`, labelled from `options.temperatures` if set."""
    info = RunInfo(
        acquisition=_build_acquisition(recording, options),
        origin="imported",
        source=recording.files,
        start=parse_start_option(options) or recording.start,
        channel=recording.channel,
        notes=notes or {},
    )
    labels = read_labels(options.temperatures, options, info.start) if options.temperatures else None
    if labels:  # report a missing start time before the slow read
        compute_log_start_s(info.start, labels.log, options.clock_offset)
    digest, sampler, hit_s = RunIdDigest(), ActivitySampler(), array("d")
    with create_run(output_path, info) as writer:

        def write_batch(labelled_batch: tuple[HitBatch, Sequence[float]]) -> None:
            batch, source_labels = labelled_batch
            writer.add_hits(batch, () if labels else source_labels)

        # The worker thread must have ended before the writer closes, after an error too.
        with closing(prefetch_results(write_batch, read_batches(recording))) as written_batches:
            for (batch, _), _ in written_batches:
                digest.add_hits(batch)
                hit_s.extend(hit.time_s for hit in batch.hits)
                if labels:
                    sampler.add_hits(batch)
        if not hit_s:
            raise UserError(
                f"{recording.files} holds no complete clip of {recording.samples_per_hit:,} samples. Check the file."
            )
        writer.update_info(id=digest.compute_id())
        if labels:
            label_hits(writer, sampler.build_activity(), labels, options)
        else:
            store_departure(writer, options, hit_s=hit_s)
    if recording.expects_metadata and info.acquisition.gain_db is None:
        logger.info(
            "The source does not record the preamplifier's gain, so the run's is unknown. --gain-db supplies it."
        )
    if recording.expects_metadata and info.start is None:
        logger.info("The source does not record its start time, so the run's is unknown. --start supplies it.")


def _build_acquisition(recording: Recording, options: ImportOptions) -> Acquisition:
    rate_hz = options.sample_rate or recording.sample_rate_hz
    if rate_hz is None:
        raise UserError(
            f"{recording.files} does not record its sample rate. Give --sample-rate HZ (the published set: 1e6)."
        )
    if recording.expects_metadata and recording.sample_rate_hz not in (None, rate_hz):
        raise UserError(f"{recording.files} was sampled at {recording.sample_rate_hz:g} Hz. Leave out --sample-rate.")
    acquisition = Acquisition(
        sample_rate_hz=rate_hz,
        samples_per_hit=recording.samples_per_hit,
        pretrigger_samples=recording.pretrigger_samples,
        gain_db=recording.gain_db,
        threshold_db=recording.threshold_db,
        step_v=recording.step_v,
    )
    return apply_gain(acquisition, options.gain_db)


def apply_gain(acquisition: Acquisition, gain_db: float | None) -> Acquisition:
    """Return `acquisition` with `gain_db`. The threshold changes in dB AE, and stays the same in volts."""
    recorded_gain_db, threshold_db = acquisition.gain_db, acquisition.threshold_db
    if gain_db is None or gain_db == recorded_gain_db:
        return acquisition
    if recorded_gain_db is not None:
        logger.info(f"The recorded gain of {recorded_gain_db:g} dB is replaced by {gain_db:g} dB.")
        threshold_db = None if threshold_db is None else threshold_db + recorded_gain_db - gain_db
    return replace(acquisition, gain_db=gain_db, threshold_db=threshold_db)
