"""Formats an evaluation summary for the terminal and the HTML report."""

from typing import Any

import msgspec

from edge.model.manifest import ChfWarningScore
from edge.system.text import escape_control_characters
from host.evaluation.chf_warnings import STATUS_TEXTS, describe_chf_warnings
from host.tables import format_table

COLUMNS = ("hits", "scored", "R²", "MSE", "RMSE", "bias", "coverage", "flagged", "coupling")
SIMULATED_WARNING = "These scores are from simulated data, not from real boiling."
UNITS_NOTE = "RMSE and bias are in W/cm², MSE in (W/cm²)², and the median coupling in dB."


def format_optional(value: float | None, spec: str) -> str:
    """Return `value` in the format `spec`, or a dash if it is None."""
    return "-" if value is None else format(value, spec)


def format_metrics(metrics: dict[str, Any]) -> list[str]:
    """Return one formatted value for each of `COLUMNS`, from the `metrics` of a run, a band or all runs."""
    flagged_fraction = sum(metrics["states"].get(state, 0) for state in ("unfamiliar", "beyond_range")) / max(
        metrics["hits"], 1
    )
    values = (
        *map(metrics.get, ("hits", "scored", "r2", "mse", "rmse_w_cm2", "bias_w_cm2", "coverage")),
        flagged_fraction,
        metrics["median_coupling_db"],
    )
    formats = (",", ",", ".3f", ".1f", ".1f", "+z.1f", ".0%", ".0%", "+z.1f")
    return [format_optional(value, spec) for value, spec in zip(values, formats, strict=True)]


def get_warnings(summary: dict[str, Any]) -> list[str]:
    """Return warnings about the validity of the scores in `summary`."""
    warnings = []
    if training_names := [run["name"] for run in summary["runs"] if run["used_in_training"]]:
        warnings.append(f"Used in training, so the scores are optimistic: {', '.join(training_names)}.")
    if summary["simulated"]:
        warnings.append(SIMULATED_WARNING)
    if uncalibrated_names := [run["name"] for run in summary["runs"] if run["uncalibrated"]]:
        warnings.append(
            f"Labelled by uncalibrated thermocouples, with an error of up to 25 W/cm²: {', '.join(uncalibrated_names)}."
        )
    if (outlier_fraction := summary["states"].get("unfamiliar", 0) / summary["hits"]) > 0.05:
        warnings.append(
            f"{outlier_fraction:.0%} of the hits are out of distribution. Check the sensor, its coupling and the gain."
        )
    return warnings


def describe_runs(summary: dict[str, Any]) -> list[str]:
    """Return the predictions for each unlabelled run in `summary`, and the warnings that `chf_risk` gave."""
    lines = [
        f"{run['name']} has no labels to score against. Its predicted flux has a median of "
        f"{run['median_flux_w_cm2']:.0f} and a maximum of {run['max_flux_w_cm2']:.0f} W/cm²"
        + ("." if run["max_chf_risk"] is None else f"; its chf_risk reaches {run['max_chf_risk']:.2f}.")
        for run in summary["runs"]
        if not run["scored"] and run["max_flux_w_cm2"] is not None
    ]
    if summary["chf_risk_status"]:
        lines.append(STATUS_TEXTS[summary["chf_risk_status"]])
    return lines + describe_chf_warnings(msgspec.convert(summary["chf_warnings"], list[ChfWarningScore]))


def describe_top_band(summary: dict[str, Any]) -> str:
    """Return a sentence that gives the bias in the highest heat flux band of `summary`."""
    band = summary["bands"][-1]
    direction = "under" if band["bias_w_cm2"] < 0 else "over"
    return (
        f"From {band['from_w_cm2']:.0f} to {band['to_w_cm2']:.0f} W/cm², the top band, "
        f"the model {direction}-reads by {abs(band['bias_w_cm2']):.1f} W/cm² on average."
    )


def format_evaluation(summary: dict[str, Any]) -> str:
    """Return `summary` as a table with one row per run, followed by its notes and warnings."""
    rows = [
        ("run", *COLUMNS),
        *((run["name"], *format_metrics(run)) for run in summary["runs"]),
        ("all", *format_metrics(summary)),
    ]
    table = format_table(rows, text_column_count=1)
    notes = [UNITS_NOTE, *([describe_top_band(summary)] if summary["bands"] else [])]
    return "\n".join(
        [table, "", *map(escape_control_characters, notes + describe_runs(summary) + get_warnings(summary))]
    )
