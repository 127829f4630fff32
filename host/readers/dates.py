"""Parse dates and times in the formats that lab programs and spreadsheets write."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

from dateutil import parser

from edge.errors import UserError

DATE_ORDERS = ("dmy", "mdy", "ymd")
MAX_DATE_DISTANCE = timedelta(days=3)  # swapping a day and a month moves a date by at least 27 days


class DateHint(NamedTuple):
    """Information that resolves an ambiguous date such as 03/04/2024."""

    order: str | None = None  # one of DATE_ORDERS
    near: datetime | None = None  # when the other record of the same experiment began


def parse_dates(texts: Sequence[str], source: object, hint: DateHint) -> list[datetime]:
    """Parse `texts`, which share a format and are close in time. `source` names them in error messages."""
    candidates = []
    for order in [hint.order] if hint.order else DATE_ORDERS:
        dates = [date for text in texts if (date := _parse_with_order(text, order))]
        if len(dates) == len(texts) and dates not in candidates:
            candidates.append(dates)
    if not candidates:
        invalid_text = next((text for text in texts if not _parse_with_order(text, hint.order or "dmy")), texts[0])
        raise UserError(
            f'{source}: cannot read "{invalid_text[:60]}" as a full date. Use the format 2024-03-05 14:02:51.'
        )
    if len(candidates) > 1:
        candidates = [
            dates for dates in candidates if all(_are_dates_close(date, dates[0]) for date in dates)
        ] or candidates
    if hint.near:
        candidates = [dates for dates in candidates if _are_dates_close(dates[0], hint.near)] or candidates
    if len(candidates) > 1:
        alternatives = " or ".join(sorted({f"{dates[0]:%d %B %Y}" for dates in candidates}))
        raise UserError(
            f'{source}: the date in "{texts[0][:60]}" is ambiguous: {alternatives}. Give --date-order dmy, mdy or ymd.'
        )
    return candidates[0]


def parse_date(text: str, source: object, hint: DateHint) -> datetime:
    """Parse one date and time. `source` names it in error messages."""
    return parse_dates([text], source, hint)[0]


def convert_to_local_time(timestamp: datetime) -> datetime:
    """Return `timestamp` as naive local time, as AEWin writes it. UTC is converted to this computer's time zone."""
    return (timestamp.astimezone() if timestamp.utcoffset() == timedelta(0) else timestamp).replace(tzinfo=None)


def compute_seconds_between(earlier: datetime, later: datetime) -> float:
    """Return `later` minus `earlier` in seconds, comparing local times unless both have a time zone."""
    if earlier.tzinfo and later.tzinfo:
        return (later - earlier).total_seconds()
    return (convert_to_local_time(later) - convert_to_local_time(earlier)).total_seconds()


def _are_dates_close(first: datetime, second: datetime) -> bool:
    return abs(first.date() - second.date()) <= MAX_DATE_DISTANCE


@lru_cache(maxsize=256)
def _parse_with_order(text: str, order: str) -> datetime | None:
    text = re.sub(r"(:\d\d),(\d)", r"\1.\2", text[:100])
    if match := re.search(r"(?<![\d:.])(\d{1,4})([-/.]) ?(\d\d?)\2 ?(\d{1,4})(?![\d:])", text):
        first, separator, second, third = match.groups()
        if len(first) == 4:
            order = "ymd"
        elif separator == "." and int(second) <= 12 and len(third) == 4:
            order = "dmy"  # dotted dates are never month-first
        fields = dict(zip(order, (first, second, third), strict=True))
        if len(fields["y"]) not in (2, 4) or int(fields["m"]) > 12:
            return None
        iso_date = f"{fields['y'].rjust(4, '@').replace('@@', '20')}-{fields['m']:0>2}-{fields['d']:0>2}"
        text = text[: match.start()] + iso_date + text[match.end() :]
    try:
        # A field that the text lacks shows as a difference between the two defaults.
        parsed, parsed_with_other_default = (
            parser.parse(text, default=default, tzinfos=lambda _, offset: offset)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 2))
        )
        return parsed if parsed == parsed_with_other_default and 1980 <= parsed.year < 2200 else None
    except (ValueError, ArithmeticError):
        return None
