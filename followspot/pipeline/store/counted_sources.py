"""Selects the sources of a count, and decides which analysis counts where video was seen twice."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter
from sqlite3 import Connection

from followspot.operators.counts.table import get_span_range
from followspot.operators.coverage import CountSetup, CoverageSpan, TimeRange, merge_ranges
from followspot.operators.sources.recording_files import GAP_TOLERANCE_SECONDS
from followspot.pipeline.store import coverage
from followspot.pipeline.store.event_filter import EventFilter, format_source_condition
from followspot.pipeline.store.sql import UNFINISHED_STATES

START_TOLERANCE_SECONDS = 0.001
"""A span's start is rounded, and must still include the events of its first frame."""

type RangesByName = dict[str | None, list[TimeRange]]
"""Sorted and disjoint ranges for each line or zone. None stands for all other events."""


@dataclass
class CountedSource:
    """A source that has given video."""

    id: int
    job: int
    name: str
    live: bool
    is_ongoing: bool
    """Whether it is a camera that can give more video."""
    identity: str | None
    origin: float | None
    extent: TimeRange
    """From its first to its last video, in source time."""
    setup: CountSetup
    """The latest, with a camera's current time zone."""
    spans: list[CoverageSpan] = field(default_factory=list)
    """Those that `load_spans` read."""
    superseded_ranges: RangesByName = field(default_factory=dict)
    """The POSIX times in which another source's analysis of the same video counts instead."""

    def load_spans(self, db: Connection, window: TimeRange) -> None:
        """Read the spans in `window`, and the one before. It is in POSIX time if that is known."""
        origin = self.origin or 0.0
        self.spans = coverage.list_spans(db, self.id, window.start - origin, window.end - origin)

    def is_superseded(self, name: str | None, utc: float) -> bool:
        """Return whether the events of the line or zone `name` do not count at `utc`."""
        ranges = self.get_superseded_ranges(name)
        index = bisect_right(ranges, (utc, math.inf))
        return index > 0 and utc < ranges[index - 1].end

    def get_superseded_ranges(self, name: str | None) -> list[TimeRange]:
        return self.superseded_ranges.get(name if name in self.superseded_ranges else None, [])


def list_counted_sources(db: Connection, event_filter: EventFilter) -> list[CountedSource]:
    """Return the sources that match the `job`, `source` and `source_ids` of `event_filter`."""
    conditions = ["NOT is_deleted"]
    if event_filter.job is not None:
        conditions.append("sources.job = :job")
    if event_filter.source is not None:
        conditions.append("instr(sources.name || '/', :source || '/') = 1")
    if event_filter.source_ids is not None:
        conditions.append(format_source_condition("sources.id", event_filter.source_ids))
    span_of_source = "FROM coverage WHERE source = sources.id"
    cursor = db.execute(
        "SELECT sources.id, sources.job, sources.name, live, identity, is_camera, "
        f"is_camera OR live AND sources.state IN {UNFINISHED_STATES} AS is_ongoing, "
        "json_extract(cameras.settings, '$.time_zone') AS camera_time_zone, "
        "first.origin, first.start_time, last.end_time, last.setup "
        "FROM sources CROSS JOIN jobs ON jobs.number = sources.job "
        "LEFT JOIN cameras ON cameras.job = sources.job "
        "CROSS JOIN coverage AS first ON first.source = sources.id "
        f"AND first.start_time = (SELECT min(start_time) {span_of_source}) "
        "CROSS JOIN coverage AS last ON last.source = sources.id "
        f"AND last.start_time = (SELECT max(start_time) {span_of_source}) "
        f"WHERE {' AND '.join(conditions)}",
        {"job": event_filter.job, "source": event_filter.source},
    )
    counted_sources = []
    for row in cursor:
        setup = coverage.decode_setup(row["setup"])
        if row["is_camera"]:
            setup = setup._replace(time_zone=row["camera_time_zone"] or "UTC")
        source = CountedSource(
            id=row["id"],
            job=row["job"],
            name=row["name"],
            live=bool(row["live"]),
            is_ongoing=bool(row["is_ongoing"]),
            identity=row["identity"],
            origin=row["origin"],
            extent=TimeRange(row["start_time"], row["end_time"]),
            setup=setup,
        )
        counted_sources.append(source)
    return counted_sources


def mark_superseded_ranges(counted_sources: Iterable[CountedSource]) -> None:
    """Set `superseded_ranges` from the loaded spans. For each line or zone, the latest job counts.

    Two jobs' sources show the same video if their files are identical, or if they have the same
    name, except for live sources with different addresses. Within a job, one camera's earlier
    file counts where the next one overlaps it.
    """
    claims: dict[tuple[object, ...], RangesByName] = defaultdict(lambda: defaultdict(list))
    newest_first = sorted(counted_sources, key=attrgetter("job"), reverse=True)
    for _, group in groupby(newest_first, attrgetter("job")):
        job_sources = [(source, _group_ranges_by_name(source.spans)) for source in group]
        file_overlaps = _find_file_overlaps(source for source, _ in job_sources)
        for source, ranges_by_name in job_sources:
            other_kind = "recording" if source.live else "live"
            keys = [*_list_video_keys(source), (other_kind, source.name)]
            later_claims = [claims[key] for key in keys if key in claims]
            superseded_ranges = {
                name: merge_ranges(
                    [*_find_claimed_ranges(later_claims, name, ranges), *file_overlaps[source.id]]
                )
                for name, ranges in ranges_by_name.items()
            }
            if any(superseded_ranges.values()):
                source.superseded_ranges = superseded_ranges
        for source, ranges_by_name in job_sources:
            live_keys = [("live", source.name)] if source.live else []
            for key in (*_list_video_keys(source), *live_keys):
                for name, ranges in ranges_by_name.items():
                    claimed_ranges = claims[key][name]
                    overlap = _find_overlap(claimed_ranges, ranges)
                    claimed_ranges[overlap] = merge_ranges(claimed_ranges[overlap] + ranges)


def _find_file_overlaps(job_sources: Iterable[CountedSource]) -> dict[int, list[TimeRange]]:
    """Return, by source id, the POSIX times that an earlier file of the same camera covers."""
    extents = sorted(
        (source.origin + source.extent.start, source.origin + source.extent.end, source.id, camera)
        for source in job_sources
        if (camera := source.setup.camera_fingerprint) and not source.live and source.origin
    )
    overlaps: dict[int, list[TimeRange]] = defaultdict(list)
    ends_by_camera: dict[str, float] = {}
    for start, end, source_id, camera in extents:
        previous_end = ends_by_camera.get(camera, start)
        if previous_end - start > GAP_TOLERANCE_SECONDS:
            overlaps[source_id].append(TimeRange(start - START_TOLERANCE_SECONDS, previous_end))
        ends_by_camera[camera] = max(previous_end, end)
    return overlaps


def _list_video_keys(source: CountedSource) -> list[tuple[object, ...]]:
    """Return the keys that `source` shares with the sources of its kind that show its video."""
    if source.live:
        return [("camera", source.name, source.setup.camera_fingerprint or source.id)]
    return [("recording", source.name), ("files", source.identity or source.id)]


def _group_ranges_by_name(spans: Iterable[CoverageSpan]) -> RangesByName:
    ranges_by_name: RangesByName = defaultdict(list)
    for span in spans:
        if time_range := get_span_range(span, is_dated=True):
            for name in {None, *(series.name for series in span.setup.series)}:
                ranges_by_name[name].append(time_range)
    return {name: merge_ranges(ranges) for name, ranges in ranges_by_name.items()}


def _find_claimed_ranges(
    claims: Iterable[Mapping[str | None, list[TimeRange]]],
    name: str | None,
    ranges: Sequence[TimeRange],
) -> Iterator[TimeRange]:
    for ranges_by_name in claims:
        claimed_ranges = ranges_by_name.get(name, [])
        for start, end in claimed_ranges[_find_overlap(claimed_ranges, ranges)]:
            yield TimeRange(start - START_TOLERANCE_SECONDS, end)


def _find_overlap(sorted_ranges: Sequence[TimeRange], ranges: Sequence[TimeRange]) -> slice:
    """Return the slice of `sorted_ranges` that overlaps the extent of `ranges`."""
    if not ranges:
        return slice(0, 0)
    return slice(
        bisect_right(sorted_ranges, ranges[0].start, key=attrgetter("end")),
        bisect_left(sorted_ranges, ranges[-1].end, key=attrgetter("start")),
    )
