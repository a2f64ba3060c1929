"""Detecting entries into a polygon, dwells in it and exits from it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real

import cv2
import numpy as np

from followspot.checkpoint import rename_fields, saved
from followspot.errors import require_field
from followspot.frame import Floats, Frame
from followspot.operators.analytics.shapes import (
    MAX_GAP_SECONDS,
    MAX_POINTS,
    Point,
    ShapeAnalytic,
    check_points,
    compute_margin,
)
from followspot.operators.base import State
from followspot.operators.coverage import OCCUPANCY_TYPE, Series
from followspot.types import Event, Observation


@saved(
    "zone.stay",
    rename_fields(
        since="entry_time", point="last_point", time="last_time", has_dwelt="has_reported_dwell"
    ),
)
@dataclass
class ZoneVisit:
    """One target's current visit to one zone."""

    entry_time: float
    last_point: Point
    last_time: float
    has_reported_dwell: bool = False
    was_lost: bool = False
    """Whether its previous observation had no box."""

    @property
    def duration_seconds(self) -> float:
        return self.last_time - self.entry_time


@dataclass(frozen=True, kw_only=True)
class Zone(ShapeAnalytic):
    """Reports each entry and exit, and one dwell in each visit that lasts `dwell_seconds`."""

    dwell_seconds: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_points(self, "points", self.points, 3, MAX_POINTS)
        seconds = self.dwell_seconds
        is_valid = seconds is None or (isinstance(seconds, Real) and seconds > 0)
        require_field(self, "dwell_seconds", is_valid, "more than 0")

    @cached_property
    def _polygon(self) -> Floats:
        return np.array(self.points, np.float32)

    def list_series(self) -> list[Series]:
        dwell_types = ["dwell"] if self.dwell_seconds else []
        series_types = ["enter", *dwell_types, "exit", OCCUPANCY_TYPE]
        return [Series(series_type, self.name) for series_type in series_types]

    def observe(
        self, state: State, frame: Frame, observations: Sequence[Observation]
    ) -> Iterator[Event]:
        dwell_seconds = self.dwell_seconds or math.inf
        for observation in observations:
            visit: ZoneVisit | None = state.get(observation.target)
            if not observation.box:
                # Every target is lost for one frame after a gap, even if it has not moved.
                if visit and not visit.was_lost:
                    visit.was_lost = True
                elif visit and observation.time - visit.last_time > MAX_GAP_SECONDS:
                    yield self._end_visit(state, observation, "lost")
                continue
            point = self._get_anchor_point(observation.box)
            # A clipped box ends at the frame's height, one more than the last row's coordinate.
            pixel = min(point[0], frame.width - 1), min(point[1], frame.height - 1)
            # In pixels, and positive inside the polygon.
            distance = cv2.pointPolygonTest(self._polygon, pixel, measureDist=True)
            if visit:
                visit.was_lost = False
                visit.last_point = point
                visit.last_time = observation.time
                duration = visit.duration_seconds
                if distance < -compute_margin(observation.box):
                    yield self._end_visit(state, observation, None)
                elif not visit.has_reported_dwell and duration >= dwell_seconds:
                    visit.has_reported_dwell = True
                    yield Event.of("dwell", observation, point, self.name, seconds=duration)
            elif distance >= 0 and self._is_selected(observation):
                state[observation.target] = ZoneVisit(observation.time, point, observation.time)
                yield Event.of("enter", observation, point, self.name)

    def end(self, state: State, last: Observation) -> Iterator[Event]:
        if visit := state.get(last.target):
            # After a restart, a camera's stored rows can be later than its checkpoint.
            if last.box and last.time > visit.last_time:
                visit.last_point = self._get_anchor_point(last.box)
                visit.last_time = last.time
            yield self._end_visit(state, last, "ended")

    def _end_visit(self, state: State, observation: Observation, cause: str | None) -> Event:
        """Remove the target's visit from `state`, and return its `exit` event."""
        visit: ZoneVisit = state.pop(observation.target)
        return Event.of(
            "exit", observation, visit.last_point, self.name, cause, visit.duration_seconds
        )
