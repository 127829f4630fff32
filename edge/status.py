"""Predictions, statuses, health faults and events: the types that every layer shares."""

import math
from enum import StrEnum
from typing import NamedTuple, Self

import msgspec

CHF_RISK_THRESHOLD = 0.5  # a `chf_risk` of at least this is a warning
CHF_WARNING_KIND = "chf_risk"  # of the event at which that warning starts


class State(StrEnum):
    """The validity of a prediction."""

    OK = "ok"
    # Flagged: the flux has a value, which must never be displayed as valid.
    UNFAMILIAR = "unfamiliar"  # the input is out of distribution or clipped, or the coupling has changed
    BEYOND_RANGE = "beyond_range"  # near the largest training label, above which the network's output saturates
    # Unknown: the flux is NaN.
    WARMING_UP = "warming_up"
    NO_WAVEFORM = "no_waveform"  # the hit has no waveform, or its samples, scale or time are not finite
    NO_HITS = "no_hits"  # live only: no hit has been detected yet, or the last value has expired
    NO_MODEL = "no_model"  # live only
    SENSOR_FAULT = "sensor_fault"  # the AE input has no signal or an incorrect sample rate


class _PredictionFields(NamedTuple):
    flux_w_cm2: float
    low_w_cm2: float
    high_w_cm2: float
    state: State


class Prediction(_PredictionFields):
    """One hit's heat flux and 90 % interval. NaN is unknown; an uncalibrated model has no interval.

    It unpacks to four values. The others are attributes only, which `==` and `_replace` ignore.
    """

    chf_risk: float = math.nan  # from 0 to 1; a warning at `CHF_RISK_THRESHOLD`
    coupling_db: float = math.nan  # the signal level relative to the training runs' at this flux; negative is weaker
    warm_up_high_w_cm2: float = math.nan  # an uncalibrated upper bound while warming up: for limits, never displayed

    def __new__(
        cls,
        flux_w_cm2: float,
        low_w_cm2: float,
        high_w_cm2: float,
        state: State,
        chf_risk: float = math.nan,
        coupling_db: float = math.nan,
    ) -> Self:
        prediction = tuple.__new__(cls, (flux_w_cm2, low_w_cm2, high_w_cm2, state))
        prediction.chf_risk, prediction.coupling_db = chf_risk, coupling_db
        return prediction


def make_nan_prediction(state: State) -> Prediction:
    """Return a prediction with `state` whose flux and interval are NaN."""
    return Prediction(math.nan, math.nan, math.nan, state)


class AlarmType(StrEnum):
    """The alarms, by the names used in rig files and on the console."""

    RUNAWAY = "runaway"
    WALL_LIMIT = "wall_limit"
    FLUX_LIMIT = "flux_limit"
    FLUX_NEAR = "flux_near"
    CHF_RISK_LIMIT = "chf_risk_limit"
    DISAGREEMENT = "disagreement"
    AE_LOST = "ae_lost"
    PROBES_LOST = "probes_lost"


class HealthFault(NamedTuple):
    """An active failure of a sensor, the disk or the console."""

    name: str  # as listed in `Status.faults`
    text: str  # the cause and its remedy


class Event(NamedTuple):
    """A row of a run's events table."""

    time_s: float
    kind: str  # "mark" for a user's text
    text: str


class AlarmEvent(NamedTuple):
    """The first occurrence of an alarm. It has the attributes of an `Event` too."""

    time_s: float
    alarm: AlarmType
    cause: str

    @property
    def kind(self) -> str:
        return "alarm"

    @property
    def text(self) -> str:
        return f"{self.alarm}: {self.cause}"


RuntimeEvent = Event | AlarmEvent


class Status(msgspec.Struct, frozen=True, kw_only=True):
    """A snapshot of the runtime. None is unknown."""

    time_s: float  # since the runtime started, on the monotonic clock
    simulated: bool  # the chips are emulated
    state: State
    flux_w_cm2: float | None = None
    low_w_cm2: float | None = None
    high_w_cm2: float | None = None
    coupling_db: float | None = None
    chf_risk: float | None = None
    chf_warning: bool = False  # from a `chf_risk` of `CHF_RISK_THRESHOLD`, with hysteresis
    chf_risk_unvalidated: bool = False  # the model's `chf_risk` was never tested on a left-out crisis
    reference_w_cm2: float | None = None
    uncalibrated: bool = False  # the reference comes from thermocouples whose offsets were never measured
    limit_w_cm2: float | None = None
    trip_w_cm2: float | None = None  # the lowest flux that trips the interlock
    wall_c: float | None = None
    probes_c: tuple[float | None, ...] = ()
    hit_rate_hz: float = 0.0
    interlock: str = "off"  # off (not configured), open, armed or tripped
    alarms: tuple[str, ...] = ()  # latched alarms by name, the first cause first
    faults: tuple[str, ...] = ()  # active health faults by name
    dropped: dict[str, int] = {}  # drop counts by queue or cause; zero counts are omitted
    recording: str | None = None  # the file name of the run being recorded
    model: str | None = None  # the model's checksum
