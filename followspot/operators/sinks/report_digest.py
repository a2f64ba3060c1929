"""Summarizes one source as a digest, from which the report is rendered.

A digest is stored as JSON, so that a later run can skip the source and still report on it.
"""

import base64
import math
from collections import defaultdict
from typing import NotRequired, TypedDict

from followspot.operators.base import Step, View
from followspot.operators.counts.intervals import MONTH_SECONDS, parse_interval
from followspot.operators.counts.recorder import CountingSink, CountRecorder
from followspot.operators.counts.table import CountRow
from followspot.operators.coverage import OCCUPANCY_TYPE
from followspot.operators.imaging.heat_map import HeatMap
from followspot.types import Event, Observation

MAX_TARGETS = 2000
"""The number of targets that get a path and a thumbnail. All targets are counted."""
MAX_PATH_POINTS = 200
INITIAL_POINT_SPACING = 3
MAX_HISTOGRAM_BINS = 60
_BIN_SECONDS = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200, 86400, 604800)
_COUNTED_EVENT_TYPES = ("started", "crossed", "enter", "dwell")
_ZONE_EVENT_VERBS = {"enter": "entered", "dwell": "lingered"}


class TargetDigest(TypedDict):
    """The stored summary of one target."""

    since: float
    path: list[list[int]]
    """The [x, y] points of its trajectory."""
    step: int
    """The minimum distance between consecutive points, in pixels."""
    did: list[str]
    """The labels of its line and zone events."""
    picture: str | None
    """A base64 JPEG thumbnail."""
    until: NotRequired[float]


class SourceDigest(TypedDict):
    """The stored summary of one source."""

    width: int
    height: int
    origin: float | None
    seconds: float
    """The duration."""
    still: str
    """A base64 JPEG of the first frame."""
    heat: str
    """A base64 JPEG of the heat map."""
    started: int
    """The number of targets."""
    targets: dict[str, TargetDigest]
    time_zone: NotRequired[str]
    """This and the other optional keys are missing from the digests of earlier releases."""
    interval: int
    """The width of a histogram bin, in seconds."""
    bin_edges: NotRequired[list[float]]
    """In source time."""
    series: dict[str, list[int | None]]
    """A histogram of events over time, for each label. A bin without video is None."""
    occupancy: NotRequired[dict[str, list[int | None]]]
    """The maximum number of targets in each bin, for each zone."""
    counts: NotRequired[list[CountRow]]
    """The table of counts."""


class DigestBuilder:
    """Accumulates the steps of one source."""

    def __init__(self, sink: CountingSink, source: str) -> None:
        self._sink = sink
        self._recorder = CountRecorder(source, sink.time_zone)
        self._view: View | None = None
        self._heat_map = HeatMap(1, 1)
        self._targets: dict[str, TargetDigest] = {}
        self._duration_seconds = 0.0
        self._target_count = 0

    def add_step(self, step: Step) -> None:
        self._recorder.add_step(step)
        if step.view:
            self._view = step.view
            self._heat_map = HeatMap(step.view.width, step.view.height)
        if step.frame:
            self._extend_duration(step.frame.time)
        self._heat_map.add_points(
            [observation.box.foot for observation in step.observations if observation.box]
        )
        for observation in step.observations:
            self._add_observation(observation)
        for event in step.events:
            self._add_event(event)

    def build_digest(self) -> SourceDigest | None:
        """Return the digest, or None if the source gave no frame."""
        if not (view := self._view):
            return None
        recorder = self._recorder
        extent = recorder.get_extent()
        bin_seconds = _choose_bin_seconds(extent.end - extent.start if extent else 0)
        bin_edges = []
        table_rows = []
        histograms: dict[str, list[int | None]] = defaultdict(list)
        occupancy: dict[str, list[int | None]] = defaultdict(list)
        if extent:
            buckets = recorder.create_buckets(parse_interval(self._sink.interval), extent)
            table_rows = list(recorder.build_table(buckets, self._sink.by_label).generate_rows())
            bins = recorder.create_buckets(bin_seconds, extent)
            bin_edges = [edge - (view.origin or 0) for edge in bins.edges]
            for row in recorder.build_table(bins, by_label=False).generate_rows():
                if row.type == OCCUPANCY_TYPE:
                    occupancy[str(row.name)].append(row.count)
                elif row.type in _COUNTED_EVENT_TYPES:
                    histograms[_format_label(row.type, row.name, row.direction)].append(row.count)
        return SourceDigest(
            width=view.width,
            height=view.height,
            origin=view.origin,
            seconds=self._duration_seconds,
            still=_encode_base64(view.still),
            heat=_encode_base64(self._heat_map.render_overlay(view.still)),
            started=self._target_count,
            targets=self._targets,
            time_zone=recorder.time_zone,
            interval=bin_seconds,
            bin_edges=bin_edges,
            series=histograms,
            occupancy=occupancy,
            counts=table_rows,
        )

    def _extend_duration(self, time: float) -> None:
        self._duration_seconds = max(self._duration_seconds, time)

    def _add_observation(self, observation: Observation) -> None:
        self._extend_duration(observation.time)
        if not observation.box:
            return
        if observation.target not in self._targets:
            if len(self._targets) >= MAX_TARGETS:
                return
            self._targets[observation.target] = TargetDigest(
                since=observation.time, path=[], step=INITIAL_POINT_SPACING, did=[], picture=None
            )
        target = self._targets[observation.target]
        target["until"] = observation.time
        path = target["path"]
        point = [round(coordinate) for coordinate in observation.box.foot]
        if not path or math.dist(path[-1], point) >= target["step"]:
            path.append(point)
        if len(path) > MAX_PATH_POINTS:
            target["path"] = path[::2]
            target["step"] *= 2

    def _add_event(self, event: Event) -> None:
        self._extend_duration(event.time)
        if event.type not in _COUNTED_EVENT_TYPES:
            return
        label = _format_label(event.type, event.name, event.detail)
        if event.type == "started":
            self._target_count += 1
        if target := self._targets.get(event.target or ""):
            if event.name and label not in target["did"]:
                target["did"].append(label)
            if event.picture:
                target["picture"] = _encode_base64(event.picture)


def _format_label(event_type: str, name: str | None, direction: str | None) -> str:
    return f"{name}: {_ZONE_EVENT_VERBS.get(event_type, direction)}" if name else "New targets"


def _choose_bin_seconds(duration_seconds: float) -> int:
    """Return the narrowest bin that gives at most MAX_HISTOGRAM_BINS, or else a month."""
    for bin_seconds in _BIN_SECONDS:
        if duration_seconds / bin_seconds < MAX_HISTOGRAM_BINS:
            return bin_seconds
    return MONTH_SECONDS


def _encode_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
