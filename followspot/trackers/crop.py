"""Square crops, sampled from a frame's planes without converting the rest of the frame."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from followspot.frame import Frame, Pixels, convert_rgb_to_channels, get_rgb_matrix
from followspot.types import Box

BORDER_GRAY_LEVEL = 128
"""The value of each RGB channel outside the frame."""


class Window(NamedTuple):
    """A square region by its center and side, in frame pixels. It may extend past the frame."""

    frame: Frame
    x: float
    y: float
    side: float


def get_border_values(frame: Frame) -> tuple[int, ...]:
    """Return the value of each channel outside `frame`, in the frame's own encoding."""
    return convert_rgb_to_channels(
        frame.encoding, (BORDER_GRAY_LEVEL, BORDER_GRAY_LEVEL, BORDER_GRAY_LEVEL)
    )


def crop(windows: Sequence[Window], size: int) -> Pixels:
    """Return (N, size, size, 3) RGB pixels, sampled bilinearly from the N `windows`."""
    crops = np.empty((len(windows), size, size, 3), np.uint8)
    for output, window in zip(crops, windows, strict=True):
        frame = window.frame
        pixel_step = window.side / size
        channels = []
        # A BGR frame has three border values but a single, interleaved plane.
        for plane, border_value in zip(frame.planes, get_border_values(frame), strict=False):
            subsampling_x, subsampling_y = frame.subsampling(plane)
            channel = sample_plane(
                plane,
                center_x=window.x / subsampling_x,
                center_y=window.y / subsampling_y,
                step_x=pixel_step / subsampling_x,
                step_y=pixel_step / subsampling_y,
                size=size,
                border_value=border_value,
            )
            channels.append(channel)
        cv2.transform(cv2.merge(channels), get_rgb_matrix(frame.encoding), dst=output)
    return crops


def sample_box(frame: Frame, box: Box, size: int) -> Pixels:
    """Return the RGB pixels of `box`, resampled to `size` x `size`."""
    center_x, center_y = box.centre
    channels = []
    for plane in frame.planes:
        subsampling_x, subsampling_y = frame.subsampling(plane)
        channel = sample_plane(
            plane,
            center_x=center_x / subsampling_x,
            center_y=center_y / subsampling_y,
            step_x=box.w / size / subsampling_x,
            step_y=box.h / size / subsampling_y,
            size=size,
        )
        channels.append(channel)
    return np.asarray(cv2.transform(cv2.merge(channels), get_rgb_matrix(frame.encoding)), np.uint8)


def sample_plane(
    plane: Pixels,
    center_x: float,
    center_y: float,
    step_x: float,
    step_y: float,
    size: int,
    border_value: int = BORDER_GRAY_LEVEL,
) -> Pixels:
    """Return `size` x `size` bilinear samples of `plane`. Center and steps are in its pixels."""
    # OpenCV puts a pixel's center at integer coordinates; boxes put its corner there.
    left = center_x - step_x * (size - 1) / 2 - 0.5
    top = center_y - step_y * (size - 1) / 2 - 0.5
    crop_to_plane = np.array([[step_x, 0, left], [0, step_y, top]])
    samples = cv2.warpAffine(
        plane,
        crop_to_plane,
        (size, size),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderValue=(border_value,) * 3,
    )
    return np.asarray(samples)
