"""Writes run files."""

import math
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path

import msgspec
import numpy as np

from edge.errors import UserError
from edge.runs.journal import get_journal_path, leave_wal_mode
from edge.runs.schema import APPLICATION_ID, FORMAT_VERSION, TABLES, RunInfo, TemperatureRow
from edge.signal.batch import HitBatch, stack_hits
from edge.signal.hit import Hit
from edge.signal.hit_features import measure_hits
from edge.status import Prediction, RuntimeEvent
from edge.system.files import write_atomically


class RunWriter:
    """Appends to the run at `path`, made by `create_run`. With `journal`, commits survive a power loss."""

    def __init__(self, path: Path, journal: bool = True) -> None:
        self._has_journal = journal
        if journal:  # a run in WAL mode that has no journal was copied without it
            get_journal_path(path).touch()
        # A cached statement keeps a copy of its last parameters, and each batch size has its own statement.
        self._db = sqlite3.connect(path, check_same_thread=False, cached_statements=4)
        # Switch to and from WAL mode through OFF. Through DELETE, a kill during the switch would leave a rollback
        # journal, and a read-only reader cannot open a database that has one.
        self._db.executescript(
            "PRAGMA journal_mode=OFF;"
            + ("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL" if journal else "PRAGMA synchronous=OFF")
        )
        self.info = msgspec.json.decode(self._db.execute("SELECT json FROM info").fetchone()[0], type=RunInfo)

    def add_hit(
        self, hit: Hit, label_w_cm2: float = math.nan, prediction: Prediction | None = None, waveform: bool = True
    ) -> None:
        """Append `hit` as a batch of one. See `add_hits`."""
        self.add_hits(stack_hits([hit], self.info.acquisition.samples_per_hit), [label_w_cm2], [prediction], waveform)

    def add_hits(
        self,
        batch: HitBatch,
        labels_w_cm2: Sequence[float] = (),
        predictions: Sequence[Prediction | None] = (),
        waveforms: bool = True,
    ) -> None:
        """Append `batch` and its `predictions`, in time order. The samples are stored only if `waveforms` is true.

        `labels_w_cm2` is for sources that provide labels; other hits are labelled from the temperatures.
        """
        hits, samples_per_hit = batch.hits, self.info.acquisition.samples_per_hit
        if sizes := {hit.waveform.size for hit in hits} - {samples_per_hit}:
            raise ValueError(f"waveform has {sizes.pop()} samples, expected {samples_per_hit}")
        (first_id,) = self._db.execute("SELECT ifnull(max(id), 0) + 1 FROM hits").fetchone()
        features = np.transpose(measure_hits(batch, self.info.acquisition)).tolist()
        labels_w_cm2, predictions = labels_w_cm2 or [math.nan] * len(hits), predictions or [None] * len(hits)
        columns = zip(hits, features, labels_w_cm2, predictions, strict=True)
        hit_rows = [
            (hit_id, hit.time_s, hit.volts_per_count, int(hit.clipped), *row, label, *(prediction or (None,) * 4))
            for hit_id, (hit, row, label, prediction) in enumerate(columns, first_id)
        ]
        self._insert_rows("hits", hit_rows)
        if waveforms:
            samples = (np.ascontiguousarray(hit.waveform, "<i2").data for hit in hits)
            self._insert_rows("waveforms", list(enumerate(samples, first_id)))

    def add_temperatures(self, rows: Iterable[TemperatureRow]) -> None:
        """Append `rows`, in time order."""
        self._db.executemany(
            "INSERT INTO temperatures VALUES (?,?,?,?,?)",
            ((row.time_s, np.asarray(row.celsius, "<f8").tobytes(), *row[2:]) for row in rows),
        )

    def add_event(self, event: RuntimeEvent) -> None:
        """Append `event`."""
        self._db.execute("INSERT INTO events VALUES (?,?,?)", (event.time_s, event.kind, event.text))

    def update_info(self, **changes: object) -> None:
        """Replace the `RunInfo` fields named in `changes`."""
        self.info = msgspec.structs.replace(self.info, **changes)
        self._db.execute("UPDATE info SET json = ?", (msgspec.json.encode(self.info).decode(),))

    def commit(self) -> None:
        """Commit the pending rows."""
        if self._has_journal:
            # Rewrite the info page, so that the journal always holds the run's id. SQLite skips an identical value.
            self._db.execute("UPDATE info SET json = json || ' '")
            self._db.execute("UPDATE info SET json = rtrim(json)")
        self._db.commit()

    def checkpoint(self) -> None:
        """Copy the committed rows from the journal into the open run file, even if either has been renamed."""
        self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def rollback(self) -> None:
        """Discard the rows added since the last commit."""
        self._db.rollback()

    def abandon(self) -> None:
        """Close the connection to a renamed run without deleting the journal, whose name another run now uses."""
        self._db.close()

    def close(self) -> None:
        """Commit, and checkpoint the write-ahead log, so that the run is a single file."""
        with closing(self._db):
            self._db.commit()
            leave_wal_mode(self._db)  # with a reader attached the journal remains; the run is complete in both cases

    def _insert_rows(self, table: str, rows: Sequence[tuple[object, ...]]) -> None:
        """Insert `rows` with the fewest statements, since `executemany` would wait for the GIL after each row."""
        max_row_count = self._db.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER) // len(rows[0])
        for start_index in range(0, len(rows), max_row_count):
            statement_rows = rows[start_index : start_index + max_row_count]
            placeholders = ",".join([f"({','.join('?' * len(rows[0]))})"] * len(statement_rows))
            self._db.execute(f"INSERT INTO {table} VALUES {placeholders}", list(chain.from_iterable(statement_rows)))


@contextmanager
def create_run(path: Path, info: RunInfo) -> Iterator[RunWriter]:
    """Yield a writer for a new run with `info`. `path` must not exist, and is created only if the block succeeds."""
    if not path.exists() and (journal_path := get_journal_path(path)).exists():
        raise UserError(f"{journal_path} is the journal of an earlier {path.name}. Move it, or choose another name.")
    with write_atomically(path) as temp_path:
        try:
            with closing(sqlite3.connect(temp_path)) as db, db:
                db.executescript(  # 8 kB pages have the storage overhead of 4 kB pages, and half the system calls
                    "PRAGMA page_size=8192; PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF;"
                    f"PRAGMA application_id={APPLICATION_ID}; PRAGMA user_version={FORMAT_VERSION}; {TABLES}"
                )
                db.execute("INSERT INTO info VALUES (?)", (msgspec.json.encode(info).decode(),))
            with closing(RunWriter(temp_path, journal=False)) as writer:
                yield writer
        except sqlite3.OperationalError as error:
            raise UserError(f"Cannot write {path}: {error}. Check the disk's free space.") from error
