"""The query for the table of counts, from the rollups and the events that follow them."""

import math
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, tzinfo
from functools import partial
from itertools import chain, pairwise
from sqlite3 import Connection
from typing import NamedTuple

from followspot.errors import FieldError
from followspot.operators.counts.intervals import (
    DAY_SECONDS,
    Buckets,
    create_buckets,
    parse_time_zone,
)
from followspot.operators.counts.table import (
    MIN_VIDEO_SECONDS,
    CountRow,
    CountTable,
    SeriesCoverage,
    SeriesFilter,
)
from followspot.operators.counts.tally import OpenVisits, Tally
from followspot.operators.coverage import (
    Series,
    TimeRange,
    intersect_ranges,
    merge_ranges,
    subtract_ranges,
)
from followspot.pipeline.store import rollups
from followspot.pipeline.store.counted_sources import (
    CountedSource,
    list_counted_sources,
    mark_superseded_ranges,
)
from followspot.pipeline.store.event_filter import EventFilter
from followspot.pipeline.store.event_histogram import EventCount, count_events

MAX_COUNT_ROWS = 200_000
MAX_BUCKET_STRETCH = 1.1
"""A day or a month is at most this many times its nominal length."""


class CountQuery(NamedTuple):
    """A table's sources, series and buckets."""

    interval: int
    """As returned by `parse_interval`."""
    now: float
    """The POSIX time. A camera's table extends to it, and no further."""
    event_filter: EventFilter = EventFilter()
    """Its time bounds and `target` are not used."""
    by_label: bool = True
    time_zone: tzinfo | None = None
    """None selects each source's own."""
    since: float | datetime | None = None
    """Seconds of source time, or a date. A naive date is in the table's time zone."""
    until: float | datetime | None = None
    """The same, and exclusive."""
    last: int | None = None
    """Selects only this many buckets, at the end of the range."""

    @property
    def series_filter(self) -> SeriesFilter:
        event_filter = self.event_filter
        return SeriesFilter(event_filter.type, event_filter.name, event_filter.label, self.by_label)


class CurrentTotals(NamedTuple):
    """A camera's counts of the current day, and the targets that are inside its zones."""

    counts: dict[Series, int]
    visits: OpenVisits


def list_count_rows(db: Connection, query: CountQuery) -> list[CountRow]:
    """Return the table by source name and time. Raise FieldError if it exceeds MAX_COUNT_ROWS.

    Sources with the same name share their rows. Across jobs, video without a date is omitted.
    """
    groups: dict[str, list[CountedSource]] = defaultdict(list)
    for source in list_counted_sources(db, query.event_filter):
        if source.origin is not None or query.event_filter.job:
            groups[source.name].append(source)
    buckets_by_name = {}
    bucket_count = 0
    for name in sorted(groups):
        if buckets := _select_buckets(groups[name], query):
            buckets_by_name[name] = buckets
            bucket_count += len(buckets.edges) - 1
            _check_row_count(bucket_count)
            for source in groups[name]:
                source.load_spans(db, TimeRange(buckets.edges[0], buckets.edges[-1]))
    mark_superseded_ranges(source for name in buckets_by_name for source in groups[name])
    rows: list[CountRow] = []
    for name, buckets in buckets_by_name.items():
        tally = Tally(buckets.edges)
        coverage = SeriesCoverage()
        for source in groups[name]:
            _add_source(db, source, tally, coverage, query.series_filter)
        if not coverage.video_ranges and _is_listed_without_video(groups[name], query):
            for series in _get_latest_source(groups[name]).setup.series:
                coverage.ranges_by_series.setdefault(series, [])
        if coverage.ranges_by_series:
            table = CountTable(name, buckets, tally, coverage, query.series_filter)
            _check_row_count(len(rows) + len(table))
            rows += table.generate_rows()
    return rows


def list_event_counts(
    db: Connection, event_filter: EventFilter, seconds: float
) -> list[EventCount]:
    """Return `count_events`, without the events that a later analysis supersedes."""
    counted_sources = [] if event_filter.job else list_counted_sources(db, event_filter)
    for source in counted_sources:
        source.load_spans(db, TimeRange(-math.inf, math.inf))
    mark_superseded_ranges(counted_sources)
    exclusions = {item.id: item.is_superseded for item in counted_sources if item.superseded_ranges}
    return count_events(db, event_filter, seconds, exclusions)


def list_daily_counts(db: Connection, source_id: int, now: float) -> list[CountRow]:
    """Return the counts of a camera's current day, for all labels together."""
    event_filter = EventFilter(source_ids=(source_id,))
    return list_count_rows(db, CountQuery(DAY_SECONDS, now, event_filter, by_label=False, last=1))


def get_current_totals(db: Connection, source_id: int, now: float) -> CurrentTotals:
    daily_counts = {
        Series(row.type, row.name, row.direction): row.count or 0
        for row in list_daily_counts(db, source_id, now)
    }
    visits = rollups.find_visits(db, source_id, math.inf, rollups.get_marks(db, source_id))
    return CurrentTotals(daily_counts, visits)


def _check_row_count(row_count: float) -> None:
    if row_count > MAX_COUNT_ROWS:
        raise FieldError(
            f"gives over {MAX_COUNT_ROWS} rows; increase it, or add a filter", "interval"
        )


def _get_latest_source(group: Sequence[CountedSource]) -> CountedSource:
    return max(group, key=lambda source: source.job)


def _is_listed_without_video(group: Sequence[CountedSource], query: CountQuery) -> bool:
    """Return whether the sources are a camera, or the query selects them explicitly."""
    name = group[0].name
    is_selected = query.event_filter.source == name or (query.event_filter.job and "/" not in name)
    return bool(is_selected) or any(source.is_ongoing for source in group)


def _select_buckets(group: Sequence[CountedSource], query: CountQuery) -> Buckets | None:
    """Return the buckets of the sources of one name, or None if the range excludes them."""
    latest = _get_latest_source(group)
    time_zone = None
    if latest.origin is not None:
        time_zone = query.time_zone or parse_time_zone(latest.setup.time_zone)
    elif isinstance(query.since, datetime) or isinstance(query.until, datetime):
        return None

    def resolve_bound(bound: float | datetime) -> float:
        if isinstance(bound, datetime):
            return bound.replace(tzinfo=bound.tzinfo or time_zone).timestamp()
        return (latest.origin or 0.0) + bound

    first_time = min(round((item.origin or 0.0) + item.extent.start, 3) for item in group)
    last_time = max((item.origin or 0.0) + item.extent.end for item in group) - MIN_VIDEO_SECONDS
    if any(source.is_ongoing for source in group):
        last_time = max(last_time, query.now)
    start = first_time if query.since is None else resolve_bound(query.since)
    end = last_time if query.until is None else resolve_bound(query.until)
    if query.since is not None and query.until is not None and start >= end:
        raise FieldError("must be later than since", "until")
    if time_zone:
        end = min(end, max(last_time, query.now))
    if query.last and query.since is None:
        start = -math.inf if time_zone else 0.0
    has_overlap = start <= last_time and end > first_time
    if start > end or not (has_overlap or _is_listed_without_video(group, query)):
        return None
    # A directory can have thousands of short files, each of which would list the whole range.
    if "/" in latest.name and has_overlap:
        start = max(start, first_time)
        end = min(end, last_time)
    if query.last:
        start = max(start, end - query.last * query.interval * MAX_BUCKET_STRETCH, 0.0)
    _check_row_count((end - start) / query.interval)
    buckets = create_buckets(query.interval, time_zone, start, end)
    return buckets._replace(edges=buckets.edges[-query.last - 1 :]) if query.last else buckets


def _add_source(
    db: Connection,
    source: CountedSource,
    tally: Tally,
    coverage: SeriesCoverage,
    series_filter: SeriesFilter,
) -> None:
    """Add the counts and the coverage of `source`, except where it is superseded."""
    source_coverage = SeriesCoverage()
    source_coverage.add_spans(source.spans, is_dated=source.origin is not None)
    video_ranges = merge_ranges(source_coverage.video_ranges)
    reader = _TallyReader(db, source, video_ranges, series_filter)
    start, end = tally.edges[[0, -1]].tolist()
    bounds = set(chain.from_iterable(chain.from_iterable(source.superseded_ranges.values())))
    for window in pairwise([start, *sorted(bound for bound in bounds if start < bound < end), end]):
        is_included = partial(_is_series_counted, source, window[0])
        if any(map(is_included, [Series("started"), *source_coverage.ranges_by_series])):
            tally.add_tally(reader.read_tally(tally, TimeRange(*window)), is_included)

    def select_counted_ranges(ranges: list[TimeRange], name: str | None) -> list[TimeRange]:
        removed_ranges = [*source.get_superseded_ranges(name), *reader.expired_ranges]
        ranges = intersect_ranges(merge_ranges(ranges), [TimeRange(start, end)])
        return subtract_ranges(ranges, merge_ranges(removed_ranges))

    coverage.video_ranges += select_counted_ranges(video_ranges, None)
    for series, ranges in source_coverage.ranges_by_series.items():
        if counted_ranges := select_counted_ranges(ranges, series.name):
            coverage.ranges_by_series[series] += counted_ranges


def _is_series_counted(source: CountedSource, time: float, series: Series) -> bool:
    return not source.is_superseded(series.name, time)


class _TallyReader:
    """Reads one source's totals, from its rollup where the buckets consist of whole slots."""

    def __init__(
        self,
        db: Connection,
        source: CountedSource,
        video_ranges: Sequence[TimeRange],
        series_filter: SeriesFilter,
    ) -> None:
        self.expired_ranges: list[TimeRange] = []
        """The ranges that needed events, of which only the rollup remains."""
        self._db = db
        self._source = source
        self._video_ranges = video_ranges
        self._series_filter = series_filter
        self._marks = rollups.get_marks(db, source.id)

    def read_tally(self, template: Tally, window: TimeRange) -> Tally:
        """Return the totals within `window`, in the buckets of `template`."""
        tally = Tally(template.edges)
        rolled_to = self._marks.rolled_to
        slot_window = TimeRange(
            rollups.ceil_to_slot(window.start),
            rolled_to if rolled_to <= window.end else rollups.floor_to_slot(window.end),
        )
        is_aligned = not (tally.edges % rollups.SLOT_SECONDS).any()
        slot_windows = merge_ranges([slot_window]) if is_aligned and self._source.origin else []
        for item in slot_windows:
            rollups.add_slots(self._db, self._source.id, tally, item, self._series_filter)
        for item in subtract_ranges([window], slot_windows):
            self._add_events(tally, item)
        return tally

    def _add_events(self, tally: Tally, window: TimeRange) -> None:
        db = self._db
        source_id = self._source.id
        if self._source.origin is None:
            visits = OpenVisits()
            for event in rollups.list_events(db, source_id, TimeRange(0, window.start), "time"):
                visits.apply_event(event)
            window_events = rollups.list_events(db, source_id, window, "time")
            tally.add_events(window_events, visits, window, self._video_ranges)
            return
        start = min(max(window.start, self._marks.sealed_to), window.end)
        self.expired_ranges.append(TimeRange(window.start, start))
        if start < window.end:
            window = TimeRange(start, window.end)
            visits = rollups.find_visits(db, source_id, start, self._marks)
            window_events = rollups.list_events(db, source_id, window, "utc")
            tally.add_events(window_events, visits, window, self._video_ranges)
