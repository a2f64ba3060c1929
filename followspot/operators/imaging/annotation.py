"""Annotates frames with their targets' boxes, names, classes and trails, and with shapes."""

import colorsys
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from followspot.frame import Frame
from followspot.operators.analytics.shapes import ShapeAnalytic
from followspot.operators.imaging.drawing import (
    RgbColor,
    draw_box,
    draw_label,
    draw_polyline,
    position_label,
    render_label,
)
from followspot.operators.imaging.shape_overlays import ShapeOverlays
from followspot.types import Box, Observation

TRAIL_SECONDS = 1.5
LOST_LABEL_SECONDS = 2.0
MAX_LABELED_TARGETS = 100
"""With more targets only boxes are drawn, because names and trails would cover the image."""
_LOST_COLOR = (190, 190, 190)


class _TrailPoint(NamedTuple):
    time: float
    box: Box


@dataclass
class _TargetOverlay:
    color: RgbColor
    trail: deque[_TrailPoint] = field(default_factory=deque)

    def extend_trail(self, time: float, box: Box) -> None:
        self.trail.append(_TrailPoint(time, box))
        while self.trail[0].time < time - TRAIL_SECONDS:
            self.trail.popleft()


class Annotator:
    """Annotates the frames of one video, in order. It stores each target's recent trajectory."""

    def __init__(self, shapes: Iterable[ShapeAnalytic] = ()) -> None:
        self.shape_overlays = ShapeOverlays(shapes)
        self._overlays: dict[str, _TargetOverlay] = {}

    def annotate_frame(self, frame: Frame, observations: list[Observation]) -> Frame:
        """Return an annotated copy of `frame`."""
        # The decoder uses the original planes as reference frames, so they must not change.
        canvas = replace(frame, planes=tuple(plane.copy() for plane in frame.planes))
        self._prune_overlays(observations)
        self.shape_overlays.draw_outlines(canvas)
        for observation in observations:
            name = observation.target
            box = observation.box
            if name not in self._overlays:
                self._overlays[name] = _TargetOverlay(get_target_color(name))
            overlay = self._overlays[name]
            if box and len(observations) > MAX_LABELED_TARGETS:
                draw_box(canvas, box, overlay.color)
            elif box:
                overlay.extend_trail(frame.time, box)
                draw_polyline(canvas, [point.box.foot for point in overlay.trail], overlay.color)
                draw_box(canvas, box, overlay.color)
                self.shape_overlays.draw_anchors(canvas, box)
                _draw_target_label(canvas, box, overlay.color, name, observation.label)
            elif overlay.trail and frame.time - overlay.trail[-1].time < LOST_LABEL_SECONDS:
                _draw_target_label(canvas, overlay.trail[-1].box, _LOST_COLOR, name, "lost")
        self.shape_overlays.draw_counts(canvas)
        return canvas

    def _prune_overlays(self, observations: list[Observation]) -> None:
        """Delete the overlays of ended targets, once they far outnumber the active ones."""
        if len(self._overlays) > 2 * len(observations) + 100:
            active_names = {observation.target for observation in observations}
            self._overlays = {
                name: overlay for name, overlay in self._overlays.items() if name in active_names
            }


def get_target_color(target: str) -> RgbColor:
    """Return a color for the name `target`. Consecutive numbers get distant hues."""
    name_hash = sum(
        weight * ord(character) for weight, character in enumerate(reversed(target), start=1)
    )
    hue = (0.6 + 0.382 * name_hash) % 1  # Steps of the golden angle.
    red, green, blue = (round(255 * value) for value in colorsys.hsv_to_rgb(hue, 0.65, 1))
    return red, green, blue


def _draw_target_label(canvas: Frame, box: Box, color: RgbColor, *texts: str | None) -> None:
    mask = render_label(canvas, *texts)
    draw_label(canvas, mask, position_label(canvas, mask, (box.x, box.y)), color)
