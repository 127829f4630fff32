"""States what an analysis lacks, and where its results need caution."""

from typing import Any

import numpy as np

from edge.runs import RunInfo
from host.analysis.curve import MAX_STORAGE_FRACTION
from host.analysis.measurements import Measurements
from host.analysis.uncertainty import FIT_INPUTS

MAX_LINEAR_UNCERTAINTY_FRACTION = 0.2  # of the superheat: beyond it, first order understates the coefficient's


def collect_notes(info: RunInfo, measurements: Measurements, summary: dict[str, Any]) -> list[str]:
    """Return a sentence for each missing input and each caution in `summary`."""
    notes = []
    if summary["simulated"]:
        notes.append("Simulated data: these are not measurements.")
    if summary["model_simulated"]:
        notes.append("The predictions come from a model that was trained on simulated data.")
    if not measurements.time_s.size:
        return [*notes, "No reference heat flux, so only the AE signal is shown. Import with --temperatures and --rig."]
    notes += _describe_missing_temperatures(measurements, summary)
    if summary["chf_status"] == "unknown":
        notes.append(_describe_unknown_chf(measurements))
    if info.uncalibrated:
        notes.append("The thermocouples' offsets were never measured, which can shift the heat flux by many W/cm².")
    if summary["onset_method"] == "hit_rate":
        notes.append("The curve shows no knee, so the onset is where the hit rate rises. It depends on the threshold.")
    return notes + _describe_uncertainty(measurements, summary) + _describe_transients(summary)


def _describe_unknown_chf(measurements: Measurements) -> str:
    if measurements.departure_s is not None:
        return f"CHF is unknown: there is no heat flux just before the departure at {measurements.departure_s:.1f} s."
    if measurements.has_final_fault:
        return f"CHF is unknown: the log has no valid reading after {measurements.time_s[-1]:.1f} s, still under load."
    return (
        "CHF is unknown: finding the departure needs a wall temperature or thermocouples. "
        "If there was one, give its time with `hit2flux import --chf-time S`."
    )


def _describe_missing_temperatures(measurements: Measurements, summary: dict[str, Any]) -> list[str]:
    has_wall, has_block = np.isfinite(measurements.wall_c).any(), measurements.rig.block is not None
    if not has_wall:
        cause = "the rig has no surface_position_mm (give --rig FILE)" if has_block else "the run has only a heat flux"
        return [f"No wall temperature, boiling curve or heat transfer coefficient: {cause}."]
    notes = [] if has_block else ["The wall temperature is the log's column that is named as the wall or surface."]
    if summary["saturation_temperature_c"] is None:
        notes.append(
            "No superheat or heat transfer coefficient: give --saturation-temperature, "
            "or saturation_temperature_c in the rig file."
        )
    return notes


def _describe_uncertainty(measurements: Measurements, summary: dict[str, Any]) -> list[str]:
    if not measurements.rig.block:
        return ["No uncertainty or transient check: the heat flux was not fitted to thermocouples."]
    has_superheat = summary["saturation_temperature_c"] is not None and summary["max_wall_c"] is not None
    omitted_keys = [key for key in summary["uncertainty_omits"] if has_superheat or key in FIT_INPUTS]
    if set(FIT_INPUTS) <= set(omitted_keys):
        return [f"No uncertainty: the rig's [analysis] table leaves out {', '.join(omitted_keys)} (give --rig FILE)."]
    notes = [f"Left out of the uncertainty, since not given: {', '.join(omitted_keys)}."] if omitted_keys else []
    points = [
        (summary["chf_htc_kw_m2_k"], summary["chf_superheat_uncertainty_c"], summary["chf_superheat_c"]),
        *((row["htc_kw_m2_k"], row["superheat_uncertainty_c"], row["superheat_c"]) for row in summary["plateaus"]),
    ]
    if any(htc and error_c > MAX_LINEAR_UNCERTAINTY_FRACTION * superheat_c for htc, error_c, superheat_c in points):
        notes.append(
            f"Where the superheat is uncertain by over {100 * MAX_LINEAR_UNCERTAINTY_FRACTION:.0f} %, "
            "the coefficient can be higher than its stated uncertainty allows."
        )
    return notes


def _describe_transients(summary: dict[str, Any]) -> list[str]:
    if not summary["transient_fraction"]:
        return []
    points = " and ".join(name for name in ("onset", "CHF") if summary[f"{name.lower()}_transient"])
    return [
        f"Transient readings{f', including the {points}' if points else ''}: the block heats or "
        f"cools too fast for a straight-line fit to give the surface flux within {100 * MAX_STORAGE_FRACTION:.0f} %."
    ]
