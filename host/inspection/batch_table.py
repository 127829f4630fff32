"""Format the results of a batch import."""

from collections import Counter
from collections.abc import Sequence

from host.importing.batch import ImportOutcome, ImportResult
from host.tables import format_table

_HEADER = ("test", "log", "hits", "labelled", "flux, W/cm²", "departure, s", "alignment", "outcome")


def format_results(results: Sequence[ImportResult]) -> str:
    """Return a table with one row for each of `results`, and the count of each outcome."""
    rows: list[Sequence[str]] = [_HEADER]
    for result in results:
        cells = (
            result.name,
            result.log_name,
            result.hit_count and f"{result.hit_count:,}",
            result.labelled_count and f"{result.labelled_count:,}",
            result.flux_range_w_cm2 and "{:z.1f} to {:z.1f}".format(*result.flux_range_w_cm2),
            None if result.departure_s is None else f"{result.departure_s:.1f}",
            result.alignment,
            f"{result.outcome}: {result.message}" if result.outcome is ImportOutcome.SKIPPED else result.outcome,
        )
        rows.append([str(cell or "-") for cell in cells])
    counts = Counter(result.outcome for result in results)
    totals = ", ".join(f"{counts[outcome]:,} {outcome}" for outcome in ImportOutcome if counts[outcome])
    return f"{format_table(rows)}\n\n{totals}"


def format_failures(results: Sequence[ImportResult]) -> str:
    """Return the error message of each failed test among `results`, or an empty string if none failed."""
    failures = [result for result in results if result.outcome is ImportOutcome.FAILED]
    if not failures:
        return ""
    return "\n\n".join(
        [
            f"{len(failures):,} of {len(results):,} tests failed. Repeat the command when they are corrected, "
            "or add --test NAME to give one test its own options.",
            *(f"{result.name}: {result.message}" for result in failures),
        ]
    )
