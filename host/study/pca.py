"""The first principal component of a sensor's spectra, against flux."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.decomposition import PCA

from host.study.dataset import TrainTestSplit
from host.study.windows import subsample_segments

MAX_HITS = 20_000  # the maximum number of hits that the PCA is fitted to


class Component(NamedTuple):
    """The projection of the test hits on the first principal component."""

    flux_w_cm2: NDArray[np.float64]  # of each labelled test hit
    value: NDArray[np.float64]  # in standard deviations of the training hits
    explained_variance_ratio: float
    correlation: float | None  # with flux, on the test hits; None when either is constant

    def __str__(self) -> str:
        correlation = "unknown" if self.correlation is None else f"{self.correlation:.2f}"
        return f"{self.explained_variance_ratio:.0%} of the variance, correlation with flux {correlation}"


def compute_first_component(spectra: TrainTestSplit) -> Component:
    """Fit a PCA to `spectra.training`, and return the projection of `spectra.test`.

    The sign is chosen so that the component increases with heat flux on the training runs.
    """
    training = subsample_segments(spectra.training.run_segments, MAX_HITS, 1)
    inputs = np.concatenate([segment.inputs for segment in training])
    scale = inputs.std() or 1.0  # whitening has a floor, which spectra in volts would fall under
    pca = PCA(1, whiten=True, svd_solver="randomized", random_state=0)
    training_projection = pca.fit_transform(inputs / scale)[:, 0]
    labels = np.concatenate([segment.labels for segment in training])
    sign = -1.0 if np.nansum(training_projection * (labels - np.nanmean(labels))) < 0 else 1.0

    flux = np.concatenate([run.labels for run in spectra.test.run_segments])
    value = sign * np.concatenate(
        [pca.transform(run.inputs / scale)[:, 0] for run in spectra.test.run_segments if len(run)]
    )
    flux, value = flux[np.isfinite(flux)], value[np.isfinite(flux)].astype(np.float64)
    correlation = float(np.corrcoef(flux, value)[0, 1]) if np.ptp(flux) and np.ptp(value) else None
    return Component(flux, value, float(pca.explained_variance_ratio_[0]), correlation)
