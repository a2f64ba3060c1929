"""Detecting the crossings of a line segment."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from followspot.checkpoint import rename_fields, saved
from followspot.errors import FieldError, require_field
from followspot.frame import Frame
from followspot.operators.analytics.shapes import (
    MAX_GAP_SECONDS,
    Point,
    ShapeAnalytic,
    check_points,
    compute_margin,
)
from followspot.operators.base import State
from followspot.operators.coverage import Series
from followspot.types import Box, Event, Observation, check_name

Direction = Literal["leftward", "rightward", "upward", "downward"]

MIN_JUMP_SIZES = 2.0
MIN_JUMP_SIZES_PER_SECOND = 12.0
"""A move across one lost frame that exceeds both, in box sizes, is a change of object."""


@saved(
    "line.side",
    rename_fields(
        settled="is_on_positive_side",
        point="last_point",
        time="last_time",
        passed_between_ends="has_intersected_segment",
    ),
)
@dataclass
class LineCrossingState:
    """One target's relation to one line."""

    is_on_positive_side: bool
    """Changes only when the target is beyond the hysteresis margin."""
    last_point: Point
    last_time: float
    has_intersected_segment: bool = False
    """Whether its latest change of side was between the segment's endpoints."""
    lost_row_count: int = 0
    """Since `last_time`."""

    def is_continued_by(self, point: Point, box: Box, time: float) -> bool:
        """Return whether the target can have moved in a straight line to `point` by `time`."""
        elapsed_seconds = time - self.last_time
        if self.lost_row_count == 1:
            max_sizes = max(MIN_JUMP_SIZES, MIN_JUMP_SIZES_PER_SECOND * elapsed_seconds)
            if math.dist(point, self.last_point) > max_sizes * math.sqrt(box.w * box.h):
                return False
        return elapsed_seconds <= MAX_GAP_SECONDS


@dataclass(frozen=True, kw_only=True)
class Line(ShapeAnalytic):
    """Reports each crossing, with its direction in the image."""

    direction: Direction | None = None
    """Report only crossings in this direction."""
    direction_names: dict[Direction, str] = field(default_factory=dict, hash=False)
    """What events and counts call each direction, such as `{rightward: in, leftward: out}`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_points(self, "points", self.points, 2, 2)
        directions = self._list_directions()
        is_valid = self.direction in (None, *directions)
        require_field(self, "direction", is_valid, " or ".join(directions))
        names = self.direction_names
        is_valid = isinstance(names, Mapping) and set(names) <= set(directions)
        require_field(self, "direction_names", is_valid, f"names for {' and '.join(directions)}")
        with FieldError.prefix_keys("direction_names"):
            for name in names.values():
                check_name("direction", name)
        is_distinct = len(set(map(self._get_direction_name, directions))) == len(directions)
        require_field(self, "direction_names", is_distinct, "a different name for each direction")

    def list_series(self) -> list[Series]:
        directions = [self.direction] if self.direction else self._list_directions()
        return [Series("crossed", self.name, self._get_direction_name(item)) for item in directions]

    def observe(
        self, state: State, frame: Frame, observations: Sequence[Observation]
    ) -> Iterator[Event]:
        for observation in observations:
            crossing: LineCrossingState | None = state.get(observation.target)
            if not observation.box:
                if crossing:
                    crossing.lost_row_count += 1
                continue
            point = self._get_anchor_point(observation.box)
            fraction, distance = self._project_point(point)
            is_positive = distance > 0
            if not (
                crossing and crossing.is_continued_by(point, observation.box, observation.time)
            ):
                state[observation.target] = LineCrossingState(is_positive, point, observation.time)
                continue
            last_fraction, last_distance = self._project_point(crossing.last_point)
            if (last_distance > 0) != is_positive:
                shift = (fraction - last_fraction) * last_distance / (last_distance - distance)
                crossing.has_intersected_segment = 0 <= last_fraction + shift <= 1
            crossing.last_point = point
            crossing.last_time = observation.time
            crossing.lost_row_count = 0
            has_changed_side = is_positive != crossing.is_on_positive_side
            if has_changed_side and abs(distance) > compute_margin(observation.box):
                crossing.is_on_positive_side = is_positive
                direction = self._get_direction(to_positive=is_positive)
                is_reported = self.direction in (None, direction) and self._is_selected(observation)
                if crossing.has_intersected_segment and is_reported:
                    detail = self._get_direction_name(direction)
                    yield Event.of("crossed", observation, point, self.name, detail)

    def _list_directions(self) -> list[Direction]:
        return [self._get_direction(to_positive=True), self._get_direction(to_positive=False)]

    def _get_direction_name(self, direction: Direction) -> str:
        return self.direction_names.get(direction, direction)

    def is_clear_of_margin(self, box: Box) -> bool:
        """Return whether a target at `box` is on a side that does not depend on its history."""
        _, distance = self._project_point(self._get_anchor_point(box))
        return abs(distance) > compute_margin(box)

    def _project_point(self, point: Point) -> tuple[float, float]:
        """Return the point's fraction along the segment, and its signed distance in pixels."""
        (x0, y0), (x1, y1) = self.points
        dx = x1 - x0
        dy = y1 - y0
        x = point[0] - x0
        y = point[1] - y0
        length = math.hypot(dx, dy)
        return (x * dx + y * dy) / length**2, (x * dy - y * dx) / length

    def _get_direction(self, *, to_positive: bool) -> Direction:
        """Return the image direction of a crossing to the positive or the negative side."""
        (x0, y0), (x1, y1) = self.points
        if abs(y1 - y0) >= abs(x1 - x0):
            return "rightward" if (y1 > y0) == to_positive else "leftward"
        return "upward" if (x1 > x0) == to_positive else "downward"
