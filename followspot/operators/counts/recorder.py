"""Builds the table of counts from a source's steps, for the sinks."""

from bisect import bisect_left
from copy import deepcopy
from dataclasses import dataclass
from operator import attrgetter

from followspot.errors import FieldError
from followspot.operators.base import FileSink, Step
from followspot.operators.counts.intervals import (
    Buckets,
    create_buckets,
    parse_interval,
    parse_time_zone,
)
from followspot.operators.counts.table import (
    MIN_VIDEO_SECONDS,
    CountTable,
    SeriesCoverage,
    SeriesFilter,
    get_span_range,
)
from followspot.operators.counts.tally import (
    UNLISTED_EVENT_TYPES,
    VISIT_EVENT_TYPES,
    CountedEvent,
    OpenVisits,
    Tally,
)
from followspot.operators.coverage import CoverageSpan, TimeRange, extend_coverage, merge_ranges
from followspot.types import Event


@dataclass(frozen=True, kw_only=True)
class CountingSink(FileSink):
    """A sink that contains the table of counts."""

    interval: str = "hour"
    """minute, hour, day, week, month, or a duration that divides a day, such as 15min."""
    time_zone: str | None = None
    """The zone of the hours and days. By default it is the source's."""
    by_label: bool = True
    """Whether each class has its own rows."""

    def __post_init__(self) -> None:
        with FieldError.prefix_keys("interval"):
            parse_interval(self.interval)
        if self.time_zone is not None:
            with FieldError.prefix_keys("time_zone"):
                parse_time_zone(self.time_zone)


def convert_event(event: Event, time: float) -> CountedEvent:
    """Return the counted fields of `event`, at `time`."""
    direction = event.detail if event.type == "crossed" else None
    return CountedEvent(time, event.type, event.name, direction, event.label or None, event.target)


class CountRecorder:
    """Keeps the events and the coverage of one source."""

    def __init__(self, source: str, time_zone: str | None) -> None:
        """`time_zone` overrides the source's."""
        self._source = source
        self._time_zone = time_zone
        self._spans: list[CoverageSpan] = []
        self._events: list[Event] = []
        self._visits = OpenVisits()
        """As of `_discarded_until`."""
        self._discarded_until: float | None = None

    @property
    def time_zone(self) -> str:
        return self._time_zone or (self._spans[-1].setup.time_zone if self._spans else "UTC")

    def add_step(self, step: Step) -> None:
        extend_coverage(self._spans, step.coverage)
        self._events += [
            event._replace(picture=None)
            for event in step.events
            if event.type in VISIT_EVENT_TYPES or event.type not in UNLISTED_EVENT_TYPES
        ]

    def get_extent(self) -> TimeRange | None:
        """Return the range from the first to the last video, or None if there was none."""
        ranges = [item for span in self._spans if (item := get_span_range(span, self._is_dated))]
        if not ranges:
            return None
        start = ranges[0].start if self._discarded_until is None else self._discarded_until
        return TimeRange(start, max(item.end for item in ranges) - MIN_VIDEO_SECONDS)

    def create_buckets(self, interval: int, time_range: TimeRange) -> Buckets:
        time_zone = parse_time_zone(self.time_zone) if self._is_dated else None
        return create_buckets(interval, time_zone, *time_range)

    def build_table(self, buckets: Buckets, by_label: bool) -> CountTable:
        """Return the table of `buckets`, which begin at the start of `get_extent`."""
        coverage = SeriesCoverage()
        coverage.add_spans(self._spans, self._is_dated)
        window = TimeRange(buckets.edges[0], buckets.edges[-1])
        tally = Tally(buckets.edges)
        events = self._list_events(window)
        tally.add_events(
            events, deepcopy(self._visits), window, merge_ranges(coverage.video_ranges)
        )
        return CountTable(self._source, buckets, tally, coverage, SeriesFilter(by_label=by_label))

    def discard_events(self, window: TimeRange) -> None:
        """Free the events up to the end of `window`. Any that arrive later count at that time."""
        for event in self._list_events(window):
            self._visits.apply_event(event)
        self._events = [event for event in self._events if self._get_time(event) >= window.end]
        self._spans = [
            span
            for span in self._spans
            if (time_range := get_span_range(span, self._is_dated)) and time_range.end > window.end
        ]
        self._discarded_until = window.end

    @property
    def _is_dated(self) -> bool:
        return bool(self._spans) and self._spans[0].origin is not None

    def _get_time(self, event: Event) -> float:
        return (event.utc or 0.0) if self._is_dated else event.time

    def _list_events(self, window: TimeRange) -> list[CountedEvent]:
        """Return the events before the end of `window` in time order, none before its start."""
        events = [
            convert_event(event, max(self._get_time(event), window.start))
            for event in self._events
            if event.utc or not self._is_dated
        ]
        events.sort(key=attrgetter("time"))
        return events[: bisect_left(events, window.end, key=attrgetter("time"))]
