"""The reduced images that the `motion` operator works on."""

import math
from collections.abc import Iterable

import cv2
import numpy as np

from followspot.frame import Floats, Frame, Pixels
from followspot.operators.imaging.conversion import compute_fitted_size
from followspot.trackers.scene_change import downsample_luma

MAX_SAMPLE_SIDE = 384
"""Frames are downsampled to this longer side, in pixels."""
BOX_MARGIN_PIXELS = 2
MIN_SAMPLE_DIFFERENCE = 20
_CHANNEL_OFFSETS = np.array([0, 128, 128], np.float32)[:, None, None]
_BLOCK_KERNEL = np.ones((2, 2), np.uint8)


def downsample_frame(frame: Frame) -> Floats:
    """Return (3, H, W) full-range luma and zero-centered chroma, at most MAX_SAMPLE_SIDE a side."""
    size = compute_fitted_size(frame, MAX_SAMPLE_SIDE)
    planes = [_downsample_plane(plane, size) for plane in frame.planes]
    if frame.encoding is None:
        luma, red, blue = cv2.split(cv2.cvtColor(planes[0], cv2.COLOR_BGR2YCrCb))
        planes = [np.asarray(plane, np.uint8) for plane in (luma, blue, red)]
    image = unpack_image(np.stack(planes))
    if frame.encoding and not frame.encoding.full_range:
        np.clip((image[0] - 16) * (255 / 219), 0, 255, out=image[0])
    return image


def pack_image(image: Floats) -> Pixels:
    """Return `image` in bytes, which take a quarter of the space in a checkpoint."""
    return np.asarray((image + (_CHANNEL_OFFSETS + 0.5)).clip(0, 255), np.uint8)


def unpack_image(packed_image: Pixels) -> Floats:
    return np.asarray(packed_image - _CHANNEL_OFFSETS)


def sample_luma(frame: Frame) -> Pixels:
    """Return point samples of the frame's brightness, which cost almost nothing."""
    samples = downsample_luma(frame)
    return samples if frame.encoding else np.asarray(samples[..., 1], order="C")


def have_samples_changed(samples: Pixels, earlier_samples: Pixels) -> bool:
    """Return whether any block of 2x2 samples has changed, which noise alone rarely causes."""
    block_differences = cv2.erode(cv2.absdiff(samples, earlier_samples), _BLOCK_KERNEL)
    return bool(block_differences.max() > MIN_SAMPLE_DIFFERENCE)


def draw_box_mask(
    boxes: Iterable[Floats], shape: tuple[int, ...], margin: int = BOX_MARGIN_PIXELS
) -> Pixels:
    """Return a mask that is 1 in and around each box's corners. `shape` ends with its own."""
    mask = np.zeros(shape[-2:], np.uint8)
    for box in boxes:
        mask[get_box_region(box, margin)] = 1
    return mask


def get_box_region(box: Floats, margin: int) -> tuple[slice, slice]:
    """Return the rows and columns of a left, top, right and bottom, with `margin` on each side."""
    left, top = (max(int(value) - margin, 0) for value in box[:2].tolist())
    right, bottom = (max(math.ceil(value) + margin, 0) for value in box[2:].tolist())
    return slice(top, bottom), slice(left, right)


def _downsample_plane(plane: Pixels, size: tuple[int, int]) -> Pixels:
    # Halving is OpenCV's fast path, and it averages out noise.
    while plane.shape[1] >= 2 * size[0]:
        half_size = plane.shape[1] // 2, max(plane.shape[0] // 2, 1)
        plane = np.asarray(cv2.resize(plane, half_size, interpolation=cv2.INTER_LINEAR), np.uint8)
    return np.asarray(cv2.resize(plane, size, interpolation=cv2.INTER_LINEAR), np.uint8)
