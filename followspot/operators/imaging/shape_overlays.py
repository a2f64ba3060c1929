"""Draws lines and zones, with the running counts of their events."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from followspot.frame import Frame
from followspot.operators.analytics.shapes import ShapeAnalytic
from followspot.operators.analytics.zone import Zone
from followspot.operators.imaging.drawing import (
    draw_label,
    draw_polyline,
    fill_box,
    get_line_thickness,
    position_label,
    render_label,
)
from followspot.types import Box, Event

HIGHLIGHT_SECONDS = 0.3
"""A shape changes color for this long when its count rises."""
LINE_COLOR = (255, 220, 0)
ZONE_COLOR = (0, 230, 230)
HIGHLIGHT_COLOR = (255, 255, 255)


@dataclass
class _ShapeOverlay:
    shape: ShapeAnalytic
    counts: Counter[str | None] = field(default_factory=Counter)
    """A line's crossings by direction, or a zone's entries."""
    inside_targets: set[str | None] = field(default_factory=set)
    last_count_time: float = -math.inf

    @property
    def is_zone(self) -> bool:
        return isinstance(self.shape, Zone)

    def count_event(self, event: Event) -> None:
        if event.type == ("enter" if self.is_zone else "crossed"):
            self.counts[event.detail] += 1
            self.last_count_time = event.time
        if self.is_zone and event.type == "enter":
            self.inside_targets.add(event.target)
        elif event.type == "exit":
            self.inside_targets.discard(event.target)

    def format_counts(self) -> str:
        if self.is_zone:
            return f"{len(self.inside_targets)} inside, {self.counts.total()} entered"
        parts = sorted(self.counts.items(), key=lambda item: item[0] or "")
        return ", ".join(f"{count} {direction}" for direction, count in parts) or "0 crossed"

    def get_color(self, time: float) -> tuple[int, int, int]:
        if 0 <= time - self.last_count_time < HIGHLIGHT_SECONDS:
            return HIGHLIGHT_COLOR
        return ZONE_COLOR if self.is_zone else LINE_COLOR


class ShapeOverlays:
    """The lines and zones of one video. Their counts start at its first frame."""

    def __init__(self, shapes: Iterable[ShapeAnalytic]) -> None:
        self._overlays = [_ShapeOverlay(shape) for shape in shapes]
        self._anchors = {overlay.shape.anchor for overlay in self._overlays}

    def count_events(self, events: Iterable[Event]) -> None:
        for event in events:
            for overlay in self._overlays:
                if overlay.shape.name == event.name:
                    overlay.count_event(event)

    def draw_outlines(self, canvas: Frame) -> None:
        for overlay in self._overlays:
            color = overlay.get_color(canvas.time)
            draw_polyline(canvas, overlay.shape.points, color, is_closed=overlay.is_zone)

    def draw_anchors(self, canvas: Frame, box: Box) -> None:
        """Mark each point of `box` that a shape is compared with."""
        side = 3 * get_line_thickness(canvas)
        for anchor in self._anchors:
            point = box.foot if anchor == "bottom" else box.centre
            fill_box(canvas, Box.around(*point, side, side), HIGHLIGHT_COLOR)

    def draw_counts(self, canvas: Frame) -> None:
        """Draw each shape's name and counts at its top-left point, clear of the earlier ones."""
        occupied_boxes: list[Box] = []
        for overlay in self._overlays:
            mask = render_label(canvas, overlay.shape.name, overlay.format_counts())
            box = position_label(canvas, mask, min(overlay.shape.points, key=sum))
            y_step = box.h if box.y < canvas.height / 2 else -box.h
            while any(map(box.overlap, occupied_boxes)):
                if not 0 <= box.y + y_step <= canvas.height - box.h:
                    break
                box = box._replace(y=box.y + y_step)
            occupied_boxes.append(box)
            draw_label(canvas, mask, box, overlay.get_color(canvas.time))
