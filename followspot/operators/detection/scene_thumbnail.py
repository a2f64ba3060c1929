"""A very small image of a frame, which shows at little cost whether anything has changed."""

from collections.abc import Sequence

import cv2
import numpy as np

from followspot.frame import Frame, Pixels
from followspot.operators.analytics.shapes import Point
from followspot.operators.detection.box_arrays import Mask
from followspot.operators.imaging.conversion import compute_fitted_size

THUMBNAIL_SIDE = 160
CHANGE_THRESHOLD = 10
"""The difference in any 8-bit channel above which a pixel of the thumbnail has changed."""
MIN_CHANGED_PIXELS = 3


def create_thumbnail(frame: Frame, masks: Sequence[Sequence[Point]]) -> Pixels:
    """Return an (H, W, 3) image of `frame` that is 0 within the polygons of `masks`."""
    width, height = compute_fitted_size(frame, THUMBNAIL_SIDE)
    planes = []
    for plane in frame.planes:
        # Sampling before averaging makes the cost independent of the frame's size.
        samples = cv2.resize(plane, (2 * width, 2 * height), interpolation=cv2.INTER_LINEAR)
        planes.append(cv2.resize(samples, (width, height), interpolation=cv2.INTER_AREA))
    thumbnail = np.asarray(cv2.merge(planes), np.uint8)
    for polygon in masks:
        vertices = np.round(np.array(polygon) * width / frame.width).astype(np.int32)
        cv2.fillPoly(thumbnail, [vertices], (0, 0, 0))
    return thumbnail


def find_changed_pixels(reference: Pixels | None, thumbnail: Pixels) -> Mask:
    """Return the (H, W) mask of differing pixels, which is all of them without a `reference`."""
    if reference is None or reference.shape != thumbnail.shape:
        return np.ones(thumbnail.shape[:2], bool)
    limits = np.full(3, float(CHANGE_THRESHOLD))
    is_unchanged = cv2.inRange(cv2.absdiff(thumbnail, reference), np.zeros(3), limits)
    return np.asarray(is_unchanged == 0)


def has_changed(change_mask: Mask) -> bool:
    """Return whether `change_mask` has more pixels than noise would give."""
    return int(np.count_nonzero(change_mask)) >= MIN_CHANGED_PIXELS
