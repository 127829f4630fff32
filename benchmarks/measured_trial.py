"""One model's predictions for one test run of the `measured` benchmark, and their scores."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from host.evaluation.scores import Scores, compute_scores


@dataclass(frozen=True)
class Trial:
    """Each array has one element per test hit. Fluxes are in W/cm², and NaN where there is no value."""

    training_number: int
    test_number: int
    time_s: NDArray[np.float64]
    reference: NDArray[np.float64]
    predicted: NDArray[np.float64]
    low: NDArray[np.float64]
    high: NDArray[np.float64]
    is_ok: NDArray[np.bool_]

    @property
    def direction(self) -> str:
        return f"{self.training_number} to {self.test_number}"

    @property
    def has_value(self) -> NDArray[np.bool_]:
        return np.isfinite(self.predicted)

    def substitute_baseline(self, predicted: NDArray[np.float64]) -> Self:
        """Return a trial of a baseline with no interval or state, restricted to the hits that this trial scores."""
        no_interval = np.full_like(predicted, np.nan)
        predicted = np.where(self.has_value, predicted, np.nan)
        return replace(self, predicted=predicted, low=no_interval, high=no_interval, is_ok=np.zeros_like(self.is_ok))

    def compute_scores(self) -> Scores:
        """Score every hit that has a value, whatever its state."""
        return compute_scores(self.predicted[self.has_value], self.reference[self.has_value])

    def compute_shares(self) -> dict[str, float]:
        """Return fractions of hits, keyed by description. A fraction of no hits is NaN."""
        is_covered = (self.low <= self.reference) & (self.reference <= self.high)
        selections = {
            "hits with a value": self.has_value,
            "hits that are ok": self.is_ok,
            "values whose 90 % interval contains the true flux": is_covered[self.has_value],
            "ok values with the true flux above the interval": (self.reference > self.high)[self.is_ok],
        }
        return {name: float(flags.mean()) if flags.size else math.nan for name, flags in selections.items()}
