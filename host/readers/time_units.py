"""The name, unit and epoch of a column of numeric times."""

import re
import unicodedata
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from edge.errors import UserError
from host.readers.series import Column

DAY_S = 86_400
TIME_NAME = re.compile(
    r"(?<![a-z])(time|date|elapsed|seconds|zeit|datum)|^t(\W+|_)([mnuµμ]?s|sec|min|h|hr|days?)\W*$|^(?-i:t)$",
    re.IGNORECASE,
)

_SECONDS_PER_UNIT = {
    r"ps|picos\w*": 1e-12,
    r"ns|nsecs?|nanos\w*": 1e-9,
    r"[uμ]s|[uμ]secs?|mi[ck]ros\w*": 1e-6,
    r"ms|msecs?|millis\w*": 1e-3,
    r"s|se[ck]s?|seconds?|sekunden?": 1.0,
    r"mins?|minut\w*": 60.0,
    r"h|hrs?|hours?|std|stunden?": 3600.0,
    r"d|days?|tage?": float(DAY_S),
}
# Words that can stand where a unit does, without being one.
_QUALIFIER = re.compile(r"utc|gmt|local|rel(ative)?|abs(olute)?|elapsed|unix|epoch|posix|excel|serial|labview|time|\d+")
_UNSUPPORTED_UNIT = re.compile(r"ticks?|weeks?|months?|years?|samples|frames|cycles|counts|steps")
_UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LABVIEW_EPOCH = datetime(1904, 1, 1, tzinfo=UTC)
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)
_EPOCH_UNITS_S = (1.0, 1e-3, 1e-6, 1e-9)
_MIN_EPOCH_S, _MAX_EPOCH_S = 1e9, 5e9  # from 2001 in Unix time to 2062 in LabVIEW time
_MIN_LABVIEW_S = 3e9  # 1999 from LabVIEW's epoch, and 2065 from Unix's


class TimeScale(NamedTuple):
    """How a column's numbers map to times."""

    unit_s: float
    epoch: datetime | None = None  # None for elapsed time

    def get_timestamp(self, value: float) -> datetime | None:
        """Return the date and time of `value`, or None for elapsed time."""
        return self.epoch + timedelta(seconds=value * self.unit_s) if self.epoch else None


def parse_time_unit(token: str) -> float | None:
    """Return the seconds in the unit `token`, or None if it is not a unit of time."""
    token = unicodedata.normalize("NFKC", token).lower()  # the micro sign becomes a Greek mu
    return next((unit_s for unit, unit_s in _SECONDS_PER_UNIT.items() if re.fullmatch(unit, token)), None)


def get_seconds_per_unit(column: Column, path: Path) -> float:
    """Return the seconds in the unit of the time `column`, or 1 if it states none. An unknown unit is a UserError."""
    name = re.sub(r"(?i)of[\W_]*day", "", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", column.name))
    stated_units = [column.unit, *re.findall(r"[(\[{<](.*?)[)\]}>]", name), *re.findall(r"\bin (\w+)$", name)]
    unit_text = next((text for text in stated_units if not all(map(_QUALIFIER.fullmatch, _split_tokens(text)))), "")
    # In a name, a single letter is a unit only at the end.
    tokens = _split_tokens(unit_text or re.sub(r"(?i)(?<![^\W_])[dh](?=[\W_]+\w)", "", name))
    units_s = {unit_s for token in tokens if (unit_s := parse_time_unit(token))}
    has_factor = any(parse_time_unit(token) for token in re.findall(r"\d[\W_]*([^\W\d_]+)", unit_text))
    if len(units_s) == 1 and not has_factor:
        return units_s.pop()
    if unit_text or units_s or any(map(_UNSUPPORTED_UNIT.fullmatch, tokens)):
        raise UserError(
            f'{path}: the time unit of "{" ".join(column).strip()}" is not one of ns, µs, ms, s, min, h or days. '
            "Convert the times to one of those, and name it, as in Time (s)."
        )
    return 1.0


def infer_time_scale(column: Column, first_values: ArrayLike, path: Path) -> TimeScale:
    """Return the scale of `column`: Unix, LabVIEW or spreadsheet time if `first_values` are dates, else elapsed."""
    values, unit_s = np.asarray(first_values, np.float64), get_seconds_per_unit(column, path)
    for candidate_s in _EPOCH_UNITS_S if unit_s == 1 else (unit_s,):
        if _MIN_EPOCH_S < (first_s := values[0] * candidate_s) < _MAX_EPOCH_S and candidate_s <= 1:
            return TimeScale(candidate_s, _LABVIEW_EPOCH if first_s > _MIN_LABVIEW_S else _UNIX_EPOCH)
    if 36_526 < values[0] < 73_050 and unit_s in (1, DAY_S):  # the years 2000 to 2099
        # As seconds, steps under 0.8 ms would be an implausible rate for a log that starts ten hours late.
        max_step = 0.1 if unit_s == DAY_S or re.search(r"(?i)date|datum", column.name) else 8e-4
        if 0 < abs(values[np.isfinite(values)][-1] - values[0]) < max_step * (len(values) - 1):
            return TimeScale(DAY_S, _SPREADSHEET_EPOCH)
    return TimeScale(unit_s)


def is_epoch_time(value: float) -> bool:
    """Return whether `value` could be a recent Unix or LabVIEW time, in s, ms, µs or ns."""
    return any(_MIN_EPOCH_S < value * unit_s < _MAX_EPOCH_S for unit_s in _EPOCH_UNITS_S)


def normalise_axis_name(name: str, channel_name: str = "") -> str:
    """Return the time column `name` without its unit, number or `channel_name`, to compare it with another's."""
    name = name.lower().replace(re.sub(r"\s*[(\[].*", "", channel_name.lower()), "")
    return " ".join(token for token in re.findall(r"[^\W\d_]+", name) if not parse_time_unit(token))


def _split_tokens(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", text.lower())
