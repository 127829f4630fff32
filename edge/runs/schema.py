"""The schema of a run file. docs/formats.md describes it for users."""

import uuid
from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal, NamedTuple

import msgspec

from edge import __version__
from edge.signal.acquisition import Acquisition

SUFFIX = ".run"
FORMAT_VERSION = 1  # PRAGMA user_version
APPLICATION_ID = 0x48324652  # "H2FR"

# Waveforms have a table of their own, so that queries of other columns do not read their pages. NULL is unknown.
TABLES = """
CREATE TABLE info (json TEXT NOT NULL);
CREATE TABLE hits (
    id INTEGER PRIMARY KEY, time_s REAL NOT NULL, volts_per_count REAL NOT NULL, clipped INTEGER NOT NULL,
    peak_v REAL, energy_v2_s REAL, rise_time_s REAL, duration_s REAL, counts INTEGER,
    label_w_cm2 REAL, flux_w_cm2 REAL, low_w_cm2 REAL, high_w_cm2 REAL, state TEXT
);
CREATE TABLE waveforms (id INTEGER PRIMARY KEY REFERENCES hits, samples BLOB NOT NULL);
CREATE TABLE temperatures (time_s REAL NOT NULL, celsius BLOB NOT NULL, reference_w_cm2 REAL, wall_c REAL, frames BLOB);
CREATE TABLE events (time_s REAL NOT NULL, kind TEXT NOT NULL, text TEXT NOT NULL);
"""


class RunInfo(msgspec.Struct, frozen=True, kw_only=True):
    """A run's metadata, stored as JSON in the info table."""

    acquisition: Acquisition
    origin: Literal["recorded", "imported", "simulated"]  # emulated chips make "simulated" runs
    id: str = msgspec.field(default_factory=lambda: uuid.uuid4().hex)  # unchanged by copying and renaming
    source: str = ""  # the files or the device that the hits came from
    start: datetime | None = None  # the time at which time_s is zero
    channel: int | None = None
    rig: dict[str, Any] | None = None  # the result of `msgspec.to_builtins`
    temperature_columns: tuple[str, ...] = ()
    probe_columns: tuple[str, ...] = ()  # which of those are the rig's probes, in the rig's order
    uncalibrated: bool = False  # the reference comes from MAX31855 probes whose offsets were never measured
    label_gap_s: float = 2.0  # labels are not interpolated across a longer gap between temperatures
    departure_s: float | None = None  # time of the departure from nucleate boiling; None if it is not stored
    has_ae_input: bool = True  # False for a temperature log alone, whose `acquisition` is a placeholder
    model: str | None = None  # checksum of the model that made the stored predictions
    notes: dict[str, Any] = {}  # how the run was made: import options, a simulation's seed, counters
    software: str = __version__


class TemperatureRow(NamedTuple):
    """One row of the temperatures table."""

    time_s: float
    celsius: Sequence[float]  # one for each of `temperature_columns`, before calibration offsets; NaN is unknown
    reference_w_cm2: float  # NaN is unknown
    wall_c: float
    frames: bytes | None = None  # the MAX31855 frames as read, four bytes a probe
