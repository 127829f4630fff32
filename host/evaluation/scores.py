"""Regression metrics."""

import msgspec
import numpy as np
from numpy.typing import NDArray


class Scores(msgspec.Struct, frozen=True):
    """Regression metrics. The field names are keys in JSON output, CSV files and model manifests."""

    r2: float | None  # None when the labels do not vary
    mse: float  # (W/cm²)²
    rmse_w_cm2: float
    mae_w_cm2: float
    bias_w_cm2: float  # negative is under-reading


def compute_scores(predicted: NDArray[np.floating], labels: NDArray[np.floating]) -> Scores:
    """Return the metrics of `predicted` against `labels`, both in W/cm²."""
    error = predicted - labels
    mse = float(np.mean(error**2))
    r2 = 1 - mse / float(labels.var()) if np.ptp(labels) else None
    return Scores(r2, mse, mse**0.5, float(np.abs(error).mean()), float(error.mean()))
