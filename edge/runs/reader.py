"""Reads run files, as arrays or as a stream of hits."""

import logging
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, Self, overload

import msgspec
import numpy as np
from numpy.typing import NDArray

from edge.errors import UserError
from edge.runs.journal import JournalState, get_journal_path, read_journal_state
from edge.runs.schema import APPLICATION_ID, FORMAT_VERSION, RunInfo
from edge.runs.table import RowType, Table, build_table
from edge.signal.hit import Hit
from edge.signal.interpolation import interpolate_series
from edge.status import Event

logger = logging.getLogger(__name__)

_DATA_TABLES = ("hits", "temperatures", "events")


class Temperatures(NamedTuple):
    """A run's temperature log, with one element or row for each reading."""

    time_s: NDArray[np.float64]
    celsius: NDArray[np.float64]  # a column for each of `info.temperature_columns`
    reference_w_cm2: NDArray[np.float64]
    wall_c: NDArray[np.float64]


def is_run_file(path: Path) -> bool:
    """Return whether `path` has the SQLite header and application ID of a run."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        header = file.read(72)
    return header.startswith(b"SQLite format 3\0") and int.from_bytes(header[68:], "big") == APPLICATION_ID


def find_runs(paths: Iterable[Path]) -> list[Path]:
    """Return `paths`, with each directory replaced by the runs in it, sorted by name."""
    run_paths = []
    for path in paths:
        if not path.is_dir():
            run_paths.append(path)
        elif directory_runs := sorted(
            file for file in path.iterdir() if not file.name.startswith(".") and is_run_file(file)
        ):
            run_paths += directory_runs
        else:
            raise UserError(f"The directory {path} holds no runs. Make them with `hit2flux import` or `simulate`.")
    return run_paths


@lru_cache(maxsize=256)
def _log_warning_once(text: str) -> None:
    logger.warning(text)


class Run:
    """A read-only snapshot of the run at `path`. Rows that are recorded after it is opened are not visible."""

    def __init__(self, path: str | Path) -> None:
        self.path = path = Path(path)
        if not path.exists():
            raise UserError(f"There is no run {path}. Check the name.")
        if path.is_dir():
            raise UserError(f"{path} is a directory. Specify one run in it.")
        if not is_run_file(path):
            raise UserError(f"{path} is not a Hit2Flux run. Convert instrument files to runs with `hit2flux import`.")
        self._journal_state = read_journal_state(path)
        if self._journal_state is JournalState.FOREIGN:
            raise UserError(
                f"{get_journal_path(path).name}, beside {path}, is the journal of another run. Move it away, "
                "and copy this run's own -wal file if it has one."
            )
        # With `immutable`, SQLite neither applies nor creates a journal.
        is_immutable = self._journal_state in (JournalState.MISSING, JournalState.OBSOLETE)
        self._db = sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro&immutable={is_immutable:d}", uri=True)
        try:
            self._db.execute("BEGIN")
            (version,) = next(self.query("PRAGMA user_version"))
            if version > FORMAT_VERSION:
                raise UserError(
                    f"{path} has run format {version}; this release reads {FORMAT_VERSION}. Upgrade hit2flux."
                )
            self._check_file_size()
            try:
                self.info = msgspec.json.decode(next(self.query("SELECT json FROM info"))[0], type=RunInfo)
            except (msgspec.DecodeError, StopIteration, TypeError) as error:
                raise self._make_corruption_error(error) from error
            self._check_journal()
        except (UserError, OSError):
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Run {str(self.path)!r}, {self.info.origin}>"

    def __len__(self) -> int:
        return int(next(self.query("SELECT count(*) FROM hits"))[0])

    def close(self) -> None:
        """Close the database connection."""
        self._db.close()

    def query(self, sql: str, parameters: tuple[Any, ...] = ()) -> Iterator[tuple[Any, ...]]:
        """Yield the rows of the read-only query `sql`, with `parameters` bound to its placeholders."""
        try:
            cursor = self._db.execute(sql, parameters)
            while rows := cursor.fetchmany(4):
                yield from rows
        except sqlite3.DatabaseError as error:
            raise self._make_corruption_error(error) from error

    @overload
    def columns(self) -> Table: ...

    @overload
    def columns(self, name: str, /, *names: str) -> NDArray[np.float64]: ...

    def columns(self, *names: str) -> NDArray[np.float64] | Table:
        """Return each hit's numeric columns `names`: `time_s, peak_v = run.columns("time_s", "peak_v")`.

        A name is a column of the hits table or of `read_table()`. With no `names`, return `read_table()`.
        """
        if not names:
            return self.read_table()
        stored_names = [row[1] for row in self.query("PRAGMA table_info(hits)") if row[2] in ("REAL", "INTEGER")]
        if set(names) <= set(stored_names):
            return self._read_numeric_columns("hits", names)
        hit_count = len(self)  # without hits, the table's rows are temperature readings
        table = {name: values[:hit_count] for name, values in self.read_table().items() if values.dtype.kind == "f"}
        if unknown_names := [name for name in names if name not in table and name not in stored_names]:
            known_names = ", ".join(dict.fromkeys([*stored_names, *table]))
            raise UserError(f"A run has no numeric column {', '.join(map(str, unknown_names))}. It has: {known_names}.")
        return np.array([table[name] if name in table else self.columns(name)[0] for name in names])

    def read_table(self, rows: RowType | None = None, predictions: Mapping[str, NDArray[Any]] | None = None) -> Table:
        """Return every column that `hit2flux export` writes, as arrays by name.

        `rows` is "hits" (the default, if there are any) or "temperatures". `predictions`, from `predict_run`, replaces
        the stored predictions.
        """
        return build_table(self, rows, predictions)

    def to_dataframe(self, rows: RowType | None = None, predictions: Mapping[str, NDArray[Any]] | None = None) -> Any:
        """Return `read_table(rows, predictions)` as a pandas DataFrame, with the run's origin in its `attrs`."""
        try:
            import pandas
        except ModuleNotFoundError as error:
            raise UserError("to_dataframe needs pandas. Run `pip install pandas`, or use read_table().") from error
        frame = pandas.DataFrame(self.read_table(rows, predictions))
        frame.attrs["origin"] = self.info.origin
        return frame

    def reference(self) -> NDArray[np.float64]:
        """Return each hit's label in W/cm², or NaN if it has none."""
        time_s, stored_labels = self.columns("time_s", "label_w_cm2")
        log_time_s, flux = self._read_numeric_columns("temperatures", ("time_s", "reference_w_cm2"))
        interpolated_labels = interpolate_series(
            time_s + self.info.acquisition.label_delay_s, log_time_s, flux, self.info.label_gap_s
        )
        return np.where(np.isnan(stored_labels), interpolated_labels, stored_labels)

    def hits(self) -> Iterator[Hit]:
        """Yield every hit in order. One recorded while the disk was nearly full has an empty waveform."""
        waveform_bytes = 2 * self.info.acquisition.samples_per_hit
        sql = "SELECT time_s, samples, volts_per_count, clipped FROM hits LEFT JOIN waveforms USING (id) ORDER BY id"
        for time_s, samples, volts_per_count, clipped in self.query(sql):
            if samples is not None and len(samples) != waveform_bytes:
                raise self._make_corruption_error(
                    f"the waveform at {time_s} s has {len(samples)} bytes, expected {waveform_bytes}"
                )
            yield Hit(time_s, np.frombuffer(samples or b"", "<i2"), volts_per_count, bool(clipped))

    def waveforms(self) -> NDArray[np.float32]:
        """Return one row for each hit, in volts at the preamplifier's output. A missing waveform is a row of NaN."""
        volts = np.full((len(self), self.info.acquisition.samples_per_hit), np.nan, np.float32)
        for row, hit in zip(volts, self.hits(), strict=True):
            if hit.waveform.size:
                row[:] = hit.waveform * hit.volts_per_count
        return volts

    def temperatures(self) -> Temperatures:
        """Return the temperature log."""
        time_s, flux, wall = self._read_numeric_columns("temperatures", ("time_s", "reference_w_cm2", "wall_c"))
        packed = bytearray()  # `bytes.join` would hold about 150 bytes more for each row
        for (celsius,) in self.query("SELECT celsius FROM temperatures ORDER BY rowid"):
            packed += celsius
        shape = (time_s.size, len(self.info.temperature_columns))
        if len(packed) != 8 * shape[0] * shape[1]:
            raise self._make_corruption_error(
                f"its temperatures have {len(packed)} bytes, expected {8 * shape[0] * shape[1]}"
            )
        return Temperatures(time_s, np.frombuffer(packed, "<f8").reshape(shape), flux, wall)

    def get_offsets_c(self) -> dict[str, float]:
        """Return each probe column's calibration offset in °C, which the stored temperatures still include."""
        return dict(zip(self.info.probe_columns, self.info.notes.get("offsets_c") or (), strict=False))

    def copy_into(self, database: sqlite3.Connection) -> None:
        """Replace the contents of `database` with this run."""
        self._db.backup(database)

    def events(self) -> list[Event]:
        """Return the events in time order."""
        return [Event(*row) for row in self.query("SELECT * FROM events ORDER BY time_s, rowid")]

    def _check_journal(self) -> None:
        """Report a run that was not closed and lacks its journal: an error if it is empty, and otherwise a warning.

        A run with rows must open, since it is identical to a complete one whose journal an SQLite tool has merged.
        """
        if self._journal_state is JournalState.UNIDENTIFIED:
            if (result := next(self.query("PRAGMA quick_check(1)"))[0]) != "ok":
                raise self._make_corruption_error(" ".join(result.split()))
        elif self._journal_state in (JournalState.MISSING, JournalState.EMPTY):
            is_missing = self._journal_state is JournalState.MISSING
            cause = (
                f"{self.path} was copied or interrupted while recording, and its journal "
                f"{get_journal_path(self.path).name} is {'missing' if is_missing else 'empty'}"
            )
            hint = "Copy the two files together, or use `hit2flux pull`."
            has_rows = any(any(self.query(f"SELECT 1 FROM {table} LIMIT 1")) for table in _DATA_TABLES)
            if is_missing and not has_rows:
                raise UserError(f"{cause}, which holds all its data. {hint}")
            _log_warning_once(f"Warning: {cause}, so the run may lack its last minutes. {hint}")

    def _check_file_size(self) -> None:
        """Raise `UserError` if the file is shorter than its pages. SQLite would read the missing bytes as zeros.

        The open read transaction keeps a writer from changing the file, unless the write-ahead log holds pages.
        """
        size_bytes = self.path.stat().st_size
        expected_bytes = next(self.query("PRAGMA page_count"))[0] * next(self.query("PRAGMA page_size"))[0]
        wal_path = get_journal_path(self.path)
        if size_bytes < expected_bytes and not (wal_path.exists() and wal_path.stat().st_size):
            raise self._make_corruption_error(f"it has {size_bytes:,} bytes, expected {expected_bytes:,}")

    def _read_numeric_columns(self, table: str, names: tuple[str, ...]) -> NDArray[np.float64]:
        rows = self.query(f"SELECT {', '.join(names)} FROM {table} ORDER BY rowid")
        return np.asarray(np.fromiter(rows, np.dtype((np.float64, (len(names),)))), np.float64).T

    def _make_corruption_error(self, cause: object) -> UserError:
        if self._journal_state is JournalState.UNIDENTIFIED:
            cause = f"{cause}; the journal {get_journal_path(self.path).name} may be another run's"
        return UserError(f"{self.path} is damaged or truncated ({cause}). Copy or import it again.")
