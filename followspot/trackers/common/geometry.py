"""Tests of a box's position in its frame."""

from followspot.frame import Frame
from followspot.types import Box

MIN_EDGE_MARGIN_PIXELS = 2


def is_near_edge(box: Box, frame: Frame, margin: tuple[float, float] = (0.1, 0.1)) -> bool:
    """Return whether `box` is within `margin`, in its own widths and heights, of a frame edge."""
    margin_x, margin_y = margin
    return (
        min(box.x, frame.width - box.x - box.w) < margin_x * box.w + MIN_EDGE_MARGIN_PIXELS
        or min(box.y, frame.height - box.y - box.h) < margin_y * box.h + MIN_EDGE_MARGIN_PIXELS
    )
