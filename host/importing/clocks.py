"""The clock step of an import: check or estimate the offset, report it, and store the result."""

import logging
from datetime import datetime, timedelta

import numpy as np

from edge.errors import UserError
from edge.runs import RunInfo, RunWriter
from edge.signal.interpolation import interpolate_series
from host.importing.options import ImportOptions
from host.labelling.activity import Activity
from host.labelling.alignment import ClockCheck, check_clocks
from host.labelling.reference import Labels
from host.readers.dates import convert_to_local_time

logger = logging.getLogger(__name__)


def align_log(
    writer: RunWriter, activity: Activity, labels: Labels, header_start_s: float, options: ImportOptions
) -> float:
    """Return the log's start on the run's time axis, and store its alignment in the run's notes.

    `header_start_s` is that start with no clock offset. Raise UserError if the log cannot label the hits.
    """
    info, log, is_auto = writer.info, labels.log, options.clock_offset == "auto"
    offset_s = 0.0 if options.clock_offset is None or options.clock_offset == "auto" else options.clock_offset
    is_given = options.clock_offset is not None and not is_auto
    check = (
        check_clocks(activity, labels, header_start_s - offset_s, is_given) if activity.hit_s.size else ClockCheck(None)
    )
    estimate = check.estimate
    formatted_estimate = f"{offset_s + estimate.offset_s:.1f} ± {estimate.uncertainty_s:.1f} s" if estimate else ""
    has_starts = bool(info.start and log.start)
    if is_auto and not estimate and not has_starts:
        check = check._replace(mismatch="A start time is missing, and AE activity cannot show the clock offset")

    if is_auto and estimate and (check.mismatch or not has_starts or check.is_precise):
        status, offset_s = "estimated", round(estimate.offset_s, 2)
        logger.info(f"Clock offset estimated from the AE signal and applied: {formatted_estimate}.")
    elif check.mismatch and options.trust_clocks:
        status = "trusted"
        suffix = f" The AE signal gives an offset of {formatted_estimate}." if estimate else ""
        logger.info(f"{check.mismatch}, but --trust-clocks is given.{suffix}")
    elif check.mismatch:
        raise UserError(_format_mismatch(check, info, activity, labels, header_start_s - offset_s, offset_s))
    elif check.is_precise:
        status = "verified"
        logger.info(f"Clock alignment verified: the AE signal gives an offset of {formatted_estimate}.")
    else:
        status = "unverified"
        evidence = f"gives the offset only as {formatted_estimate}" if estimate else "cannot show an offset"
        logger.info(
            f"Clock alignment unverified: under this load the AE signal {evidence}, "
            f"so the labels rely on {'--clock-offset' if is_given else 'the start times'}."
        )

    start_s, end_s = header_start_s - offset_s, activity.hit_s + info.acquisition.label_delay_s
    hit_labels = interpolate_series(end_s, log.time_s + start_s, labels.flux_w_cm2, labels.gap_s)
    if hit_labels.size and np.isnan(hit_labels).all() and not options.trust_clocks:
        raise UserError(
            f"{log.path} labels none of the hits: each falls on a thermocouple fault or in a gap "
            f"of over {labels.gap_s:g} s. Use another log, or import without --temperatures."
        )
    notes = {key: value for key, value in info.notes.items() if key != "alignment_uncertainty_s"}
    notes |= {"alignment": status, "clock_offset_s": offset_s}
    if estimate and status != "trusted":
        notes["alignment_uncertainty_s"] = round(estimate.uncertainty_s, 1)
    writer.update_info(notes=notes)
    return start_s


def _format_mismatch(
    check: ClockCheck, info: RunInfo, activity: Activity, labels: Labels, start_s: float, offset_s: float
) -> str:
    """Return the error for `check`, made with the log at `start_s` after a clock offset of `offset_s`."""
    log, estimate = labels.log, check.estimate
    if estimate:
        hint = (
            f"The AE signal fits best near {offset_s + estimate.offset_s:.1f} ± {estimate.uncertainty_s:.1f} s, "
            "which --clock-offset auto applies."
        )
    elif check.min_offset_s is not None:
        hint = f"It is about {offset_s + check.min_offset_s:.0f} s or more; this load cannot show it exactly."
    else:
        hint = f"It is 0 if they agree, and near {log.time_s[0] + start_s + offset_s:.0f} if both began together."
    if any(start and start.utcoffset() == timedelta(0) for start in (log.start, info.start)):
        hint += " A start that was recorded in UTC is shown in this computer's time zone."
    hits = (
        f"has hits from {activity.hit_s[0]:.0f} to {activity.hit_s[-1]:.0f} s" if activity.hit_s.size else "has no hits"
    )
    return (
        f"{check.mismatch}. The AE record starts at {_format_start_time(info.start)} and {hits}; "
        f"{log.path.name} starts at {_format_start_time(log.start)} and covers "
        f"{log.time_s[0] + start_s:.0f} to {log.time_s[-1] + start_s:.0f} s on that axis.\n"
        f"Give --clock-offset S, the seconds by which the log's clock is ahead of the AE clock. {hint}\n"
        "`hit2flux inspect` with the same options and --plot draws both. If they are right, add --trust-clocks."
    )


def _format_start_time(start: datetime | None) -> str:
    return f"{convert_to_local_time(start):%F %T}" if start else "an unknown time"
