"""The rows and columns of a table of counts."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from followspot.io.columns import Column, IntegerColumn, Table, TextColumn
from followspot.operators.counts.intervals import Buckets
from followspot.operators.counts.tally import UNLISTED_EVENT_TYPES, CountKey, Numbers, Tally
from followspot.operators.coverage import (
    OCCUPANCY_TYPE,
    CoverageSpan,
    Series,
    TimeRange,
    merge_ranges,
)

MIN_VIDEO_SECONDS = 0.005
"""Less video than this in a bucket is the rounding error of a frame's time."""
MIN_COVERAGE = 0.0001
"""The resolution of `coverage`, which is never rounded to 0."""


class CountRow(NamedTuple):
    """One series of one source in one bucket."""

    source: str
    start: float | str
    """A local time with its UTC offset, or seconds of `time` if the video has no date."""
    end: float | str
    type: str
    name: str | None
    direction: str | None
    label: str | None
    count: int | None  # type: ignore[assignment]
    """None without video. For `occupancy`, the maximum number of targets inside at once."""
    mean_occupancy: float | None
    """Only for `occupancy`: the mean over the time with video."""
    coverage: float
    """The fraction of the bucket in which there was video and this series was counted."""


@dataclass(frozen=True)
class ExactColumn(Column):
    """A value that is exported as it is."""


COUNT_TABLE: Table[CountRow] = Table(
    TextColumn("source"),
    ExactColumn("start"),
    ExactColumn("end"),
    TextColumn("type"),
    TextColumn("name", is_nullable=True),
    TextColumn("direction", is_nullable=True),
    TextColumn("label", is_nullable=True),
    IntegerColumn("count", is_nullable=True),
    ExactColumn("mean_occupancy", is_nullable=True),
    ExactColumn("coverage"),
)


class SeriesFilter(NamedTuple):
    """Selects the series of a table."""

    type: str | None = None
    name: str | None = None
    label: str | None = None
    """An empty string selects the targets without a label."""
    by_label: bool = True
    """Whether each label has its own rows."""

    def includes_series(self, series: Series) -> bool:
        if series.type == OCCUPANCY_TYPE and self.label is not None:
            return False
        if self.type is None and series.type in UNLISTED_EVENT_TYPES:
            return False
        return self.type in (None, series.type) and self.name in (None, series.name)


class SeriesCoverage:
    """The time in which each series was counted."""

    def __init__(self) -> None:
        self.ranges_by_series: dict[Series, list[TimeRange]] = defaultdict(list)
        """Unsorted. A series with no range is still listed."""
        self.video_ranges: list[TimeRange] = []
        """Unsorted. They apply to the series that no setup declares, such as a plugin's."""

    def add_spans(self, spans: Iterable[CoverageSpan], is_dated: bool) -> None:
        """Add `spans`, in POSIX time if `is_dated`."""
        for span in spans:
            if time_range := get_span_range(span, is_dated):
                self.video_ranges.append(time_range)
                for series in span.setup.series:
                    self.ranges_by_series[series].append(time_range)


def get_span_range(span: CoverageSpan, is_dated: bool) -> TimeRange | None:
    """Return `span` in source time, or if `is_dated` in POSIX time. None if that is unknown."""
    origin = span.origin if is_dated else 0.0
    if origin is None:
        return None
    return TimeRange(round(origin + span.start, 3), round(origin + span.end, 3))


class CountTable:
    """The counts of one source. Every series has a row in every bucket."""

    def __init__(
        self,
        source: str,
        buckets: Buckets,
        tally: Tally,
        coverage: SeriesCoverage,
        series_filter: SeriesFilter,
    ) -> None:
        self._source = source
        self._buckets = buckets
        self._tally = tally
        self._coverage = coverage
        self._counts = _select_counts(tally, coverage.ranges_by_series, series_filter)

    def __len__(self) -> int:
        return len(self._counts) * (len(self._buckets.edges) - 1)

    def generate_rows(self) -> Iterator[CountRow]:
        """Yield the rows by bucket, and then by line or zone, type, direction and label."""
        keys = sorted(self._counts, key=_get_sort_key)
        columns = [self._list_values(key) for key in keys]
        edges = self._buckets.format_edges()
        for index in range(len(edges) - 1):
            bucket = (self._source, edges[index], edges[index + 1])
            for key, values in zip(keys, columns, strict=True):
                yield CountRow(*bucket, *key.series, key.label, *values[index])

    def _list_values(self, key: CountKey) -> list[tuple[int | None, float | None, float]]:
        """Return `count`, `mean_occupancy` and `coverage` for each bucket."""
        tally = self._tally
        ranges = self._coverage.ranges_by_series.get(key.series, self._coverage.video_ranges)
        video_seconds = tally.measure_seconds(merge_ranges(ranges))
        has_video = video_seconds >= MIN_VIDEO_SECONDS
        fractions = np.maximum(video_seconds / np.diff(tally.edges), MIN_COVERAGE) * has_video
        counts = self._counts[key].astype(int)
        means: Sequence[float | None] = [None] * len(counts)
        if key.series.type == OCCUPANCY_TYPE:
            occupied_seconds = tally.occupied_seconds.get(key, 0.0)
            mean_values = np.round(occupied_seconds / np.where(has_video, video_seconds, 1), 3)
            means = _replace_with_none(mean_values, ~has_video)
        listed_counts = _replace_with_none(counts, ~has_video & (counts == 0))
        return list(zip(listed_counts, means, np.round(fractions, 4).tolist(), strict=True))


def _replace_with_none[T: (int, float)](values: np.ndarray, mask: np.ndarray) -> list[T | None]:
    objects = values.astype(object)
    objects[mask] = None
    return list(objects)


def _select_counts(
    tally: Tally, declared_series: Iterable[Series], series_filter: SeriesFilter
) -> Mapping[CountKey, Numbers]:
    """Return the counts that `series_filter` selects, with zeros for the other combinations.

    Each series of a line or zone gets every label that any of its series has.
    """
    selected_label = series_filter.label or None
    counts_by_key: dict[CountKey, Numbers] = defaultdict(lambda: np.zeros(len(tally.edges) - 1))
    labels_by_name: dict[str | None, set[str | None]] = defaultdict(set)
    for (series, label), counts in tally.counts.items():
        is_selected = series_filter.label is None or label == selected_label
        if is_selected and series_filter.includes_series(series) and counts.any():
            listed_label = label if series_filter.by_label else selected_label
            counts_by_key[CountKey(series, listed_label)] += counts
            if series.type != OCCUPANCY_TYPE:
                labels_by_name[series.name].add(listed_label)
    listed_series = {key.series for key in counts_by_key}
    listed_series.update(filter(series_filter.includes_series, declared_series))
    keys = [
        CountKey(series, label)
        for series in listed_series
        for label in (
            [None]
            if series.type == OCCUPANCY_TYPE
            else labels_by_name[series.name] or [selected_label]
        )
    ]
    return {key: counts_by_key[key] for key in keys}


def _get_sort_key(key: CountKey) -> tuple[str, ...]:
    series = key.series
    return series.name or "", series.type, series.direction or "", key.label or ""
