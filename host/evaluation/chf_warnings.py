"""Scores and describes the warnings that `chf_risk` gives."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from edge.model.manifest import ChfWarningScore
from edge.status import CHF_RISK_THRESHOLD

MAX_LEAD_S = 60.0  # an earlier warning is false; the measured precursor lasts 25 to 45 s
STATUS_TEXTS = {
    "validated": "chf_risk is validated on left-out runs.",
    "unvalidated": "chf_risk is unvalidated: that needs a CHF in at least 2 training runs.",
    "no_skill": "The model has no chf_risk, because it showed no skill on left-out runs.",
}


def score_chf_warnings(
    name: str, time_s: NDArray[np.floating], risks: NDArray[np.floating], departure_s: float | None
) -> ChfWarningScore:
    """Return the score of the run `name`, whose hits at `time_s` have `risks`. `departure_s` is None without a CHF."""
    leads_s = (np.inf if departure_s is None else departure_s) - time_s[risks >= CHF_RISK_THRESHOLD]
    correct_leads_s = leads_s[(leads_s > 0) & (leads_s <= MAX_LEAD_S)]
    return ChfWarningScore(
        name=name,
        departure_s=departure_s,
        lead_s=float(correct_leads_s.max()) if correct_leads_s.size else None,
        false_warning=bool((leads_s > MAX_LEAD_S).any()),
    )


def describe_chf_warnings(scores: Sequence[ChfWarningScore]) -> list[str]:
    """Return a line for each of `scores` that has a CHF, and one that counts the false warnings."""
    lines = [
        f"chf_risk in {score.name}: "
        + ("no warning" if score.lead_s is None else f"a warning {score.lead_s:.1f} s")
        + f" before the departure at {score.departure_s:.1f} s."
        for score in scores
        if score.departure_s is not None
    ]
    if scores:
        names = [score.name for score in scores if score.false_warning]
        lines.append(
            f"chf_risk gave a false warning in {len(names)} of {len(scores)} run{'s' * (len(scores) > 1)}"
            + (f": {', '.join(names)}." if names else ".")
        )
    return lines
