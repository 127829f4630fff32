"""Parse a table's times: timestamps, a date and a time of day, or elapsed time from a stated start."""

import logging
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from edge.errors import UserError
from host.readers.dates import DateHint, compute_seconds_between, convert_to_local_time, parse_date, parse_dates
from host.readers.delimited import Dialect, parse_float
from host.readers.series import Column
from host.readers.time_units import DAY_S, TIME_NAME, TimeScale, infer_time_scale, is_epoch_time, parse_time_unit

logger = logging.getLogger(__name__)

TIME_OF_DAY = re.compile(r"\d:\d\d")

_TIMESTAMP = (
    r"(?i)^\s*(?P<date>.*?)[ T_]*(?P<hours>\d{1,2}):(?P<minutes>\d\d)(?::(?P<seconds>\d\d(?:[.,:]\d+)?))?"
    r"\s*(?P<meridiem>[ap]\.?m\.?)?(?P<suffix>.*?)\s*$"
)
DATE = re.compile(r"\d+[-/.]\d+[-/.]\d+|[a-z]{3}.*\d{4}|\d+\W[a-z]{3,}\W\d+|^\d{8}$", re.IGNORECASE)
_DURATION = r"^\s*(?:(?P<hours>\d{1,4}):)?(?P<minutes>\d{1,6}):(?P<seconds>\d\d(?:[.,]\d+)?)\s*$"
_FRACTION_NAME = re.compile(r"(?i)frac|sub\W?sec")

Cells = Sequence[pa.StringArray]


def convert_to_arrays(rows: list[list[str]]) -> list[pa.StringArray]:
    """Return the columns of `rows`, with null for an empty cell."""
    return [pa.array([cell or None for cell in column], pa.string()) for column in zip(*rows, strict=True)]


class TimeColumn:
    """Infers the time columns (`indices`) among `column_indices`, and the table's `start`, from the first rows."""

    def __init__(
        self,
        dialect: Dialect,
        columns: Sequence[Column],
        sample: list[list[str]],
        preamble: list[str],
        hint: DateHint,
        column_indices: range,
    ) -> None:
        self._dialect, self._hint, first_row = dialect, hint, sample[0]
        self.indices = [
            index
            for index in column_indices
            if TIME_NAME.search(columns[index].name)
            or (index == 0 and (TIME_OF_DAY.search(first_row[0]) or is_epoch_time(parse_float(first_row[0]))))
        ]
        self._clock_index = next((index for index in self.indices if TIME_OF_DAY.search(first_row[index])), None)
        self._date_index = next(
            (
                index
                for index in self.indices
                if index != self._clock_index
                and DATE.search(first_row[index][:60])
                and (first_row[index].startswith(("19", "20")) or not first_row[index].isdigit())
            ),
            None,
        )
        if self._clock_index is not None:  # a column such as "ms" holds the fraction of a second
            self.indices += [
                index
                for index in column_indices
                if index not in self.indices and (parse_time_unit(columns[index].name) or 1) < 1
            ]
        numeric_values = {
            index: np.array([parse_float(row[index]) for row in sample])
            for index in self.indices
            if index != self._date_index and not np.isnan(parse_float(first_row[index]))
        }
        self._elapsed_index: int | None = None
        self._midnight: datetime | None = None
        self._unit_s, self._origin_s, self._first_elapsed_s = 1.0, 0.0, 0.0
        self._is_duration = self._is_fraction = False
        self.start: datetime | None

        if self._clock_index is None:
            self.start = self._select_numeric_column(columns, numeric_values) or _parse_preamble_start(
                preamble, dialect, hint
            )
            return
        if self._date_index is None and _is_duration(columns[self._clock_index], first_row[self._clock_index], dialect):
            self._is_duration, self.start = True, _parse_preamble_start(preamble, dialect, hint)
            return
        self._parse_clock_start(columns, sample, preamble)
        self._select_subsecond_column(columns, numeric_values)

    def _select_numeric_column(
        self, columns: Sequence[Column], numeric_values: dict[int, NDArray[np.float64]]
    ) -> datetime | None:
        """Select the time axis among `numeric_values`. Return the date and time of its zero, if a column has dates."""
        if not numeric_values:
            path = self._dialect.path
            raise UserError(f"{path} has no column of times. Name one Time, and give it seconds or timestamps.")
        first_index = next(iter(numeric_values))
        scales = {first_index: infer_time_scale(columns[first_index], numeric_values[first_index], self._dialect.path)}
        scales = self._infer_scales(columns, numeric_values) | scales
        self._elapsed_index, self._unit_s = first_index, scales[first_index].unit_s
        dated_index = next((index for index, scale in scales.items() if scale.epoch), None)
        if dated_index is None:
            return None
        dated_scale, dated_values = scales[dated_index], numeric_values[dated_index]
        dated_s = dated_values * dated_scale.unit_s
        for index, scale in scales.items():  # an elapsed time is more precise than a rounded date
            origins_s = dated_s - numeric_values[index] * scale.unit_s
            origins_s = origins_s[~np.isnan(origins_s)]
            tolerance_s = max(1.5, np.fmax.reduce(np.diff(dated_s), initial=0))
            if not scale.epoch and np.ptp(origins_s) <= tolerance_s < np.nanmax(dated_s) - np.nanmin(dated_s):
                self._elapsed_index, self._unit_s = index, scale.unit_s
                return dated_scale.get_timestamp(float(np.median(origins_s)) / dated_scale.unit_s)
        self._elapsed_index, self._unit_s, self._origin_s = dated_index, dated_scale.unit_s, dated_s[0]
        return dated_scale.get_timestamp(dated_values[0])

    def _infer_scales(
        self, columns: Sequence[Column], numeric_values: dict[int, NDArray[np.float64]]
    ) -> dict[int, TimeScale]:
        """Return the scales of those of `numeric_values` that have a known unit."""
        scales = {}
        for index, values in numeric_values.items():
            with suppress(UserError):
                scales[index] = infer_time_scale(columns[index], values, self._dialect.path)
        return scales

    def _select_subsecond_column(
        self, columns: Sequence[Column], numeric_values: dict[int, NDArray[np.float64]]
    ) -> None:
        """Select the fraction of a second, or else the elapsed time, that refines timestamps in whole seconds."""
        for index, scale in self._infer_scales(columns, numeric_values).items():
            name, seconds = columns[index].name, numeric_values[index] * scale.unit_s
            is_fraction = bool(_FRACTION_NAME.search(name) or parse_time_unit(name)) and _are_fractions(seconds)
            if self._elapsed_index is None or (is_fraction and not self._is_fraction):
                self._elapsed_index, self._unit_s, self._first_elapsed_s = index, scale.unit_s, seconds[0]
                self._is_fraction = is_fraction
        if self._is_fraction and self.start and not self._origin_s % 1:
            self.start += timedelta(seconds=self._first_elapsed_s)

    def _parse_clock_start(self, columns: Sequence[Column], sample: list[list[str]], preamble: list[str]) -> None:
        """Set `start` from a column of timestamps or times of day."""
        assert self._clock_index is not None
        dialect, hint, first_row = self._dialect, self._hint, sample[0]
        if DATE.search(first_row[self._clock_index][:60]) or self._date_index is not None:
            # The last row can determine which number is the day.
            dates, seconds = self._split_timestamps(convert_to_arrays(sample))
            texts = [text for text in dates.unique().to_pylist() if text] or [first_row[self._clock_index]]
            self._midnight = parse_dates(texts, dialect.path, hint)[0]
            self._origin_s = seconds[0]
            self.start = self._midnight + timedelta(seconds=self._origin_s)
            return
        self._origin_s = self._split_timestamps([pa.array([cell]) for cell in first_row])[1][0]
        self.start = _parse_preamble_start(preamble, dialect, hint)
        if self._origin_s <= 1 or "elapsed" in columns[self._clock_index].name.lower():
            self._origin_s = 0.0
        elif (
            day := self.start
            or _parse_preamble_start([*preamble, f"Time {first_row[self._clock_index]}"], dialect, hint)
            or hint.near
        ):
            day = convert_to_local_time(day)
            difference_s = (
                self._origin_s - (day - day.replace(hour=0, minute=0, second=0, microsecond=0)).total_seconds()
            )
            self.start = day + timedelta(seconds=(difference_s + DAY_S / 2) % DAY_S - DAY_S / 2)
            logger.info(
                f"{dialect.path.name} has times of day with no date; it is assumed to start on {self.start:%F}."
            )

    def make_parser(self) -> Callable[[Cells], NDArray[np.float64]]:
        """Return a function that maps consecutive blocks of cells to seconds from `start` (NaN without a time)."""
        latest_s = self._origin_s

        def parse_times(cells: Cells) -> NDArray[np.float64]:
            nonlocal latest_s
            if self._clock_index is None:
                return self._parse_elapsed_s(cells) - self._origin_s
            if self._is_duration:
                seconds = _parse_durations(cells[self._clock_index], latest_s)
                latest_s = np.fmax.reduce(seconds, initial=latest_s)
                return seconds
            dates, seconds = self._split_timestamps(cells)
            has_time = ~np.isnan(seconds)
            if not has_time.any():
                return seconds
            if self._midnight:
                encoded = dates.filter(has_time).dictionary_encode()
                hint = self._hint._replace(near=self._midnight)
                days = parse_dates(encoded.dictionary.to_pylist(), self._dialect.path, hint)
                seconds[has_time] += np.array([compute_seconds_between(self._midnight, day) for day in days])[
                    encoded.indices
                ]
            else:
                seconds[has_time] = np.unwrap(np.append(latest_s, seconds[has_time]), period=DAY_S)[1:]
                latest_s = seconds[has_time][-1]
            seconds -= self._origin_s
            if self._elapsed_index is None or np.any(seconds[has_time] % 1):
                return seconds
            elapsed_s = self._parse_elapsed_s(cells)  # the timestamps are in whole seconds
            if self._is_fraction and _are_fractions(elapsed_s):
                return seconds + elapsed_s - self._first_elapsed_s
            elapsed_s -= self._first_elapsed_s
            return np.where(np.abs(elapsed_s - seconds) <= 1, elapsed_s, seconds)

        return parse_times

    def _parse_elapsed_s(self, cells: Cells) -> NDArray[np.float64]:
        assert self._elapsed_index is not None
        return self._dialect.parse_numbers(cells[self._elapsed_index]) * self._unit_s

    def _split_timestamps(self, cells: Cells) -> tuple[pa.StringArray, NDArray[np.float64]]:
        """Return each row's date, as the text of its midnight, and its seconds since midnight."""
        assert self._clock_index is not None
        timestamps = cells[self._clock_index]
        date, hours, minutes, seconds, meridiem, suffix = pc.extract_regex(timestamps, _TIMESTAMP).flatten()
        is_dated = pc.match_substring_regex(timestamps, r"^\s*\d")
        if self._date_index is not None:  # text in place of the date marks a row of totals
            is_dated = pc.and_(is_dated, pc.match_substring_regex(cells[self._date_index], r"\d").fill_null(True))
        unparsed = timestamps.filter(pc.and_(is_dated, pc.fill_null(pc.match_substring_regex(suffix, r"^[.,:]"), True)))
        # A spreadsheet omits a time of exactly midnight; any other unparsed value lacks its hours.
        if unparsed := [
            text for text in unparsed.to_pylist() if TIME_OF_DAY.search(text) or not DATE.search(text[:60])
        ]:
            raise UserError(
                f'{self._dialect.path}: cannot read the time "{unparsed[0][:40]}". '
                "Format that column as yyyy-mm-dd hh:mm:ss.000 and save the file again."
            )
        seconds = pc.replace_substring_regex(pc.if_else(pc.equal(seconds, ""), "0", seconds), "[,:]", ".")
        hour, minute, second = (
            pc.cast(part, pa.float64()).to_numpy(zero_copy_only=False) for part in (hours, minutes, seconds)
        )
        is_am, is_pm = (
            np.asarray(pc.starts_with(meridiem, letter, ignore_case=True).fill_null(False)) for letter in "ap"
        )
        hour = np.where(is_am | is_pm, hour % 12 + 12 * is_pm, hour)
        date = (
            date
            if self._date_index is None
            else pc.if_else(date.is_valid(), cells[self._date_index].fill_null(""), None)
        )
        return pc.binary_join_element_wise(date, "00:00:00", suffix, " "), 3600 * hour + 60 * minute + second


def _are_fractions(seconds: NDArray[np.float64]) -> bool:
    return not np.any((seconds < 0) | (seconds >= 1))


def _is_duration(column: Column, first_cell: str, dialect: Dialect) -> bool:
    """Return whether `column`, which starts with `first_cell`, holds elapsed minutes and seconds, as in 1:02.5."""
    match, label = re.match(_DURATION, first_cell), " ".join(column).lower()
    if not match or match["hours"] or re.search(r"h:m+(?!m|:s)", label):
        return False
    if re.search(r"m:s|min:sec|[(\[ ](s|secs?|seconds)\b", label):
        return True
    # Later in the hour, it may be a timestamp that a spreadsheet has truncated to mm:ss.0.
    is_elapsed = "elapsed" in label or (int(match["minutes"]) == 0 and parse_float(match["seconds"]) <= 1)
    if is_elapsed and match["seconds"].isdigit():
        raise UserError(
            f'{dialect.path}: "{first_cell}" in "{column.name}" is ambiguous. Add (mm:ss) or (hh:mm) to that name.'
        )
    return is_elapsed


def _parse_durations(cells: pa.StringArray, latest_s: float) -> NDArray[np.float64]:
    """Parse [h:]m:s. Minutes that restart at the hour continue from `latest_s`."""
    hours, minutes, seconds = (
        pc.cast(pc.replace_substring(pc.utf8_lpad(part, 1, "0"), ",", "."), pa.float64()).to_numpy(zero_copy_only=False)
        for part in pc.extract_regex(cells, _DURATION).flatten()
    )
    time_s = 3600 * hours + 60 * minutes + seconds
    has_time = ~np.isnan(time_s)
    is_new_hour = np.diff(time_s[has_time], prepend=latest_s % 3600) < -3500
    if not np.any(time_s >= 3600):
        time_s[has_time] += 3600 * (latest_s // 3600 + np.cumsum(is_new_hour))
    return time_s


def _parse_preamble_start(preamble: list[str], dialect: Dialect, hint: DateHint) -> datetime | None:
    """Return the start that `preamble` states, as "Start: 2024-03-05 14:02:51" or as Date and Time lines."""
    key_pattern = r"\W*((\w+ )?(start\w*|beg[ia]n\w*)|(?=date|time))([\W_]*(at|on|and|date|time)(?![a-z]))*[\W_]*"
    entries = [
        (match[3], entry[match.end() :]) for entry in preamble if (match := re.match(key_pattern, entry[:200], re.I))
    ]
    entries.sort(key=lambda entry: entry[0] is None)
    date = next((text for _, text in entries if DATE.search(text[:60])), None)
    time = next((text for _, text in entries if TIME_OF_DAY.search(text)), None)
    if date is None or time is None:
        return None
    return parse_date(date if TIME_OF_DAY.search(date) else f"{date} {time}", dialect.path, hint)
