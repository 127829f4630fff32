"""Estimate the offset between a log's clock and the AE clock from the signals, with a confidence set.

At every shift of the log, each AE feature is regressed on a piecewise-linear function of the flux. Its shape is not
assumed, so a steady or steadily rising load fits at many shifts, and the confidence set shows that.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge.signal.interpolation import interpolate_series
from host.labelling.activity import Activity, Floats

MAX_AE_BINS = 3000  # bins are 1 s wide unless a limit is exceeded
MAX_LOG_BINS = 30_000
MIN_BINS = 16
MAX_LEADING_SILENCE_S = 120.0  # a later first hit may mean that acquisition was started late
MIN_RELATIVE_FLUX_RANGE = 0.15
MIN_FLUX_RANGE_W_CM2 = 3.0
# Few knots tell distant shifts apart. Many follow a sharp onset of boiling, which few would fit best at a wrong shift.
COARSE_KNOTS, FINE_KNOTS = 7, 28
MODEL_ERROR = 0.01  # the minimum residual variance, as a fraction of a feature's variance
MAX_CHI_SQUARED = 16.0
MIN_EXPLAINED_CHI_SQUARED = 40.0
MAX_MISFIT_RATIO = 0.12  # above it, the flux does not determine the features, and MAX_CHI_SQUARED is scaled up
MIN_GAIN_RATIO, MIN_GAIN_RATIO_AT_ZERO = 0.75, 0.6  # of the best shift's log-likelihood ratio
MAX_RELATIVE_UNCERTAINTY = 0.1  # of the shared duration
HYSTERESIS = 0.05  # of the flux range: the same AE can occur at fluxes that differ by this much
# The seconds by which a correctly clocked log can seem ahead: AEWin's start has whole seconds, and the thermocouples
# lag the surface, by about 3 s in the measured runs.
MIN_TOLERATED_S, MAX_TOLERATED_S = -3.0, 5.0
THERMAL_LAG_S = 3.0


class OffsetEstimate(NamedTuple):
    """The seconds by which the log's times must be reduced to match the AE record."""

    offset_s: float
    uncertainty_s: float  # the half-width that holds the confidence set, with the systematic error
    is_unique: bool  # the confidence set is narrow, so the load shows the offset
    excludes_zero: bool  # no tolerated offset is in the confidence set


class _Features(NamedTuple):
    values: Floats  # one row for each feature, one column for each bin
    weights: Floats  # for each bin
    rises_with_flux: bool = False


class _Fit(NamedTuple):
    """The regression at each shift: residual sums of squares with one row for each feature."""

    residual: Floats
    total: Floats  # about the mean
    bin_counts: Floats
    is_plausible: NDArray[np.bool_]  # False where a feature that rises with the flux would fall with it


class _Comparison(NamedTuple):
    """Each shift against the best one, on the bins that have a flux at both."""

    chi_squared: Floats  # the excess over the best shift
    shared_fraction: Floats  # of the best shift's bins
    explained_chi_squared: float  # by the best shift
    misfit_ratio: float  # at the best shift: the RMS of the slow residuals, relative to that of the signal


def get_first_time_s(hit_s: Floats) -> float:
    """Return the time from which the absence of hits is taken as silence."""
    return float(min(hit_s[0], 0.0) if hit_s[0] < MAX_LEADING_SILENCE_S else hit_s[0])


def estimate_offset(activity: Activity, log_s: Floats, flux_w_cm2: Floats, gap_s: float) -> OffsetEstimate | None:
    """Return the offset of the log (`log_s`, `flux_w_cm2`), or None if the AE features do not follow its flux.

    Rows over `gap_s` apart are not interpolated.
    """
    first_s = get_first_time_s(activity.hit_s)
    duration_s = activity.hit_s[-1] - first_s
    bin_s = max(1.0, duration_s / MAX_AE_BINS, (log_s[-1] - log_s[0]) / MAX_LOG_BINS)
    bin_count = int(duration_s / bin_s)
    first_bin, flux = _bin_flux((log_s - first_s) / bin_s, flux_w_cm2, gap_s / bin_s)
    known_flux = flux[~np.isnan(flux)]
    if min(bin_count, known_flux.size) < MIN_BINS:
        return None
    flux_range = np.ptp(known_flux)
    groups = _bin_features(activity, first_s, bin_s, bin_count)
    if not groups or flux_range < max(MIN_FLUX_RANGE_W_CM2, MIN_RELATIVE_FLUX_RANGE * np.abs(known_flux).max()):
        return None

    coarse_basis, fine_basis = (_build_basis(flux, knot_count) for knot_count in (COARSE_KNOTS, FINE_KNOTS))
    shifts_s = (first_bin + np.arange(1 - bin_count, flux.size)) * bin_s
    gain = np.sum([_compute_gain(_fit_shifts(group, coarse_basis)) for group in groups], axis=0)
    best_index = int(np.argmax(gain))
    coarse, shared_fraction, explained, misfit_ratio = _compare_shifts(groups, coarse_basis, best_index)
    if explained < MIN_EXPLAINED_CHI_SQUARED:
        return None
    fine = _compare_shifts(groups, fine_basis, best_index).chi_squared

    shared_flux = _take_window(flux[None], best_index, bin_count, np.nan)[0]
    hysteresis_s = bin_s * _compute_hysteresis_bins(shared_flux, max(HYSTERESIS, misfit_ratio))
    systematic_s = float(np.hypot(THERMAL_LAG_S, hysteresis_s))
    is_near_zero = (np.abs(shifts_s) <= max(hysteresis_s, bin_s)) | (
        (shifts_s >= MIN_TOLERATED_S) & (shifts_s <= MAX_TOLERATED_S)
    )

    max_chi_squared = MAX_CHI_SQUARED * max(1.0, misfit_ratio / MAX_MISFIT_RATIO) ** 2
    is_compatible = (coarse < max_chi_squared) & (shared_fraction >= 0.5)
    is_compatible |= (fine < max_chi_squared) & (shared_fraction >= 0.8)
    # Away from the best shift's own interval, a shift can fit merely by leaving most of the signal without a flux.
    interval_numbers = np.cumsum(~is_compatible)
    min_gain = gain[best_index] * np.where(is_near_zero, MIN_GAIN_RATIO_AT_ZERO, MIN_GAIN_RATIO)
    is_compatible &= (interval_numbers == interval_numbers[best_index]) | (gain >= min_gain)

    spread_s = np.abs(shifts_s[is_compatible] - shifts_s[best_index]).max(initial=0) + bin_s / 2
    uncertainty_s = float(np.hypot(spread_s, systematic_s))
    is_unique = bool(uncertainty_s < MAX_RELATIVE_UNCERTAINTY * bin_s * np.count_nonzero(~np.isnan(shared_flux)))
    # Where the records share too little at zero shift to compare the fits, only a unique estimate excludes it.
    is_zero_worse = bool(is_near_zero.any() and (np.minimum(coarse, fine)[is_near_zero] >= max_chi_squared).all())
    offset_s = float(shifts_s[best_index] + bin_s * _interpolate_minimum(coarse, best_index))
    is_distinct = not MIN_TOLERATED_S <= offset_s <= MAX_TOLERATED_S and abs(offset_s) > systematic_s
    excludes_zero = is_distinct and not is_compatible[is_near_zero].any() and (is_unique or is_zero_worse)
    return OffsetEstimate(offset_s, uncertainty_s, is_unique, excludes_zero)


def _bin_flux(positions: Floats, flux: Floats, max_gap: float) -> tuple[int, Floats]:
    """Return the first bin's index, and the flux in unit bins of `positions`: NaN where it is unknown."""
    first_bin = int(np.floor(positions[0]))
    quarters = first_bin + (np.arange(4 * (int(np.floor(positions[-1])) - first_bin + 1)) + 0.5) / 4
    return first_bin, interpolate_series(quarters, positions, flux, max_gap).reshape(-1, 4).mean(axis=1)


def _bin_features(activity: Activity, first_s: float, bin_s: float, bin_count: int) -> list[_Features]:
    """Return the hit rate, the level and the spectrum's two principal components, leaving out constant ones."""

    def average(time_s: Floats, rows: Floats) -> _Features:
        indices = ((time_s - first_s) / bin_s).astype(int).clip(0, bin_count)
        counts, *sums = (np.bincount(indices, row, bin_count + 1)[:-1] for row in (np.ones(time_s.size), *rows))
        # Drift does not average out, so the weight saturates.
        return _Features(np.reshape(sums, (-1, bin_count)) / counts.clip(1), counts / (counts + 8))

    counts = np.histogram(activity.hit_s, first_s + bin_s * np.arange(bin_count + 1))[0]
    groups = [_Features(np.sqrt(counts + 0.375)[None], np.ones(bin_count), rises_with_flux=True)]
    has_level = activity.rms_v > 0
    level = average(activity.hit_s[has_level], np.log(activity.rms_v[has_level])[None])
    groups.append(level._replace(rises_with_flux=True))
    if activity.band_db.shape[1] > 2:
        bands = average(activity.spectrum_s, activity.band_db.T)
        # Scaling by the hit-to-hit noise keeps the narrow, noisy bands from dominating.
        noise_db = np.diff(activity.band_db, axis=0, prepend=activity.band_db[-1:]).std(axis=0) + 0.1
        scaled = _centre_features(_Features(bands.values / noise_db[:, None], bands.weights)).values
        components = np.linalg.eigh((scaled * bands.weights) @ scaled.T).eigenvectors[:, -2:]
        groups.append(_Features(components.T @ scaled, bands.weights))
    groups = [_centre_features(group) for group in groups if np.count_nonzero(group.weights) >= MIN_BINS]
    return [group for group in groups if (group.values**2 @ group.weights > 1e-9).all()]


def _centre_features(group: _Features) -> _Features:
    means = group.values @ group.weights / max(group.weights.sum(), 1e-9)
    return group._replace(values=group.values - means[:, None])


def _build_basis(flux: Floats, knot_count: int) -> Floats:
    """Return hat functions of `flux`, one row for each knot, which are zero where it is NaN.

    The knots are spaced half by value and half by rank, so that they cover both plateaus and fast transitions.
    """
    is_known = ~np.isnan(flux)
    levels = np.linspace(np.nanmin(flux), np.nanmax(flux), 100)
    ranks = np.sort(flux[is_known]).searchsorted(levels, "right") / is_known.sum()
    scores = ranks - ranks[0] + np.linspace(0, 1, levels.size)
    positions = np.interp(flux, levels, scores / scores[-1] * (knot_count - 1))
    return np.asarray(np.where(is_known, (1 - np.abs(positions - np.arange(knot_count)[:, None])).clip(0), 0))


def _correlate(log_rows: Floats, ae_row: Floats) -> Floats:
    """Return the full cross-correlation of each of `log_rows` with `ae_row`."""
    length = log_rows.shape[-1] + ae_row.size - 1
    fft_length = 1 << (length - 1).bit_length()
    return np.fft.irfft(np.fft.rfft(log_rows, fft_length) * np.fft.rfft(ae_row[::-1], fft_length))[..., :length]


def _take_window(log_rows: Floats, shift_index: int, bin_count: int, fill: float = 0.0) -> Floats:
    """Return the columns of `log_rows` that coincide with the AE bins at `shift_index` of a full correlation."""
    padded = np.pad(log_rows, ((0, 0), (bin_count - 1, bin_count - 1)), constant_values=fill)
    return padded[:, shift_index : shift_index + bin_count]


def _fit_shifts(group: _Features, basis: Floats) -> _Fit:
    """Return the weighted least-squares fit of `group` to `basis` at every shift."""
    values, weights, rises_with_flux = group
    mask = basis.sum(axis=0)
    diagonal, off_diagonal = _correlate(basis**2, weights) + 1e-6, _correlate(basis[1:] * basis[:-1], weights)
    projections = np.stack([_correlate(basis, row * weights) for row in values], axis=1)
    squares = np.array([_correlate(mask, row**2 * weights) for row in values])
    means = projections.sum(axis=0) / _correlate(mask, weights).clip(1e-6)
    total = squares - means * projections.sum(axis=0)
    knots = np.arange(len(basis))
    is_rising = knots @ projections[:, 0] > means[0] * _correlate(knots @ basis, weights)
    # The normal equations are tridiagonal, and forward elimination alone gives the explained sum of squares.
    for knot in range(1, len(basis)):
        factor = off_diagonal[knot - 1] / diagonal[knot - 1]
        diagonal[knot] -= factor * off_diagonal[knot - 1]
        projections[knot] -= factor * projections[knot - 1]
    residual = squares - (projections**2 / diagonal[:, None]).sum(axis=0)
    bin_counts = _correlate(mask, (weights > 0).astype(float)).round()
    return _Fit(residual.clip(0), total.clip(0), bin_counts, is_rising | (not rises_with_flux))


def _compute_gain(fit: _Fit) -> Floats:
    """Return twice the log-likelihood ratio of `fit` to a constant, at each shift."""
    ratios = (fit.total + 1e-6) / (fit.residual + MODEL_ERROR * fit.total + 1e-6)
    return np.asarray((fit.bin_counts - COARSE_KNOTS).clip(0) * np.log(ratios).sum(axis=0) * fit.is_plausible)


def _compare_shifts(groups: list[_Features], basis: Floats, best_index: int) -> _Comparison:
    """Compare the fit of `groups` to `basis` at each shift with the fit at `best_index`."""
    mask, design = basis.sum(axis=0), _take_window(basis, best_index, groups[0].weights.size)
    is_shared = design.sum(axis=0) > 0
    shared_fraction = _correlate(mask, is_shared.astype(float)) / max(int(is_shared.sum()), 1)
    chi_squared, explained, misfit, signal = np.zeros(shared_fraction.size), 0.0, 0.0, 1e-9
    for values, all_weights, rises_with_flux in groups:
        weights = all_weights * is_shared
        if (bin_count := np.count_nonzero(weights)) < max(MIN_BINS, 1.5 * len(basis)):
            continue
        fit = _fit_shifts(_Features(values, weights, rises_with_flux), basis)
        if fit.is_plausible[best_index]:
            fit = fit._replace(residual=np.where(fit.is_plausible, fit.residual, np.maximum(fit.total, fit.residual)))
        weighted_design, weighted_values = (design * np.sqrt(weights)).T, (values * np.sqrt(weights)).T
        residuals = weighted_values - weighted_design @ np.linalg.lstsq(weighted_design, weighted_values)[0]
        for row, shifted, totals in zip(residuals.T, fit.residual, fit.total, strict=True):
            total, best = totals[best_index], row @ row
            variance = (best + MODEL_ERROR * total + 1e-9) / (bin_count - len(basis))
            scale = variance * _estimate_correlation_bins(row[weights > 0])
            chi_squared += (shifted - _correlate(mask, row**2)) / scale
            explained += (total - best) / scale - len(basis)
            white = np.sum(np.diff(row[weights > 0]) ** 2) / 2
            misfit += (best - white - 2 * white / np.sqrt(bin_count)) / variance  # less two standard errors
            signal += (total - white) / variance
    return _Comparison(chi_squared, shared_fraction, explained, float(np.sqrt(max(misfit / signal, 0))))


def _estimate_correlation_bins(residuals: Floats) -> float:
    """Return the integrated autocorrelation time of `residuals`: the number of bins to one independent value."""
    covariances = _correlate(residuals, residuals)[residuals.size - 1 :]
    positive_count = int(np.argmax(np.append(covariances, 0) <= 0))
    return float(1 + 2 * covariances[1:positive_count].sum() / max(covariances[0], 1e-12))


def _interpolate_minimum(values: Floats, index: int) -> float:
    """Return the vertex of the parabola through `values` around `index`, relative to `index`."""
    before, at, after = values[np.clip([index - 1, index, index + 1], 0, values.size - 1)]
    return float(np.clip((before - after) / max(2 * (before - 2 * at + after), 1e-9), -1, 1))


def _compute_hysteresis_bins(flux: Floats, fraction: float) -> float:
    """Return the shift at which the largest change of `flux` first reaches `fraction` of its range."""
    threshold = fraction * (np.nanmax(flux) - np.nanmin(flux))
    for shift in np.unique(np.geomspace(1, flux.size - 1, 30).astype(int)):
        if (change := np.nan_to_num(np.abs(flux[shift:] - flux[:-shift])).max()) > threshold:
            return float(shift * threshold / change)
    return float(flux.size)
