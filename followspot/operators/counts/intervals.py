"""Divides time into buckets that follow a time zone's clock."""

import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from datetime import datetime, timedelta, tzinfo
from functools import lru_cache
from typing import NamedTuple

from followspot.errors import InputError
from followspot.operators.sources.start_time import load_time_zone

HOUR_SECONDS = 3600
DAY_SECONDS = 86_400
WEEK_SECONDS = 7 * DAY_SECONDS
MONTH_SECONDS = 30 * DAY_SECONDS
"""Stands for a calendar month. It is the actual length only for video without a date."""
MAX_CLOCK_CHANGE_SECONDS = 2 * HOUR_SECONDS

_NAMED_INTERVALS = {
    "minute": 60,
    "hour": HOUR_SECONDS,
    "day": DAY_SECONDS,
    "week": WEEK_SECONDS,
    "month": MONTH_SECONDS,
}
_UNIT_SECONDS = {"s": 1, "min": 60, "h": HOUR_SECONDS}


class Buckets(NamedTuple):
    """Consecutive periods of time."""

    edges: tuple[float, ...]
    """The start of each bucket, and the end of the last one."""
    time_zone: tzinfo | None
    """If None, `edges` are seconds of a source's `time`. Otherwise they are POSIX times."""

    def format_edges(self) -> list[float | str]:
        """Return each edge as an ISO 8601 local time with its offset, or else as seconds."""
        if self.time_zone is None:
            return list(self.edges)
        return [datetime.fromtimestamp(edge, self.time_zone).isoformat() for edge in self.edges]


def parse_interval(text: str) -> int:
    """Return the nominal seconds of an interval such as `hour` or `15min`, or raise InputError."""
    if text in _NAMED_INTERVALS:
        return _NAMED_INTERVALS[text]
    if match := re.fullmatch(r"([1-9]\d{0,5})(s|min|h)", text):
        seconds = int(match[1]) * _UNIT_SECONDS[match[2]]
        if DAY_SECONDS % seconds == 0 or seconds == WEEK_SECONDS:
            return seconds
    raise InputError(
        f"got {text!r:.60}; allowed: {', '.join(_NAMED_INTERVALS)}, "
        "or a duration that divides a day, such as 10s, 15min or 6h"
    )


def parse_time_zone(text: str) -> tzinfo:
    """Return the zone with an IANA name, or with a fixed offset such as +05:30."""
    if re.fullmatch(r"[+-]([01]\d|2[0-3]):[0-5]\d", text):
        time_zone = datetime.strptime(text, "%z").tzinfo
        assert time_zone is not None
        return time_zone
    return load_time_zone(text)


@lru_cache(16)
def create_buckets(interval: int, time_zone: tzinfo | None, start: float, end: float) -> Buckets:
    """Return the whole buckets that overlap `start <= time < end`: at least the one at `start`.

    An hour that clocks repeat is two buckets, and its day is one bucket of 25 hours.
    """
    end = max(start, end)
    if time_zone is None:
        indices = range(math.floor(start / interval), math.floor(end / interval) + 2)
        edges = [float(index * interval) for index in indices]
    else:
        edges = sorted(set(_generate_clock_edges(interval, time_zone, start, end)))
    first_index = bisect_right(edges, start) - 1
    last_index = max(bisect_left(edges, end), first_index + 1)
    return Buckets(tuple(edges[first_index : last_index + 1]), time_zone)


def _generate_clock_edges(
    interval: int, time_zone: tzinfo, start: float, end: float
) -> Iterator[float]:
    """Yield the POSIX times of the edges around `start` to `end`, unordered and with repeats."""

    def get_local_time(utc: float, direction: int) -> datetime:
        """Return the naive local time, moved in `direction` past any change of clocks nearby."""
        before, current, after = (
            datetime.fromtimestamp(utc + sign * MAX_CLOCK_CHANGE_SECONDS, time_zone)
            for sign in (-1, 0, 1)
        )
        margin = 0 if before.utcoffset() == after.utcoffset() else MAX_CLOCK_CHANGE_SECONDS
        return current.replace(tzinfo=None, fold=0) + timedelta(seconds=direction * margin)

    # One more bucket on each side, because clocks can skip an edge.
    local_time = _floor_local_time(get_local_time(start, -1), interval)
    local_time = _floor_local_time(local_time - timedelta(seconds=1), interval)
    last_time = _advance_local_time(get_local_time(end, 1), interval)
    last_time = _advance_local_time(last_time, interval)
    while local_time <= last_time:
        first_utc = local_time.replace(tzinfo=time_zone).timestamp()
        second_utc = local_time.replace(tzinfo=time_zone, fold=1).timestamp()
        yield first_utc
        if interval <= HOUR_SECONDS and second_utc > first_utc:
            yield second_utc
        local_time = _advance_local_time(local_time, interval)


def _floor_local_time(local_time: datetime, interval: int) -> datetime:
    """Return the start of the bucket that contains the naive `local_time`."""
    midnight = local_time.replace(hour=0, minute=0, second=0, microsecond=0)
    if interval == MONTH_SECONDS:
        return midnight.replace(day=1)
    if interval == WEEK_SECONDS:
        return midnight - timedelta(days=midnight.weekday())
    return local_time - (local_time - midnight) % timedelta(seconds=interval)


def _advance_local_time(local_time: datetime, interval: int) -> datetime:
    if interval == MONTH_SECONDS:
        return (local_time.replace(day=1) + timedelta(days=31)).replace(day=1)
    return local_time + timedelta(seconds=interval)
