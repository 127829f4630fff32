"""Convert a log's times to the AE clock, and decide whether the two clocks agree."""

from datetime import datetime
from typing import Literal, NamedTuple

import numpy as np

from edge.errors import UserError
from edge.signal.interpolation import interpolate_series
from host.labelling.activity import Activity, Floats
from host.labelling.log import Log
from host.labelling.offset import OffsetEstimate, estimate_offset, get_first_time_s
from host.labelling.reference import Labels
from host.readers.dates import compute_seconds_between

MAX_VERIFIED_UNCERTAINTY_S = 10.0
MIN_OVERLAP = 0.25  # of the shorter record
MAX_START_SKEW_S = 120.0  # two programs started manually start and end within this time of each other
AMBIGUOUS_OFFSET_S = 360.0  # starts further apart than this may be the same instant on two different clocks

# On a heat-up from no flux. Fractions are of the run's peak flux, or of its AE activity under load.
HEATER_ON_FRACTION = 0.02
BOILING_FRACTION, BOILING_W_CM2 = 0.12, 20.0  # AE activity is not dense below the lesser of these
DENSE_FRACTION = 0.2
MAX_ONSET_LEAD_S = 4.0
MIN_HEAT_UP_S = 10.0  # dense activity later than this after the heater starts may be an early onset of boiling
MAX_ZERO_ERROR_W_CM2 = 5.0


class ClockCheck(NamedTuple):
    """The result of comparing a log's clock with the AE record. Offsets are relative to the tested alignment."""

    mismatch: str | None  # why the alignment is refused
    estimate: OffsetEstimate | None = None  # None unless the load shows the offset
    min_offset_s: float | None = None  # a lower bound, where there is no estimate

    @property
    def is_precise(self) -> bool:
        """Whether the estimate is precise enough to verify the start times, or to replace ones that it agrees with."""
        return self.estimate is not None and self.estimate.uncertainty_s <= MAX_VERIFIED_UNCERTAINTY_S


def compute_log_start_s(ae_start: datetime | None, log: Log, clock_offset: float | Literal["auto"] | None) -> float:
    """Return the log's start in seconds on the AE time axis. Its clock is ahead by `clock_offset`; "auto" is 0."""
    offset_s = 0.0 if clock_offset is None or clock_offset == "auto" else clock_offset
    if ae_start and log.start:
        return compute_seconds_between(ae_start, log.start) - offset_s
    if clock_offset is None:
        hint = "The AE record has no start time. Give --start with the date and time or a hit table, or give"
        raise UserError(
            f"{hint if log.start else f'{log.path} has no start date and time. Give'} --clock-offset S, "
            "the seconds into the log at which the AE record began (0 if they began together), or --clock-offset auto."
        )
    return -offset_s


def check_clocks(activity: Activity, labels: Labels, start_s: float, offset_given: bool = False) -> ClockCheck:
    """Compare `activity` with the log of `labels`, which starts at `start_s` on the AE time axis.

    With `offset_given`, the user has stated the clock offset, so a lack of evidence is not a mismatch.
    """
    log_s, flux = labels.log.time_s + start_s, labels.flux_w_cm2
    if (departure_s := labels.find_departure_s()) is not None:  # past it, the same AE means another flux
        flux = np.where(labels.log.time_s <= departure_s, flux, np.nan)
    estimate = estimate_offset(activity, log_s, flux, labels.gap_s)
    unique_estimate = estimate if estimate and estimate.is_unique else None

    first_s, last_s = get_first_time_s(activity.hit_s), activity.hit_s[-1]
    overlap_s = min(last_s, log_s[-1]) - max(first_s, log_s[0])
    is_precise = ClockCheck(None, unique_estimate).is_precise
    lead_s = None if is_precise else _measure_onset_lead_s(activity, log_s, flux, labels.gap_s)
    if unique_estimate and not unique_estimate.excludes_zero and not lead_s:
        return ClockCheck(None, unique_estimate)
    if overlap_s < MIN_OVERLAP * min(last_s - first_s, log_s[-1] - log_s[0]):
        cause = "The two records barely overlap" if overlap_s > 0 else "The two records do not overlap"
        return ClockCheck(cause, unique_estimate)
    if lead_s:
        return ClockCheck("Dense AE activity starts before the heat flux does", unique_estimate, lead_s)
    if estimate and estimate.excludes_zero:
        return ClockCheck("AE activity does not follow the heat flux at this alignment", unique_estimate)
    delays_s = np.array([log_s[0], log_s[-1] - last_s])
    if delays_s.min() > MAX_START_SKEW_S or delays_s.max() < -MAX_START_SKEW_S:
        return ClockCheck("One record starts and ends minutes before the other, and AE activity does not confirm that")
    if abs(log_s[0]) > AMBIGUOUS_OFFSET_S and not offset_given:
        return ClockCheck("The two records start minutes apart, and AE activity cannot show whether their clocks agree")
    return ClockCheck(None)


def _measure_onset_lead_s(activity: Activity, log_s: Floats, flux_w_cm2: Floats, gap_s: float) -> float | None:
    """Return the seconds by which dense AE activity precedes boiling flux on a heat-up, or None if that is plausible.

    A regression cannot show this, since a rising load fits as well with the onset of boiling at any flux.
    """
    edges_s = np.arange(get_first_time_s(activity.hit_s), min(activity.hit_s[-1], activity.hit_s[0] + 86_400))
    if edges_s.size < 20 or np.isnan(flux_w_cm2).all():
        return None
    amplitude = np.histogram(activity.hit_s, edges_s, weights=np.nan_to_num(activity.rms_v))[0]
    flux = interpolate_series(edges_s[1:] - 0.5, log_s, flux_w_cm2, gap_s)
    known_indices, peak_w_cm2 = np.flatnonzero(~np.isnan(flux)), float(np.nanmax(flux_w_cm2))
    if not known_indices.size or peak_w_cm2 < 4 * MAX_ZERO_ERROR_W_CM2:
        return None
    flux = flux - np.clip(np.median(flux[known_indices[:5]]), -MAX_ZERO_ERROR_W_CM2, MAX_ZERO_ERROR_W_CM2)
    boiling_indices = np.flatnonzero(flux > min(BOILING_W_CM2, BOILING_FRACTION * peak_w_cm2))
    boiling_index = int(boiling_indices[0] if boiling_indices.size else known_indices[-1])
    idle_indices = np.flatnonzero(flux[: boiling_index + 1] <= HEATER_ON_FRACTION * peak_w_cm2)
    dense_amplitude = DENSE_FRACTION * np.percentile(np.convolve(amplitude[boiling_index:], np.ones(5) / 5), 75)
    # The minimum of the cumulative excess is the change point, and one empty second does not move it.
    dense_index = int(np.argmin(np.cumsum(amplitude[: boiling_index + 5] - dense_amplitude))) + 1
    # Activity that is dense from the start may be noise or an auxiliary heater, so a sparse period must precede it.
    if not idle_indices.size or dense_index < 3:
        return None
    lead_s = boiling_index - dense_index
    return float(lead_s) if lead_s > MAX_ONSET_LEAD_S and dense_index < idle_indices[-1] + MIN_HEAT_UP_S else None
