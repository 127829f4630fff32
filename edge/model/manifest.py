"""A model file's metadata. docs/formats.md describes it for users."""

from typing import Annotated, Any, Literal

import msgspec

from edge import __version__
from edge.signal.acquisition import Acquisition
from edge.signal.spectrum import FeatureDefinition

FORMAT_VERSION = 2


class Interval(msgspec.Struct, frozen=True):
    """The 90 % interval's offsets from a few predicted fluxes: interpolated between them, constant outside."""

    flux_w_cm2: tuple[float, ...]
    below_w_cm2: tuple[float, ...]
    above_w_cm2: tuple[float, ...]


class MountingCheck(msgspec.Struct, frozen=True, kw_only=True):
    """The limits and interval terms for the network's `diagnostics` output."""

    max_distance: float  # squared Mahalanobis distance of the recent bands from those expected at the predicted flux
    max_coupling_change_db: float
    # Each unit of distance over `typical_distance` adds `variance_per_distance`, in (W/cm²)², to each squared offset.
    typical_distance: float
    variance_per_distance: float
    # Each second of mean gap between hits over `typical_gap_s` adds `lag_w_cm2_s` to each offset.
    typical_gap_s: float
    lag_w_cm2_s: float


class ChfWarningScore(msgspec.Struct, frozen=True, kw_only=True):
    """The first `chf_risk` warning of one run, compared with its departure from nucleate boiling."""

    name: str
    departure_s: float | None  # None: the run has no CHF
    lead_s: float | None  # from the first correct warning to the departure; None: no correct warning
    false_warning: bool


class ChfRiskValidation(msgspec.Struct, frozen=True, kw_only=True):
    """The evidence for a model's `chf_risk` output."""

    status: Literal["validated", "unvalidated", "no_skill"]  # with "no_skill", the network has no such output
    runs: tuple[ChfWarningScore, ...]  # each scored by a classifier that was not trained on it


class OutlierDetectorParameters(msgspec.Struct, frozen=True, kw_only=True):
    """The distribution of the training bands. Input is out of distribution if its moving average exceeds `limit`."""

    centre: tuple[float, ...]
    whitening: tuple[tuple[float, ...], ...]  # converts an offset from `centre` to standard deviations
    average_hits: float  # the time constant of the average
    limit: float  # of the squared distance


class TrainingRun(msgspec.Struct, frozen=True, kw_only=True):
    """The identity of a run that the model was trained on."""

    id: str
    name: str
    origin: str
    hits: int
    uncalibrated: bool
    test_id: str | None = None  # equal for a truncated recording and its full copy
    departure_s: float | None = None  # from nucleate boiling
    left_out_rmse_w_cm2: float | None = None  # None: the run was never in the validation data
    left_out_bias_w_cm2: float | None = None


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    """The contents of manifest.json."""

    format_version: int = FORMAT_VERSION
    preset: Literal["edge", "paper"]
    window: Annotated[int, msgspec.Meta(ge=1)]  # hits before the first prediction
    memory_hits: int  # the number of later predictions that a hit affects
    reset_gap_s: float  # a longer gap between hits resets the state
    features: FeatureDefinition
    acquisition: Acquisition  # of the training data
    flux_range_w_cm2: tuple[float, float]  # of the training labels
    weights: Literal["int8", "float32"]
    parameters: int
    interval: Interval | None  # None for imported weights with no labelled calibration run
    familiarity: OutlierDetectorParameters | None  # None with `mounting`, or with no calibration run
    mounting: MountingCheck | None = None  # only the `edge` preset, from format 2
    chf_risk: ChfRiskValidation | None = None  # None: no training run has a CHF
    band_importance: tuple[float, ...] = ()  # each band's share of the flux estimate
    scores: dict[str, float]  # on validation data
    runs: tuple[TrainingRun, ...]  # every training run, its parent's included
    settings: dict[str, Any]  # seed, sizes and library versions
    parent: str | None = None  # checksum of the model that this one was adapted from
    software: str = __version__

    @property
    def simulated(self) -> bool:
        return any(run.origin == "simulated" for run in self.runs)

    @property
    def checks_coupling(self) -> bool:
        """Whether predictions have a `coupling_db`, and are not `ok` when it is out of limits."""
        return self.mounting is not None

    @property
    def has_chf_risk(self) -> bool:
        return self.chf_risk is not None and self.chf_risk.status != "no_skill"

    @property
    def span_w_cm2(self) -> float:
        return self.flux_range_w_cm2[1] - self.flux_range_w_cm2[0]


def convert_manifest(fields: dict[str, Any]) -> Manifest:
    """Return the manifest for the decoded JSON `fields`, of any format up to `FORMAT_VERSION`."""
    if fields["format_version"] == 1 and (interval := fields["interval"]):
        interval["below_w_cm2"] = interval["above_w_cm2"] = interval["half_width_w_cm2"]
    return msgspec.convert(fields, Manifest)
