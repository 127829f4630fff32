"""Identify the probe columns of a log, and detect thermocouple faults."""

import math
import re
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from edge.errors import UserError
from edge.rig import Rig
from host.labelling.misfit import find_misfit, format_misfit_error
from host.readers.series import find_column

# Loggers show an open thermocouple as the end of its range or beyond: -270, 1372, 2300.78.
VALID_RANGE_C = (-260.0, 1190.0)
STUCK_S = 2.0
STUCK_CHANGES = 5  # of the other probes; fewer could be due to a multiplexer's scan order
FREEZE_CHANGES = 10  # consecutive changes that show the readings were live before a final constant segment
FREEZE_INTERVALS = 8  # the minimum length of that segment, in the longest interval between those changes
MIN_SETTLING_STEPS = 5  # of the resolution, over the first half of those changes; noise could cause fewer
MAX_SETTLING_RATE_RATIO = 0.4  # the rate of change in the second half, relative to the first
MISFIT_TOLERANCE_RATIO = 4  # widens line_tolerance_c to find columns of which one is off the line
SAMPLE_ROWS = 400
MAX_COMBINATIONS = 40_000

_NON_PROBE_NAME = re.compile(
    r"liq|vapo|water|fluid|bath|pool|bulk|amb|room|sat|cjc|junction|set.?p|avg|average|mean", re.I
)
_COLUMN_HINT = 'Name each thermocouple\'s column in the rig file (column = "..." under [[probes]]).'

Table = NDArray[np.float64]  # degrees Celsius: one row for each time, one column for each probe


def mask_open_circuit(celsius: Table) -> Table:
    """Return `celsius` with NaN for readings outside VALID_RANGE_C, which indicate an open circuit."""
    return np.where((celsius > VALID_RANGE_C[0]) & (celsius < VALID_RANGE_C[1]), celsius, np.nan)


def detect_stuck_probes(time_s: NDArray[np.float64], celsius: Table) -> NDArray[np.bool_]:
    """Return a mask of the readings in `celsius` that are stuck.

    A probe is stuck if it holds one value while the others change by more than rounding, or if the logger freezes.
    """
    steps = np.abs(np.diff(celsius, axis=0, prepend=celsius[:1]))
    is_stuck = np.zeros(celsius.shape, bool)
    if not np.any(steps > 0):
        return is_stuck
    min_change_c = np.clip(8 * np.percentile(steps[steps > 0], 10), 0.3, 8)
    for probe_index in range(celsius.shape[1]):
        starts = np.flatnonzero(np.append(True, steps[1:, probe_index] != 0))
        segment_lengths = np.diff(starts, append=len(time_s))
        other_celsius = np.delete(celsius, probe_index, axis=1)
        spans = np.nan_to_num(np.fmax.reduceat(other_celsius, starts) - np.fmin.reduceat(other_celsius, starts))
        change_counts = np.add.reduceat((np.delete(steps, probe_index, axis=1) > 0).any(axis=1), starts, dtype=int)
        exceeds_duration = (time_s[starts + segment_lengths - 1] - time_s[starts] >= STUCK_S) & (
            change_counts >= STUCK_CHANGES
        )
        is_stuck[:, probe_index] = np.repeat(exceeds_duration & (spans.max(axis=1) > min_change_c), segment_lengths)
    is_frozen = _detect_logger_freeze(time_s, steps, min_change_c) | detect_final_freeze(time_s, celsius)
    return is_stuck | is_frozen[:, None]


def detect_final_freeze(time_s: NDArray[np.float64], values: Table) -> NDArray[np.bool_]:
    """Return a mask of the rows that repeat one row of `values` until the log ends, after continuous change.

    Coarse readings that settle are not a freeze: their changes become rare or small first.
    """
    is_frozen = np.zeros(len(time_s), bool)
    indices = np.flatnonzero(~np.isnan(values).all(axis=1))
    rows = np.nan_to_num(values[indices])
    change_indices = indices[1:][(rows[1:] != rows[:-1]).any(axis=1)][-FREEZE_CHANGES:]
    if change_indices.size == FREEZE_CHANGES:
        interval_s = np.diff(time_s[change_indices]).max()
        was_live = interval_s <= max(1.0, 3.5 * np.median(np.diff(time_s)))
        frozen_s = time_s[indices[-1]] - time_s[change_indices[-1]]
        if was_live and frozen_s >= max(STUCK_S, FREEZE_INTERVALS * interval_s):
            is_frozen[change_indices[-1] + 1 :] = not _is_settling(time_s, values, change_indices)
    return is_frozen


def _is_settling(time_s: NDArray[np.float64], values: Table, change_indices: NDArray[np.intp]) -> bool:
    """Return whether `values` decelerate over `change_indices`, and end with one step of their resolution."""
    steps = np.abs(np.diff(values, axis=0))
    resolution = steps[steps > 0].min(initial=np.inf)
    indices = change_indices[[0, change_indices.size // 2, -1]]
    changes = np.nan_to_num(np.abs(np.diff(values[indices], axis=0))).max(axis=1)
    first_s, second_s = np.diff(time_s[indices])
    return bool(
        changes[0] >= (MIN_SETTLING_STEPS - 0.5) * resolution
        and changes[1] * first_s <= MAX_SETTLING_RATE_RATIO * changes[0] * second_s
        and not (steps[indices[-1] - 1] > 1.5 * resolution).any()
    )


def _detect_logger_freeze(time_s: NDArray[np.float64], steps: Table, min_change_c: float) -> NDArray[np.bool_]:
    """Return a mask of rows where changing readings repeat for STUCK_S or more, and then change in one step."""
    starts = np.flatnonzero(np.append(True, steps[1:].any(axis=1)))
    segment_lengths = np.diff(starts, append=len(time_s))
    constant_duration_s = time_s[starts + segment_lengths - 1] - time_s[starts]
    was_changing = np.append(False, constant_duration_s[:-1] < STUCK_S / 4) & (np.arange(len(starts)) >= STUCK_CHANGES)
    ends_with_step = np.append((steps[starts[1:]] > min_change_c).any(axis=1), False)
    return np.repeat((constant_duration_s >= STUCK_S) & was_changing & ends_with_step, segment_lengths)


def detect_dropouts(celsius: Table) -> NDArray[np.bool_]:
    """Return a mask of rows where all probes have the same zero or negative fill value, which resembles no flux."""
    return (np.ptp(celsius, axis=1) == 0) & (celsius[:, 0] <= 0)


def choose_probes(
    celsius: Table,
    names: Sequence[str],
    rig: Rig,
    path: Path,
    stored_columns: Sequence[str] = (),
    excluded: Sequence[int] = (),
) -> list[int]:
    """Return the index in `names` of each probe of `rig`.

    `stored_columns` are a run's recorded probe columns, used if `celsius` does not determine the order. The columns
    at the indices `excluded` are given a position, but need not fall on the line.
    """
    sample = celsius[np.unique(np.linspace(0, len(celsius) - 1, SAMPLE_ROWS).astype(int))]
    column_names = [probe.column for probe in rig.probes if probe.column]
    if column_names and len(column_names) < len(rig.probes):
        raise UserError("The rig file names the columns of only some thermocouples. Name them all, or none.")
    if column_names and not (
        stored_columns and set(column_names).isdisjoint(names) and all(probe.wiring for probe in rig.probes)
    ):
        selected_indices = [find_column(name, names, path) for name in column_names]
        if len(set(selected_indices)) < len(selected_indices):
            raise UserError("The rig file gives two thermocouples the same column. Give each its own.")
    elif len(stored_columns) == len(rig.probes):
        selected_indices = [names.index(name) for name in stored_columns]
        return (not excluded and _infer_probe_order(sample, selected_indices, rig)) or selected_indices
    else:
        return _find_collinear_columns(sample, names, rig, path, excluded)
    if set(excluded) & set(selected_indices):  # an excluded reading says nothing about the order
        return selected_indices
    if (inferred_indices := _infer_probe_order(sample, selected_indices, rig)) and inferred_indices != selected_indices:
        raise UserError(
            f"The thermocouple columns of {path} are not in the rig file's order. The temperatures fall on a line, "
            f"hottest deepest, as {describe_probes(inferred_indices, names, rig)}. "
            "Correct the rig file's columns, or leave them out."
        )
    return selected_indices


def describe_probes(selected_indices: Sequence[int], names: Sequence[str], rig: Rig) -> str:
    """Return "NAME at N mm" for each probe of `rig`, whose columns in `names` are `selected_indices`."""
    positions_and_columns = sorted(zip(rig.positions_mm, selected_indices, strict=True))
    return ", ".join(f"{names[column]} at {position:g} mm" for position, column in positions_and_columns)


def exclude_probes(rig: Rig, selected_indices: Sequence[int], excluded: Sequence[int]) -> tuple[Rig, list[int]]:
    """Return `rig` and its columns `selected_indices`, without the probes whose columns are in `excluded`."""
    retained = [
        (probe, index) for probe, index in zip(rig.probes, selected_indices, strict=True) if index not in excluded
    ]
    return replace(rig, probes=tuple(probe for probe, _ in retained)), [index for _, index in retained]


def _infer_probe_order(
    sample: Table, columns: Sequence[int], rig: Rig, excluded: Sequence[int] = (), tolerance_ratio: float = 1
) -> list[int] | None:
    """Return `columns` in the order of the rig's probes if they are collinear, hottest deepest; else None."""
    assert rig.block
    rows = sample[:, columns]
    rows = rows[~np.isnan(rows).any(axis=1)]
    # Swapped neighbours are detectable only if they differ by more than the tolerance.
    has_gradient = (np.diff(np.sort(rows), axis=1) > rig.block.line_tolerance_c).all(axis=1)
    if not has_gradient.any():
        return None
    hottest_first = np.argsort(np.median(np.argsort(np.argsort(-rows[has_gradient])), axis=0))
    order = hottest_first[np.argsort(np.argsort(rig.positions_mm))]
    retained_rig, retained_order = exclude_probes(rig, order.tolist(), [columns.index(index) for index in excluded])
    max_residual_c = retained_rig.compute_reference(rows[:, retained_order]).max_residual_c
    is_collinear = max_residual_c <= tolerance_ratio * rig.block.line_tolerance_c
    is_ordered = has_gradient & (np.diff(rows[:, hottest_first], axis=1) < 0).all(axis=1)
    supporting_row_count = np.count_nonzero(is_collinear & is_ordered)
    return (
        [columns[index] for index in order]
        if supporting_row_count > max(int(np.sum(~is_collinear)), 0.01 * len(rows), 1)
        else None
    )


def _find_collinear_columns(
    sample: Table, names: Sequence[str], rig: Rig, path: Path, excluded: Sequence[int]
) -> list[int]:
    """Return the only combination of columns that is collinear at the rig's positions, or raise UserError."""
    probe_count = len(rig.probes)
    empty_indices = [index for index in range(len(names)) if np.isnan(sample[:, index]).all()]
    candidate_indices = [
        index for index, name in enumerate(names) if index not in empty_indices and not _NON_PROBE_NAME.search(name)
    ]
    if probe_count - len(excluded) < 3:
        raise UserError(
            f"Any two columns of {path} fall on a line, so no thermocouple can be identified. {_COLUMN_HINT}"
        )
    if math.comb(len(candidate_indices), probe_count) > MAX_COMBINATIONS:
        raise UserError(
            f"{path} has too many columns ({len(candidate_indices)}) to search for the thermocouples. {_COLUMN_HINT}"
        )

    def find_orders(tolerance_ratio: float) -> list[list[int]]:
        return [
            order
            for columns in combinations(candidate_indices, probe_count)
            if set(excluded) <= set(columns)
            and (order := _infer_probe_order(sample, columns, rig, excluded, tolerance_ratio))
        ]

    if len(orders := find_orders(1)) == 1:
        return orders[0]
    if orders:
        alternatives = " or as ".join(describe_probes(order, names, rig) for order in orders[:2])
        raise UserError(
            f"The thermocouples of {path} are ambiguous: they fall on a line as {alternatives}. {_COLUMN_HINT}"
        )
    faults = [f"{names[index]} is open or empty" for index in empty_indices]
    faults += [
        f"{names[index]} stays constant"
        for index in candidate_indices
        if np.nanmin(sample[:, index]) == np.nanmax(sample[:, index])
    ]
    if not (excluded or faults) and len(orders := find_orders(MISFIT_TOLERANCE_RATIO)) == 1:
        misfit = find_misfit(sample[:, orders[0]], [names[index] for index in orders[0]], rig)
        if misfit and misfit.is_persistent:
            raise UserError(format_misfit_error(misfit, path))
    cause = "; ".join(faults[:6]) or "a thermocouple is faulty or off the line, or the load is too low to identify them"
    assert rig.block
    raise UserError(
        f"No {probe_count} columns of {path} clearly fall on a straight line, "
        f"within {rig.block.line_tolerance_c:g} °C, at "
        f"the rig's positions: {cause}. "
        f"Its columns are: {', '.join(names)}. Check the rig's positions and line_tolerance_c. {_COLUMN_HINT}"
    )
