"""The time in which a source gave video, and what was being counted in it."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

OCCUPANCY_TYPE = "occupancy"
"""The `type` of the series that measures the targets in a zone. No event has it."""


class Series(NamedTuple):
    """The key of one time series of counts."""

    type: str
    name: str | None = None
    """The name of the line or zone."""
    direction: str | None = None


class CountSetup(NamedTuple):
    """The settings of a source that its counts depend on. A camera's can change."""

    time_zone: str = "UTC"
    """An IANA name, or a fixed offset such as +05:30."""
    series: tuple[Series, ...] = ()
    """The series that its lines and zones produce, which are listed even without events."""
    camera_fingerprint: str | None = None
    """A hash of a camera's address, or of a recording's `get_camera_key`, if it has one."""


class CoverageSpan(NamedTuple):
    """A period of analysed video, in seconds of the source's `time`. `end` is exclusive."""

    start: float
    end: float
    origin: float | None
    """The POSIX time at which `time` is 0, or None if these frames have no `utc`."""
    setup: CountSetup


class TimeRange(NamedTuple):
    """A half-open range of seconds."""

    start: float
    end: float


def extend_coverage(spans: list[CoverageSpan], new_spans: Iterable[CoverageSpan]) -> None:
    """Append `new_spans` to `spans`, merging each one that continues its predecessor."""
    for span in new_spans:
        last = spans[-1] if spans else None
        is_contiguous = last is not None and span.start <= last.end
        if last and is_contiguous and (last.origin, last.setup) == (span.origin, span.setup):
            spans[-1] = last._replace(end=max(last.end, span.end))
        else:
            spans.append(span)


def merge_ranges(ranges: Iterable[TimeRange]) -> list[TimeRange]:
    """Return the union of `ranges`, as sorted and disjoint ranges that are not empty."""
    merged: list[TimeRange] = []
    for start, end in sorted(ranges):
        if merged and start <= merged[-1].end:
            merged[-1] = TimeRange(merged[-1].start, max(merged[-1].end, end))
        elif start < end:
            merged.append(TimeRange(start, end))
    return merged


def intersect_ranges(first: Sequence[TimeRange], second: Sequence[TimeRange]) -> list[TimeRange]:
    """Return the intersection of two lists of sorted and disjoint ranges."""
    intersection = []
    first_index = 0
    second_index = 0
    while first_index < len(first) and second_index < len(second):
        start = max(first[first_index].start, second[second_index].start)
        end = min(first[first_index].end, second[second_index].end)
        if start < end:
            intersection.append(TimeRange(start, end))
        if first[first_index].end == end:
            first_index += 1
        else:
            second_index += 1
    return intersection


def subtract_ranges(ranges: Sequence[TimeRange], removed: Sequence[TimeRange]) -> list[TimeRange]:
    """Return `ranges` without `removed`. Both must be sorted and disjoint."""
    starts = [-math.inf, *(item.end for item in removed)]
    ends = [*(item.start for item in removed), math.inf]
    return intersect_ranges(ranges, list(map(TimeRange, starts, ends)))
