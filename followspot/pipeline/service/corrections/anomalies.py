"""The intervals in which a track is most likely to be incorrect."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter
from typing import Literal, NamedTuple

from followspot.io.keyframes import Keyframe
from followspot.operators.sources.time_bound import TimeBound
from followspot.pipeline.service.export import iterate_stored_rows
from followspot.pipeline.store.database import Store
from followspot.pipeline.store.rows import RowFilter
from followspot.pipeline.store.sources import SourceRecord
from followspot.types import Box, Observation

CLOSE_OVERLAP_FRACTION = 0.3
"""Two targets pass closely if their boxes share more than this fraction of the smaller one."""
LOW_SCORE_THRESHOLD = 0.4
SEVERE_LOST_SECONDS = 3.0
"""A re-detection after this long has the highest severity."""
MAX_PAUSE_SECONDS = 1.0
"""An anomaly continues through a shorter interruption."""
REVIEW_MARGIN_SECONDS = 0.5
"""A keyframe resolves the anomalies of its target that are this near."""
MAX_SCANNED_ROWS = 100_000
"""For each page."""
MAX_SCANNED_ANOMALIES = 5000
"""Ends a page early in a crowd, where the close pairs far outnumber the rows."""

AnomalyType = Literal["redetection", "close_pass", "low_score"]


class _AnomalyKey(NamedTuple):
    type: AnomalyType
    target: str
    other: str | None = None


@dataclass
class Anomaly:
    """An interval of one or two targets, with the row of its most severe frame."""

    type: AnomalyType
    other: str | None
    row: Observation
    severity: float
    first_row: Observation
    last_row: Observation


class AnomalyPage(NamedTuple):
    anomalies: list[Anomaly]
    """In order of their start."""
    next_time: float | None
    """The time of the first frame that was not scanned, if there is one."""


def scan_anomalies(store: Store, source: SourceRecord, since: float) -> AnomalyPage:
    """Return the anomalies that start at `since` or soon after. This blocks."""
    # The earlier rows show which anomalies had already started, and how long a target was lost.
    lookback_start = TimeBound(max(since - SEVERE_LOST_SECONDS - MAX_PAUSE_SECONDS, 0))
    rows = iterate_stored_rows(store, source, RowFilter(since=lookback_start))
    finder = AnomalyFinder()
    row_count = 0
    earlier_count = 0
    next_time = None
    for time, group in groupby(rows, attrgetter("time")):
        anomaly_count = len(finder.anomalies) - earlier_count
        if row_count >= MAX_SCANNED_ROWS or anomaly_count >= MAX_SCANNED_ANOMALIES:
            next_time = time
            break
        frame_rows = list(group)
        finder.observe_rows(frame_rows)
        if time < since:
            earlier_count = len(finder.anomalies)
        else:
            row_count += len(frame_rows)
    return AnomalyPage(finder.anomalies[earlier_count:], next_time)


def remove_reviewed_anomalies(
    anomalies: Iterable[Anomaly], keyframes: Iterable[Keyframe], fps: float
) -> list[Anomaly]:
    """Return the anomalies that have no keyframe. Each target's `keyframes` are in order."""
    frames_by_target = defaultdict(list)
    for keyframe in keyframes:
        frames_by_target[keyframe.target].append(keyframe.frame)
    margin = REVIEW_MARGIN_SECONDS * fps

    def has_keyframe(anomaly: Anomaly, name: str | None) -> bool:
        frames = frames_by_target.get(name or "", [])
        index = bisect_left(frames, anomaly.first_row.frame - margin)
        return index < len(frames) and frames[index] <= anomaly.last_row.frame + margin

    return [
        anomaly
        for anomaly in anomalies
        if not (has_keyframe(anomaly, anomaly.row.target) or has_keyframe(anomaly, anomaly.other))
    ]


class AnomalyFinder:
    """Collects the anomalies in a source's rows, one frame at a time."""

    def __init__(self) -> None:
        self.anomalies: list[Anomaly] = []
        self._latest_anomalies: dict[_AnomalyKey, Anomaly] = {}
        self._lost_times: dict[str, float] = {}
        """Since when each lost target has been lost."""

    def observe_rows(self, rows: Sequence[Observation]) -> None:
        for row in rows:
            if row.box is None:
                self._lost_times.setdefault(row.target, row.time)
                continue
            if (lost_time := self._lost_times.pop(row.target, None)) is not None:
                lost_fraction = min((row.time - lost_time) / SEVERE_LOST_SECONDS, 1)
                self._record_anomaly(
                    _AnomalyKey("redetection", row.target), row, (1 + lost_fraction) / 2
                )
            if row.score < LOW_SCORE_THRESHOLD:
                severity = 1 - row.score / LOW_SCORE_THRESHOLD
                self._record_anomaly(_AnomalyKey("low_score", row.target), row, severity)
        for row, other, fraction in _find_close_pairs(rows):
            self._record_anomaly(_AnomalyKey("close_pass", row.target, other.target), row, fraction)

    def _record_anomaly(self, key: _AnomalyKey, row: Observation, severity: float) -> None:
        anomaly = self._latest_anomalies.get(key)
        if anomaly is None or row.time - anomaly.last_row.time > MAX_PAUSE_SECONDS:
            anomaly = Anomaly(key.type, key.other, row, severity, first_row=row, last_row=row)
            self._latest_anomalies[key] = anomaly
            self.anomalies.append(anomaly)
        anomaly.last_row = row
        if severity > anomaly.severity:
            anomaly.row = row
            anomaly.severity = severity


def _find_close_pairs(
    rows: Sequence[Observation],
) -> Iterator[tuple[Observation, Observation, float]]:
    """Yield each pair in the order of `rows`, with its overlap. It sweeps from left to right."""
    boxes: list[tuple[Box, int]] = sorted(
        (row.box, index) for index, row in enumerate(rows) if row.box
    )
    for position, (box, index) in enumerate(boxes):
        for other_position in range(position + 1, len(boxes)):
            other_box, other_index = boxes[other_position]
            if other_box.x >= box.x + box.w:
                break
            if overlap := box.overlap(other_box):
                fraction = overlap / min(box.w * box.h, other_box.w * other_box.h)
                if fraction > CLOSE_OVERLAP_FRACTION:
                    first_index, second_index = sorted((index, other_index))
                    yield rows[first_index], rows[second_index], min(fraction, 1)
