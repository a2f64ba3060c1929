"""Chooses the region to enlarge, so that the detector finds objects that are too small for it."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from followspot.frame import Frame
from followspot.operators.base import Detection
from followspot.operators.detection.box_arrays import compute_coverages, stack_corners
from followspot.types import Box

SMALL_SIZE_FRACTION = 0.05
"""An object is small below this ratio of its size to the frame's, each the root of an area."""
MIN_FRAME_SIZE = 500
"""A detector already sees every pixel of a smaller frame."""
REGION_FRACTION = 0.5
"""A region's width and height, as a fraction of the frame's."""
POSITION_COUNT = 5
"""The positions of a region on each axis."""
REVISIT_WEIGHT = 0.4
"""Of an object in the previous region, so that regions alternate."""
CONTEXT_SCALE = 2.0
BORDER_MARGIN_FRACTION = 0.01


def select_small_boxes(boxes: Sequence[Box], frame: Frame) -> list[Box]:
    """Return those of `boxes` that the detector would see better in an enlarged region."""
    frame_size = math.sqrt(frame.width * frame.height)
    max_area = (SMALL_SIZE_FRACTION * frame_size) ** 2 if frame_size >= MIN_FRAME_SIZE else 0
    return [box for box in boxes if box.w * box.h < max_area]


def select_region(small_boxes: Sequence[Box], previous_region: Box | None, frame: Frame) -> Box:
    """Return the region that holds the most of `small_boxes`, with some context around each."""
    # Even coordinates keep the chroma planes aligned.
    width = int(REGION_FRACTION * frame.width) // 2 * 2
    height = int(REGION_FRACTION * frame.height) // 2 * 2
    regions = [
        Box(int(x) // 2 * 2, int(y) // 2 * 2, width, height)
        for y in np.linspace(0, frame.height - height, POSITION_COUNT)
        for x in np.linspace(0, frame.width - width, POSITION_COUNT)
    ]
    contexts = stack_corners(
        Box.around(*box.centre, CONTEXT_SCALE * box.w, CONTEXT_SCALE * box.h) for box in small_boxes
    )
    weights = np.ones(len(contexts))
    if previous_region:
        was_covered = compute_coverages(contexts, stack_corners([previous_region]))[:, 0] ** 2
        weights -= (1 - REVISIT_WEIGHT) * was_covered
    values = weights @ compute_coverages(contexts, stack_corners(regions)) ** 2
    return regions[int(values.argmax())]


def crop_frame(frame: Frame, region: Box) -> Frame:
    """Return a view of `region`, whose coordinates are whole numbers."""
    left, top, width, height = map(int, region)
    planes = []
    for plane in frame.planes:
        step_x, step_y = frame.subsampling(plane)
        rows = slice(top // step_y, (top + height) // step_y)
        planes.append(plane[rows, left // step_x : (left + width) // step_x])
    return replace(frame, planes=tuple(planes))


def restore_detections(
    detections: Sequence[Detection], region: Box, frame: Frame
) -> list[Detection]:
    """Return a region's detections in the frame's coordinates, without those that it cuts."""
    margin = BORDER_MARGIN_FRACTION * region.w
    left = margin if region.x else -math.inf
    top = margin if region.y else -math.inf
    right = region.w - margin if region.x + region.w < frame.width - 2 else math.inf
    bottom = region.h - margin if region.y + region.h < frame.height - 2 else math.inf
    return [
        Detection(Box(x + region.x, y + region.y, w, h), score, label)
        for (x, y, w, h), score, label in detections
        if left < x and top < y and x + w < right and y + h < bottom
    ]
