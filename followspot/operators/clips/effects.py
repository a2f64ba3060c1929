"""Effects on a clip's frames: annotations, and a blur outside the targets' boxes."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Literal, NamedTuple

import cv2
import numpy as np

from followspot.frame import Frame, Pixels
from followspot.operators.analytics.line import Line
from followspot.operators.analytics.zone import Zone
from followspot.operators.base import Operator
from followspot.operators.imaging.annotation import get_target_color
from followspot.operators.imaging.drawing import (
    Point,
    RgbColor,
    draw_box,
    draw_label,
    draw_polyline,
    position_label,
    render_label,
)
from followspot.operators.imaging.shape_overlays import HIGHLIGHT_COLOR, LINE_COLOR, ZONE_COLOR
from followspot.types import Box, Observation

SAME_FRAME_SECONDS = 0.0005
MAX_INTERPOLATION_SECONDS = 1.1
"""A box is interpolated between rows this close, over frames that were not analyzed."""
BLUR_CELL_COUNT = 24
"""A blurred image is first averaged down to this many cells along its longer side."""

_get_time = attrgetter("time")


class Shape(NamedTuple):
    """The fields of a line or a zone that drawing needs."""

    type: Literal["line", "zone"]
    name: str
    points: tuple[Point, ...]


def list_shapes(operators: Iterable[Operator]) -> tuple[Shape, ...]:
    return tuple(
        Shape("line" if isinstance(operator, Line) else "zone", operator.name, operator.points)
        for operator in operators
        if isinstance(operator, Line | Zone)
    )


class Trajectory:
    """One target's rows, which must not be empty, scaled by `scale`."""

    def __init__(self, observations: Iterable[Observation], scale: float) -> None:
        self.rows = [
            row._replace(box=row.box and Box(*(value * scale for value in row.box)))
            for row in sorted(observations, key=_get_time)
        ]

    def find_box(self, time: float) -> Box | None:
        """Return the box at `time`, or None if the target is lost then or has no rows around it."""
        index = bisect_left(self.rows, time - SAME_FRAME_SECONDS, key=_get_time)
        if index == len(self.rows):
            return None
        later = self.rows[index]
        if later.time <= time + SAME_FRAME_SECONDS:
            return later.box
        earlier = self.rows[index - 1]
        interval = later.time - earlier.time
        if not (index and earlier.box and later.box) or interval > MAX_INTERPOLATION_SECONDS:
            return None
        weight = (time - earlier.time) / interval
        pairs = zip(earlier.box, later.box, strict=True)
        return Box(*(start + weight * (end - start) for start, end in pairs))

    def list_path_points(self, time: float) -> list[Point]:
        """Return the bottom centers of the boxes up to `time`."""
        row_count = bisect_right(self.rows, time + SAME_FRAME_SECONDS, key=_get_time)
        return [row.box.foot for row in self.rows[:row_count] if row.box]


def blur_background(frame: Frame, trajectories: Sequence[Trajectory]) -> Frame:
    """Return a copy of `frame` in which only the boxes of the tracked targets are sharp."""
    scale = BLUR_CELL_COUNT / max(frame.width, frame.height)
    grid_size = (max(round(frame.width * scale), 1), max(round(frame.height * scale), 1))
    planes = tuple(_blur_plane(plane, grid_size) for plane in frame.planes)
    for trajectory in trajectories:
        if not (box := trajectory.find_box(frame.time)):
            continue
        x, y, width, height = box.inside(frame.width, frame.height)
        if min(width, height) <= 0:
            continue
        for original, blurred in zip(frame.planes, planes, strict=True):
            x_step, y_step = frame.subsampling(original)
            rows = slice(round(y / y_step), round((y + height) / y_step))
            columns = slice(round(x / x_step), round((x + width) / x_step))
            blurred[rows, columns] = original[rows, columns]
    return replace(frame, planes=planes)


def _blur_plane(plane: Pixels, grid_size: tuple[int, int]) -> Pixels:
    # Averaging discards the detail, whereas a convolution alone could be partly inverted.
    cells = cv2.GaussianBlur(cv2.resize(plane, grid_size, interpolation=cv2.INTER_AREA), (3, 3), 0)
    return np.asarray(cv2.resize(cells, plane.shape[::-1], interpolation=cv2.INTER_CUBIC), np.uint8)


def draw_annotations(
    frame: Frame, trajectories: Sequence[Trajectory], shapes: Sequence[Shape], clock_text: str
) -> Frame:
    """Return a copy of `frame` with `shapes`, each target's box and path, and `clock_text`."""
    canvas = replace(frame, planes=tuple(plane.copy() for plane in frame.planes))
    for shape in shapes:
        color = ZONE_COLOR if shape.type == "zone" else LINE_COLOR
        draw_polyline(canvas, shape.points, color, is_closed=shape.type == "zone")
        _draw_text(canvas, min(shape.points, key=sum), color, shape.name)
    for trajectory in trajectories:
        last_row = trajectory.rows[-1]
        color = get_target_color(last_row.target)
        if points := trajectory.list_path_points(frame.time):
            draw_polyline(canvas, points, color)
        if box := trajectory.find_box(frame.time):
            draw_box(canvas, box, color)
            _draw_text(canvas, (box.x, box.y), color, last_row.target, last_row.label)
    _draw_text(canvas, (0, canvas.height), HIGHLIGHT_COLOR, clock_text)
    return canvas


def _draw_text(canvas: Frame, bottom_left: Point, color: RgbColor, *texts: str | None) -> None:
    mask = render_label(canvas, *texts)
    draw_label(canvas, mask, position_label(canvas, mask, bottom_left), color)
