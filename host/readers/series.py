"""The types that readers of logs and continuous signals return."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge.errors import UserError


class Column(NamedTuple):
    """A column's name and unit."""

    name: str
    unit: str = ""  # as written in the file


class Rows(NamedTuple):
    """A block of consecutive rows."""

    time_s: NDArray[np.float64]  # from the series' start
    values: NDArray[np.float64]  # one column for each of the series'; NaN is unknown


@dataclass(frozen=True)
class Series:
    """The columns of a file that share a time axis."""

    path: Path
    columns: tuple[Column, ...]
    start: datetime | None
    iter_blocks: Callable[[], Iterator[Rows]]  # streams the file
    unit_line: str = ""  # a header line that states units for all columns
    group: str = ""  # the sheet or channel group within the file


def estimate_step_s(series: Series) -> float:
    """Return the mean time step of the first rows, since each printed time is rounded. NaN if there is none."""
    times: list[NDArray[np.float64]] = [np.empty(0)]
    for rows in series.iter_blocks():
        times.append(rows.time_s)
        if sum(map(len, times)) > 20_000:
            break
    steps = np.diff(np.concatenate(times))
    if not np.any(steps > 0):
        return math.nan
    return float(steps[(steps >= 0) & (steps <= 2.5 * np.median(steps[steps > 0]))].mean())


def find_column(column_name: str, names: Sequence[str], path: Path) -> int:
    """Return the index of `column_name` in `names`: exact, or else ignoring case, punctuation and a unit."""

    def normalise_name(name: str) -> str:
        return re.sub(r"[\W_]", "", name.lower())

    for transform in (str, normalise_name, lambda name: normalise_name(re.sub(r"[(\[].*", "", name))):
        matches = [index for index, name in enumerate(names) if transform(name) == transform(column_name)]
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise UserError(f'{path} has several columns that could be "{column_name}". Give them different names.')
    raise UserError(f'{path} has no column "{column_name}" of the required quantity. Use one of: {", ".join(names)}.')
