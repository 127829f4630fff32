"""Computes the boiling curve: each reading's superheat, heat transfer coefficient, branch and transient flag."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge.rig import Rig
from host.analysis.filters import Floats, compute_running_mean, estimate_noise, get_step_s, split_rows
from host.analysis.measurements import Measurements
from host.analysis.uncertainty import Uncertainties, propagate_uncertainties

Table = dict[str, NDArray[Any]]

HEATING, COOLING, POST_CHF = BRANCHES = ("heating", "cooling", "post_chf")
MIN_SUPERHEAT_C = 1.0  # the heat transfer coefficient diverges at zero superheat
MIN_REVERSAL_FRACTION = 0.05  # of the flux range: a smaller reversal does not start a branch
RATE_WINDOW_S = 2.0
MAX_HEAT_CAPACITY_J_CM3_K = 4.0  # nickel's and steel's; copper has 3.45 and aluminium 2.4
MAX_STORAGE_FRACTION = 0.05
MIN_STORAGE_W_CM2 = 1.0


def compute_quantities(flux_w_cm2: Floats, wall_c: Floats, celsius: Floats, rig: Rig) -> Table:
    """Return the flux, wall temperature, superheat and coefficient of each row, with their uncertainties."""
    saturation_c = rig.analysis.saturation_temperature_c
    superheat_c = wall_c - (np.nan if saturation_c is None else saturation_c)
    divisor_c = np.where((superheat_c >= MIN_SUPERHEAT_C) & (flux_w_cm2 > 0), superheat_c, np.nan)
    chunks = (propagate_uncertainties(celsius[rows], divisor_c[rows], rig) for rows in split_rows(len(celsius)))
    uncertainties = Uncertainties(*map(np.concatenate, zip(*chunks, strict=True)))
    divisor_c[uncertainties.superheat_c >= divisor_c] = np.nan
    return {
        "flux_w_cm2": flux_w_cm2,
        "flux_uncertainty_w_cm2": uncertainties.flux_w_cm2,
        "wall_c": wall_c,
        "wall_uncertainty_c": uncertainties.wall_c,
        "superheat_c": superheat_c,
        "superheat_uncertainty_c": uncertainties.superheat_c,
        "htc_kw_m2_k": 10 * flux_w_cm2 / divisor_c,
        "htc_uncertainty_kw_m2_k": np.where(np.isnan(divisor_c), np.nan, uncertainties.htc_kw_m2_k),
        "residual_c": uncertainties.residual_c,
    }


def compute_curve(measurements: Measurements, chf_rows: slice | None) -> Table:
    """Return a row for each of `measurements`. `chf_rows` are those that give the CHF, if it was reached."""
    storage_w_cm2, is_transient = _estimate_storage(measurements)
    return {
        "time_s": measurements.time_s,
        **compute_quantities(measurements.flux_w_cm2, measurements.wall_c, measurements.celsius, measurements.rig),
        "storage_w_cm2": storage_w_cm2,
        "transient": is_transient,
        "branch": np.array(BRANCHES)[_classify_branches(measurements, chf_rows)],
    }


def _estimate_storage(measurements: Measurements) -> tuple[Floats, Floats]:
    """Return the heat flux that the block stores above its thermocouples' centre, and 1 where that is significant.

    The fitted slope gives the flux at that centre, so the surface flux is lower by this amount. NaN is unknown.
    """
    time_s, rig = measurements.time_s, measurements.rig
    if not rig.block or time_s.size < 2:
        return np.full(time_s.size, np.nan), np.full(time_s.size, np.nan)
    depth_mm = rig.compute_depths_mm().mean()
    capacity_j_cm2_k = (rig.analysis.heat_capacity_j_cm3_k or MAX_HEAT_CAPACITY_J_CM3_K) * depth_mm / 10
    layer_c = (measurements.celsius.mean(axis=1) + measurements.top_c) / 2
    step_s = get_step_s(time_s)
    mean_s, mean_c = (compute_running_mean(time_s, values, RATE_WINDOW_S) for values in (time_s, layer_c))
    span_s = max(RATE_WINDOW_S, 2 * step_s)
    before_s, after_s = ((time_s + sign * span_s / 2).clip(mean_s[0], mean_s[-1]) for sign in (-1, 1))
    rise_c = np.interp(after_s, mean_s, mean_c) - np.interp(before_s, mean_s, mean_c)
    storage_w_cm2 = capacity_j_cm2_k * rise_c / np.maximum(after_s - before_s, step_s)
    noise_w_cm2 = capacity_j_cm2_k * estimate_noise(layer_c) * np.sqrt(2 / max(1, RATE_WINDOW_S / step_s)) / span_s
    limit_w_cm2 = np.maximum(
        MAX_STORAGE_FRACTION * np.abs(measurements.flux_w_cm2), max(MIN_STORAGE_W_CM2, 5 * noise_w_cm2)
    )
    return storage_w_cm2, (np.abs(storage_w_cm2) > limit_w_cm2).astype(np.float64)


def _classify_branches(measurements: Measurements, chf_rows: slice | None) -> NDArray[np.intp]:
    """Return each row's index in `BRANCHES`."""
    time_s = measurements.time_s
    branches = np.zeros(time_s.size, np.intp)
    if not time_s.size:
        return branches
    flux = compute_running_mean(time_s, measurements.flux_w_cm2, RATE_WINDOW_S)
    min_reversal = max(MIN_REVERSAL_FRACTION * np.ptp(flux), 8 * estimate_noise(measurements.flux_w_cm2))
    departure = time_s.size if measurements.departure_s is None else int(time_s.searchsorted(measurements.departure_s))
    branches[:departure] = _detect_cooling(flux[:departure], min_reversal)
    branches[departure:] = BRANCHES.index(POST_CHF)
    if chf_rows:
        # Nucleate boiling has returned once both the wall temperature and the flux are below those at the CHF.
        is_rewetted = (measurements.top_c < measurements.top_c[chf_rows].mean()) & (flux < 0.9 * flux[chf_rows].mean())
        for start in departure + np.flatnonzero(is_rewetted[departure:])[:1]:
            branches[start:] = _detect_cooling(flux[start:], min_reversal, is_cooling=True)
    return branches


def _detect_cooling(flux: Floats, min_reversal: float, is_cooling: bool = False) -> NDArray[np.bool_]:
    """Return which rows lie between a maximum of `flux` and the next minimum. Each reverses by `min_reversal`.

    A plateau belongs to the branch that led to it, so a branch starts at the last row near the extreme.
    """
    cooling_mask = np.full(flux.size, is_cooling)
    sign, extreme, extreme_index = -1 if is_cooling else 1, -np.inf, 0
    for index, value in enumerate(flux.tolist()):
        extreme = max(extreme, sign * value)
        if sign * value >= extreme - min_reversal / 5:
            extreme_index = index
        elif sign * value < extreme - min_reversal:
            sign = -sign
            cooling_mask[extreme_index + 1 :] = sign < 0
            extreme, extreme_index = sign * value, index
    return cooling_mask
