"""Merge series that have different time axes into one, by streaming interpolation."""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge.signal.interpolation import interpolate_series
from host.readers.dates import compute_seconds_between
from host.readers.series import Rows, Series, estimate_step_s
from host.readers.units import is_flux, is_temperature, may_be_temperature

logger = logging.getLogger(__name__)

MAX_GAP_STEPS = 2.5  # one missed row is interpolated across


class _Member(NamedTuple):
    """A series, with its timing on the axis of the merged series."""

    series: Series
    offset_s: float
    first_s: float
    step_s: float

    def iter_blocks(self, warn: bool = False) -> Iterator[Rows]:
        """Yield the rows that have a time, up to any restart of the clock."""
        latest_s = -math.inf
        for time_s, values in self.series.iter_blocks():
            has_time = ~np.isnan(time_s)
            time_s, values = time_s[has_time] + self.offset_s, values[has_time]
            row_count = int(np.append(np.diff(time_s, prepend=latest_s) < 0, True).argmax())
            if row_count:
                latest_s = time_s[row_count - 1]
                yield Rows(time_s[:row_count], values[:row_count])
            if row_count < time_s.size:
                if warn:
                    logger.info(f"{self.series.path.name}: time goes back at {latest_s:g} s. Later rows are skipped.")
                return


class _Interpolator:
    """Interpolates a member at increasing times, and holds only the rows that those need."""

    def __init__(self, member: _Member) -> None:
        self._blocks, self._max_gap_s = member.iter_blocks(warn=True), MAX_GAP_STEPS * member.step_s
        self._table = np.empty((0, 1 + len(member.series.columns)))

    def interpolate(self, time_s: NDArray[np.float64]) -> NDArray[np.float64]:
        while not (len(self._table) and self._table[-1, 0] >= time_s[-1]) and (rows := next(self._blocks, None)):
            first_index = max(int(self._table[:, 0].searchsorted(time_s[0])) - 1, 0)
            self._table = np.vstack([self._table[first_index:], np.column_stack(rows)])
        row_s, *columns = self._table.T
        # A row's own values stay valid beside a gap.
        indices = row_s.searchsorted(time_s - 1e-9).clip(max=row_s.size - 1)
        interpolated = np.column_stack([interpolate_series(time_s, row_s, item, self._max_gap_s) for item in columns])
        return np.where(np.abs(row_s[indices] - time_s)[:, None] <= 1e-9, self._table[indices, 1:], interpolated)


def merge_concurrent_series(series_list: Sequence[Series]) -> list[Series]:
    """Merge the thermal series of `series_list` that overlap in time. A series that repeats a name is another test."""
    if len(series_list) == 1:
        return list(series_list)
    groups: list[list[Series]] = []
    for series in series_list:
        group = next((group for group in groups if _can_merge(group, series)), None)
        if group is None:
            groups.append(group := [])
        group.append(series)
    return [merge_series(group) for group in groups]


def merge_series(series_list: Sequence[Series], use_first_axis: bool = False) -> Series:
    """Return `series_list` as one series on the times of the fastest, extended to cover them all, or of the first."""
    if len(series_list) == 1:
        return series_list[0]
    members = [_build_member(series, series_list[0]) for series in series_list]
    return replace(
        series_list[0],
        columns=tuple(column for series in series_list for column in series.columns),
        iter_blocks=partial(_iter_merged_blocks, members, members[:1] if use_first_axis else members),
    )


def _build_member(series: Series, reference: Series) -> _Member:
    offset_s = compute_seconds_between(reference.start, series.start) if reference.start and series.start else 0.0
    first_s = next((rows.time_s[0] for rows in _Member(series, offset_s, 0, 0).iter_blocks()), math.nan)
    return _Member(series, offset_s, first_s, estimate_step_s(series))


def _can_merge(group: list[Series], series: Series) -> bool:
    pair = (group[0], series)
    names = {column.name for member in group for column in member.columns}
    is_same_table = group[0].group == series.group
    if (
        (not is_same_table and any(column.name in names for column in series.columns))
        or not ((group[0].start and series.start) or (is_same_table and group[0].start == series.start))
        or not all(any(may_be_temperature(column) or is_flux(column) for column in item.columns) for item in pair)
    ):
        return False
    earlier, later = sorted((_build_member(item, group[0]) for item in pair), key=lambda member: member.first_s)
    is_thermal = all(any(is_temperature(column) or is_flux(column) for column in item.columns) for item in pair)
    return (
        earlier.step_s > 0
        and later.step_s > 0
        and (is_thermal or math.isclose(earlier.step_s, later.step_s, rel_tol=0.01))
        and any(rows.time_s[-1] > later.first_s for rows in earlier.iter_blocks())
    )


def _iter_merged_blocks(members: list[_Member], axis_members: list[_Member]) -> Iterator[Rows]:
    interpolators = [_Interpolator(member) if member.step_s > 0 else None for member in members]
    for time_s in _iter_times(axis_members):
        columns = [
            interpolator.interpolate(time_s)
            if interpolator
            else np.full((time_s.size, len(member.series.columns)), np.nan)
            for member, interpolator in zip(members, interpolators, strict=True)
        ]
        yield Rows(time_s, np.hstack(columns))


def _iter_times(members: list[_Member]) -> Iterator[NDArray[np.float64]]:
    """Yield the times of the fastest of `members`, and those of the others before and after it."""
    fastest, *others = sorted(members, key=lambda member: (float(f"{member.step_s:.2g}"), member.first_s))
    earliest, margin_s = min(members, key=lambda member: member.first_s), fastest.step_s / 2
    latest_s = -math.inf
    for member, end_s in [(earliest, fastest.first_s - margin_s), *((item, math.inf) for item in (fastest, *others))]:
        start_s = -math.inf if member is fastest else latest_s + margin_s
        for rows in member.iter_blocks():
            if (time_s := rows.time_s[(rows.time_s > start_s) & (rows.time_s < end_s)]).size:
                latest_s = time_s[-1]
                yield time_s
            if rows.time_s[-1] >= end_s:
                break
