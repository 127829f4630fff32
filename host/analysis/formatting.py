"""Formats analyses as tables of text, for the terminal and the report."""

from collections.abc import Sequence

from edge.system.text import escape_control_characters
from host.analysis.curve import COOLING, HEATING, POST_CHF
from host.analysis.results import Record, RunAnalysis
from host.analysis.uncertainty import COVERAGE_FACTOR
from host.tables import format_table

UNKNOWN = "–"
BRANCH_LABELS = {HEATING: "heating", COOLING: "cooling", POST_CHF: "after CHF"}
LEGEND = (
    f"± is the expanded uncertainty (k = {COVERAGE_FACTOR}). h is the heat transfer coefficient. "
    f"* marks a transient. {UNKNOWN} is unknown."
)
_QUANTITY_HEADERS = ("flux, W/cm²", "wall, °C", "superheat, K", "h, kW/(m² K)")
_QUANTITY_KEYS = (("flux", "w_cm2"), ("wall", "c"), ("superheat", "c"), ("htc", "kw_m2_k"))


def format_value(value: float | None, uncertainty: float | None = None, decimals: int = 1) -> str:
    """Return `value` with its `uncertainty`, if that is known."""
    if value is None:
        return UNKNOWN
    if uncertainty is None:
        return f"{value:z.{decimals}f}"
    decimals += uncertainty < 0.95
    return f"{value:z.{decimals}f} ± {uncertainty:.{decimals}f}"


def _format_quantities(record: Record, prefix: str = "") -> list[str]:
    stems = [
        (f"{prefix}_" if name == "flux" else f"{prefix}_{name}_", unit) if prefix else (f"{name}_", unit)
        for name, unit in _QUANTITY_KEYS
    ]
    return [format_value(record[stem + unit], record[f"{stem}uncertainty_{unit}"]) for stem, unit in stems]


def build_summary_rows(analyses: Sequence[RunAnalysis]) -> list[list[str]]:
    """Return a header, and a row for the onset and for the CHF of each of `analyses`."""
    rows = [["run", "point", "time, s", *_QUANTITY_HEADERS]]
    for analysis in analyses:
        summary = analysis.summary
        for prefix, name, label in (("onset", "onset", analysis.label), ("chf", "CHF", "")):
            if summary[f"{prefix}_time_s"] is None:
                status = "not found" if prefix == "onset" else summary["chf_status"].replace("_", " ")
                rows.append([label, f"{name} {status}", *[""] * (1 + len(_QUANTITY_HEADERS))])
            else:
                point = name + ("*" if summary[f"{prefix}_transient"] else "")
                rows.append(
                    [label, point, format_value(summary[f"{prefix}_time_s"]), *_format_quantities(summary, prefix)]
                )
    return rows


def build_plateau_rows(analysis: RunAnalysis) -> list[list[str]]:
    """Return a header, and a row for each plateau of `analysis`."""
    return [["branch", "time, s", *_QUANTITY_HEADERS, "flux SD", "wall SD"]] + [
        [
            BRANCH_LABELS[plateau["branch"]],
            f"{plateau['start_s']:z.0f} to {plateau['end_s']:z.0f}",
            *_format_quantities(plateau),
            *(format_value(plateau[key], decimals=2) for key in ("flux_sd_w_cm2", "wall_sd_c")),
        ]
        for plateau in analysis.summary["plateaus"]
    ]


def group_notes(analyses: Sequence[RunAnalysis]) -> list[str]:
    """Return each note once, preceded by the names of its runs unless it applies to all of `analyses`."""
    names_by_note: dict[str, list[str]] = {}
    for analysis in analyses:
        for note in analysis.summary["notes"]:
            names_by_note.setdefault(note, []).append(analysis.name)
    return [
        escape_control_characters(note if len(names) == len(analyses) else f"{', '.join(names)}: {note}")
        for note, names in sorted(names_by_note.items(), key=lambda item: -len(item[1]))
    ]


def format_analyses(analyses: Sequence[RunAnalysis]) -> str:
    """Return the summary table, the plateaus and the notes of `analyses`."""
    lines = [format_table(build_summary_rows(analyses), text_column_count=2)]
    for analysis in analyses:
        if analysis.summary["plateaus"]:
            title = escape_control_characters(f"Plateaus of {analysis.label}")
            lines += ["", title, format_table(build_plateau_rows(analysis), text_column_count=1)]
    return "\n".join([*lines, "", LEGEND, *group_notes(analyses)])
