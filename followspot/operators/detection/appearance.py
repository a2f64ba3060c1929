"""What association compares in a box's pixels: colors to identify it, structure to see it rest."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from followspot.frame import Floats, Frame
from followspot.trackers.gap_reference import GapReference
from followspot.types import Box

STRIPE_COUNT = 4
QUANTILE_COUNT = 4
DESCRIPTOR_SHAPE = (STRIPE_COUNT * QUANTILE_COUNT, 3)
SIDE_MARGIN_FRACTION = 0.18
"""This much of a box's width on each side is ignored, as mostly background."""
LAB_WEIGHTS = np.array([0.4, 1, 1], np.float32)
MIN_CONTRAST = 2.0

STRUCTURE_SIDE = 16
NOISE_VARIANCE = 4.0
"""In squared gray levels. Two patches with less contrast than this are alike."""


def describe_colors(frame: Frame, boxes: Sequence[Box]) -> Floats:
    """Return (N, *DESCRIPTOR_SHAPE) quantiles of the Lab values in each horizontal stripe."""
    if not boxes:
        return np.zeros((0, *DESCRIPTOR_SHAPE), np.float32)
    width_scale = 1 - 2 * SIDE_MARGIN_FRACTION
    inner_boxes = [Box.around(*box.centre, width_scale * box.w, box.h) for box in boxes]
    patches = np.vstack([GapReference.from_frame(frame, box).patch for box in inner_boxes])
    lab = cv2.cvtColor(patches.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)
    stripes = np.sort(lab.reshape(len(boxes) * STRIPE_COUNT, -1, 3), axis=1)
    quantiles = stripes.reshape(len(boxes), DESCRIPTOR_SHAPE[0], -1, 3).mean(axis=2)
    return np.asarray(quantiles * LAB_WEIGHTS, np.float32)


def compute_color_distances(first: Floats, second: Floats) -> Floats:
    """Return the (N, M) mean Lab distances between descriptors, relative to their contrast."""
    distances = np.linalg.norm(first[:, None] - second, axis=-1).mean(axis=-1)
    first_contrasts, second_contrasts = (
        np.linalg.norm(colors - colors.mean(axis=1, keepdims=True), axis=-1).mean(axis=-1)
        for colors in (first, second)
    )
    contrasts = (first_contrasts[:, None] + second_contrasts) / 2
    return np.asarray(distances / (contrasts + MIN_CONTRAST))


def sample_structure(frame: Frame, box: Box) -> Floats:
    """Return the zero-mean luma of `box`, averaged down to a square of `STRUCTURE_SIDE`."""
    left = min(max(round(box.x), 0), frame.width - 1)
    top = min(max(round(box.y), 0), frame.height - 1)
    right = max(round(box.x + box.w), left + 1)
    bottom = max(round(box.y + box.h), top + 1)
    stride = max(int(min(box.w, box.h)) // (4 * STRUCTURE_SIDE), 1)
    pixels = frame.planes[0][top:bottom:stride, left:right:stride].astype(np.float32)
    patch = cv2.resize(pixels, (STRUCTURE_SIDE, STRUCTURE_SIDE), interpolation=cv2.INTER_AREA)
    luma = patch if patch.ndim == 2 else patch.mean(axis=2)
    centered_luma = luma - luma.mean()
    return np.asarray(centered_luma, np.float32)


def correlate_structures(first: Floats, second: Floats) -> float:
    """Return the normalized correlation of two patches, which gain and offset do not change."""
    noise = NOISE_VARIANCE * first.size
    norm = math.sqrt(float(np.vdot(first, first)) * float(np.vdot(second, second)))
    return (float(np.vdot(first, second)) + noise) / (norm + noise)
