"""Draws outlines and labels directly on a frame's YUV planes."""

from collections.abc import Sequence

import cv2
import numpy as np

from followspot.frame import Frame, Pixels, convert_rgb_to_channels
from followspot.operators.imaging.text import render_text
from followspot.types import Box

MIN_FONT_SIZE = 13
FONT_SIZE_FRACTION = 1 / 40
"""Of the frame's height."""
_TEXT_LUMA = 20

type RgbColor = tuple[int, int, int]
type Point = tuple[float, float]


def get_line_thickness(canvas: Frame) -> int:
    return max(2, round(canvas.height / 360))


def draw_polyline(
    canvas: Frame, points: Sequence[Point], color: RgbColor, *, is_closed: bool = False
) -> None:
    thickness = get_line_thickness(canvas)
    channel_values = convert_rgb_to_channels(canvas.encoding, color)
    for plane, value in zip(canvas.planes, channel_values, strict=True):
        subsampling = canvas.subsampling(plane)
        plane_points = (np.array(points) / subsampling).astype(np.int32)
        cv2.polylines(plane, [plane_points], is_closed, value, max(1, thickness // subsampling[0]))


def draw_box(canvas: Frame, box: Box, color: RgbColor) -> None:
    right = box.x + box.w
    bottom = box.y + box.h
    corners = [(box.x, box.y), (right, box.y), (right, bottom), (box.x, bottom)]
    draw_polyline(canvas, corners, color, is_closed=True)


def fill_box(canvas: Frame, box: Box, color: RgbColor) -> None:
    channel_values = convert_rgb_to_channels(canvas.encoding, color)
    for plane, value in zip(canvas.planes, channel_values, strict=True):
        x_step, y_step = canvas.subsampling(plane)
        top_left = (int(box.x / x_step), int(box.y / y_step))
        bottom_right = (int((box.x + box.w - 1) / x_step), int((box.y + box.h - 1) / y_step))
        cv2.rectangle(plane, top_left, bottom_right, value, cv2.FILLED)


def render_label(canvas: Frame, *texts: str | None) -> Pixels:
    """Return the mask of `texts`, side by side, so that right-to-left text reorders no other."""
    size = max(MIN_FONT_SIZE, round(FONT_SIZE_FRACTION * canvas.height))
    return np.hstack([render_text(text, size) for text in texts if text])


def position_label(canvas: Frame, mask: Pixels, bottom_left: Point) -> Box:
    """Return the label's box at `bottom_left`, moved as needed to start inside `canvas`."""
    height, width = mask.shape
    left = max(0, min(round(bottom_left[0]) - 1, canvas.width - width))
    top = max(0, min(round(bottom_left[1]), canvas.height) - height)
    return Box(left, top, width, height)


def draw_label(canvas: Frame, mask: Pixels, box: Box, color: RgbColor) -> None:
    """Draw the text in `mask` on a rectangle of `color`, at a `box` from `position_label`."""
    fill_box(canvas, box, color)
    left, top, width, height = map(int, box)
    luma = canvas.planes[0][top : top + height, left : left + width]
    alpha = mask[: luma.shape[0], : luma.shape[1]] / np.float32(255)
    luma[:] = luma * (1 - alpha) + _TEXT_LUMA * alpha
