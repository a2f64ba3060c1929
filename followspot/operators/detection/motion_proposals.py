"""Runs the motion network on an image pyramid, and decodes its maps into boxes."""

from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from followspot.frame import Floats, Pixels
from followspot.operators.detection.box_arrays import Doubles, compute_intersections
from followspot.operators.detection.motion_images import draw_box_mask, get_box_region
from followspot.trackers.inference.weights import Weights

MIN_SCORE = 0.2
LOGIT_OFFSET = -0.4
"""Maps the network's score of 0.5 to 0.4, which is the score that starts a target."""
MAX_PROPOSALS = 500

# The longer sides of the boxes that a level contributes, in its own pixels. The ranges overlap.
MIN_LEVEL_SIDE = 24
MAX_LEVEL_SIDE = 72
MAX_COARSEST_SIDE = 56
"""The pyramid ends with the level that is this small, so an object may fill the frame."""

DUPLICATE_IOU_THRESHOLD = 0.5
INSIDE_OVERLAP_FRACTION = 0.65
"""A box that lies this far inside a better one is a part of the same object."""
AREA_PRIORITY_EXPONENT = 0.1
"""Boxes are ranked by score times area to this power, so that a whole outranks its parts."""
MIN_MEMBER_HEIGHT_FRACTION = 0.6
MIN_MEMBER_ASPECT_RATIO = 1.6
"""A box is a group if it contains one this tall and upright, with a higher score."""
MIN_WHOLE_SCORE = 0.5
"""A box with this score absorbs those inside it that are neither, such as wheels and windows."""

_CELL_SIDE = 16
"""The network's input is a whole number of these cells."""
_OUTPUT_CELL_SIDE = 4
_OUTPUT_CHANNEL_COUNT = 6
_BACKGROUND_LOGIT = -6.0
_NEIGHBOR_KERNEL = np.ones((3, 3), np.uint8)


class Proposals(NamedTuple):
    boxes: Floats
    """(N, 4): left, top, right and bottom."""
    scores: Floats  # (N,)
    object_mask: Pixels
    """(H, W): 1 on objects, including any that have no box."""


@cache
def load_motion_network(path: Path) -> Any:
    """Return the ONNX Runtime session of the weights at `path`. A process opens each file once."""
    from followspot.trackers.inference.onnx_engine import open_session

    weights = Weights.read(path, "motion")
    return open_session(weights.graphs["forward"], weights.tensors, threads=1)


def propose_boxes(
    session: Any,
    current: Floats,
    background: Floats,
    previous: Floats,
    foreground_mask: Pixels,
    is_plausible: Callable[[Floats, Floats], bool],
) -> Proposals:
    """Return the objects in `current`. Each image is (3, H, W): luma and zero-centered chroma.

    Only the surroundings of the (H, W) `foreground_mask` are searched. `is_plausible` takes a box,
    and those with a higher score. A box that it rejects is removed before it can suppress another.
    """
    _, height, width = current.shape
    level_rows = []
    foreground_maps = []
    levels = list(_generate_pyramid([*current, *background, *previous]))
    foreground_points = np.array(np.nonzero(foreground_mask)) / [[height], [width]]
    for index, level in enumerate(levels):
        maps = _run_network(session, level, foreground_points)
        (centers,), offsets, sizes, (foreground,) = np.split(maps, [1, 3, 5])
        foreground_maps.append(foreground)
        rows = _decode_maps(centers + LOGIT_OFFSET, offsets, sizes, level.shape[2])
        longer_sides = (rows[:, 2:4] - rows[:, :2]).max(1)
        is_too_small = (longer_sides < MIN_LEVEL_SIDE) & (index > 0)
        is_too_large = (longer_sides > MAX_LEVEL_SIDE) & (index < len(levels) - 1)
        rows[:, :4] *= np.tile([width / level.shape[2], height / level.shape[1]], 2)
        level_rows.append(rows[~is_too_small & ~is_too_large])
    rows = np.concatenate(level_rows)
    rows[:, :4] = rows[:, :4].clip(0, [width, height, width, height])
    rows = rows[(rows[:, 2:4] - rows[:, :2]).min(1) >= 1]
    rows = rows[np.argsort(-rows[:, 4], kind="stable")][:MAX_PROPOSALS]
    is_kept = [is_plausible(box, rows[:index, :4]) for index, box in enumerate(rows[:, :4])]
    rows = _merge_duplicates(rows[np.array(is_kept, bool)])
    grid_size = foreground_maps[0].shape[::-1]
    # A coarse level blurs outlines, so it needs a higher logit. Only it detects the interior of a
    # large plain object.
    logits = [cv2.resize(item, grid_size) - index for index, item in enumerate(foreground_maps)]
    object_mask = cv2.resize(np.max(logits, axis=0), (width, height)) > 0
    return Proposals(rows[:, :4], rows[:, 4], object_mask.view(np.uint8))


def _generate_pyramid(planes: list[Floats]) -> Iterator[Floats]:
    """Yield (9, H, W) levels, each half the size of the last, stretched to the network's grid."""
    sides = np.array(planes[0].shape[::-1], float)
    while True:
        size = (np.maximum(np.round(sides / _CELL_SIDE), 1) * _CELL_SIDE).astype(int)
        level = np.empty((len(planes), size[1], size[0]), np.float32)
        for plane, resized in zip(planes, level, strict=True):
            cv2.resize(plane, size.tolist(), resized)
        yield level
        if sides.max() <= MAX_COARSEST_SIDE:
            return
        planes = list(level)
        sides /= 2


def _run_network(session: Any, level: Floats, foreground_points: Doubles) -> Floats:
    """Return the network's stacked maps, which are computed only around `foreground_points`.

    The points are (2, N): y and x, as fractions of the level's size.
    """
    grid_shape = np.array(level.shape[1:]) // _CELL_SIDE
    cell_mask = np.zeros(grid_shape, np.uint8)
    cell_mask[*(foreground_points * grid_shape[:, None]).astype(int)] = 1
    map_shape = _OUTPUT_CHANNEL_COUNT, *(grid_shape * _OUTPUT_CELL_SIDE)
    maps = np.full(map_shape, _BACKGROUND_LOGIT, np.float32)
    for cell_box in _find_disjoint_boxes(cv2.dilate(cell_mask, _NEIGHBOR_KERNEL)):
        crop = level[:, *get_box_region(cell_box * _CELL_SIDE, margin=0)]
        outputs = session.run(None, {"input0": np.ascontiguousarray(crop[None])})
        maps[:, *get_box_region(cell_box * _OUTPUT_CELL_SIDE, margin=0)] = np.hstack(outputs)[0]
    return maps


def _find_disjoint_boxes(mask: cv2.typing.MatLike) -> Floats:
    """Return the (N, 4) corners of boxes that cover `mask`, and do not touch each other."""
    while True:
        _, _, statistics, _ = cv2.connectedComponentsWithStats(mask)
        boxes = statistics[1:, :4].astype(np.float32)
        boxes[:, 2:] += boxes[:, :2]
        filled_mask = draw_box_mask(boxes, mask.shape, margin=0)
        if np.array_equal(filled_mask, mask):
            return boxes
        mask = filled_mask


def _decode_maps(logits: Floats, offsets: Floats, sizes: Floats, level_width: int) -> Floats:
    """Return a row of left, top, right, bottom and score for each peak of `logits`."""
    min_logit = np.log(MIN_SCORE / (1 - MIN_SCORE))
    is_peak = logits == cv2.dilate(logits, _NEIGHBOR_KERNEL)
    rows, columns = np.nonzero(is_peak & (logits > min_logit))
    order = np.argsort(-logits[rows, columns], kind="stable")[:MAX_PROPOSALS]
    rows = rows[order]
    columns = columns[order]
    stride = level_width / logits.shape[1]
    centers = (np.stack([columns, rows]) + 0.5) * stride + offsets[:, rows, columns]
    half_sizes = sizes[:, rows, columns] / 2
    scores = 1 / (1 + np.exp(-logits[rows, columns]))
    return np.vstack([centers - half_sizes, centers + half_sizes, scores]).T.astype(np.float32)


def _merge_duplicates(rows: Floats) -> Floats:
    """Remove the boxes of groups and of parts, and merge duplicates into their weighted mean."""
    boxes = rows[:, :4]
    scores = rows[:, 4]
    sizes = boxes[:, 2:] - boxes[:, :2]
    areas = sizes.prod(1)
    overlaps = compute_intersections(boxes.astype(float), boxes.astype(float))
    # In these (N, N) matrices, each column's box is compared with the row's box.
    is_duplicate = overlaps > DUPLICATE_IOU_THRESHOLD * (areas[:, None] + areas - overlaps)
    is_inside = (overlaps > INSIDE_OVERLAP_FRACTION * areas) & (areas < areas[:, None])
    is_tall = sizes[:, 1] > MIN_MEMBER_HEIGHT_FRACTION * sizes[:, 1, None]
    is_upright = sizes[:, 1] > MIN_MEMBER_ASPECT_RATIO * sizes[:, 0]
    is_member = is_inside & is_tall & is_upright & ~is_duplicate & (scores > scores[:, None])
    is_remaining = ~is_member.any(1)
    is_whole = is_remaining & (scores > MIN_WHOLE_SCORE)
    is_remaining &= ~(is_inside & ~is_tall & ~is_upright)[is_whole].any(0)
    merged_rows = []
    for index in np.argsort(-scores * areas**AREA_PRIORITY_EXPONENT, kind="stable"):
        if is_remaining[index]:
            member_scores = scores * (is_duplicate[index] & is_remaining)
            weights = member_scores**2
            merged_rows.append([*(weights @ boxes / weights.sum()), member_scores.max()])
            is_remaining &= ~is_duplicate[index] & ~is_inside[index]
    return np.array(merged_rows, np.float32).reshape(-1, 5)
