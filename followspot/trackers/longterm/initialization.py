"""Creates `longterm` targets from their first boxes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from followspot.frame import Frame, Pixels
from followspot.trackers.base import Target
from followspot.trackers.common.appearance import AppearanceFeatures
from followspot.trackers.common.box_bias import estimate_box_bias
from followspot.trackers.common.geometry import is_near_edge
from followspot.trackers.common.redetection import extract_appearance_features
from followspot.trackers.inference.engine import Engine
from followspot.trackers.longterm.batch import TargetBatch
from followspot.trackers.longterm.departure import DepartureDetector
from followspot.trackers.longterm.geometry import compute_iou
from followspot.trackers.longterm.motion import INITIAL_INNOVATION
from followspot.trackers.longterm.search import (
    Regions,
    build_search_request,
    decode_candidates,
    pad_descriptors,
)
from followspot.trackers.longterm.table import ANCHOR, CURRENT, FIRST, LIFETIME, Array, TargetTable
from followspot.trackers.longterm.target import LongTermTarget, gather_targets
from followspot.trackers.nn.geometry import NARROW_SEARCH_SIZE
from followspot.trackers.scene_change import downsample_luma
from followspot.types import Box

# A first box outside these limits is padded.
MIN_SIDE_PIXELS = 4
MAX_ASPECT_RATIO = 5
MAX_ASPECT_RATIO_AT_EDGE = 12
"""At a frame edge, a thin box is often the visible part of a larger object."""

MAX_BOX_BIAS = 0.2
RESTART_SCORE = 0.5


def create_targets(engine: Engine, frame: Frame, targets: Sequence[Target]) -> list[LongTermTarget]:
    """Return the tracker's state for each of `targets`, from its box in `frame`."""
    padded_targets = [_pad_target(target, frame) for target in targets]
    all_features = extract_appearance_features(engine, frame, padded_targets)
    luma = downsample_luma(frame)
    new_targets = [
        _create_target(original, padded, features, luma)
        for original, padded, features in zip(targets, padded_targets, all_features, strict=True)
    ]
    _record_box_biases(engine, gather_targets(new_targets), frame)
    for target in new_targets:
        target.departure_detector = DepartureDetector.from_frame(frame, target.box)
    return new_targets


def restart_departed_targets(engine: Engine, batch: TargetBatch, is_static: Array) -> None:
    """Start each target again at its object, if that has left the first box without the tracker.

    The pixels of the rows in `is_static` have not changed, so nothing has left their boxes.
    """
    output_boxes = batch.table.tracks["output_box"]
    for row in (~is_static).nonzero()[0].tolist():
        target = batch.targets[row]
        detector = target.departure_detector
        # An automatic target, whose rank is negative, has an object detector that corrects it.
        if detector is None or target.rank < 0:
            target.departure_detector = None
            continue
        frame = batch.frames[row]
        box = detector.find_departed_box(frame, Box.around(*output_boxes[row].tolist()))
        if detector.is_finished:
            target.departure_detector = None
        if box and box.overlap((0, 0, frame.width, frame.height)) >= box.w * box.h / 2:
            _restart_target(engine, frame, target, box, detector)


def _restart_target(
    engine: Engine, frame: Frame, target: LongTermTarget, box: Box, detector: DepartureDetector
) -> None:
    """Replace the state of `target` with that of a new one at `box`, which `detector` found."""
    previous_track = target.table.tracks[target.row]
    (restarted,) = create_targets(
        engine, frame, [Target(target.name, *box.centre, box.w, box.h, frame.time)]
    )
    track = restarted.table.tracks[0]
    for field_name in ("output_scale", "start_time", "frame_size", "rank"):
        track[field_name] = previous_track[field_name]
    shift = np.subtract(box.centre, detector.box.centre)
    track["velocities"][: CURRENT + 1, :2] = shift / (frame.time - detector.start_time)
    track["is_reported"] = True
    track["score"] = RESTART_SCORE
    target.table.copy_rows(target.row, restarted.table, [0])
    target.reference_luma = restarted.reference_luma
    target.departure_detector = restarted.departure_detector


def _pad_target(target: Target, frame: Frame) -> Target:
    """Return a copy of `target` whose box is neither too small nor too thin to track."""
    is_at_edge = is_near_edge(target.box, frame, margin=(0, 0))
    max_aspect_ratio = MAX_ASPECT_RATIO_AT_EDGE if is_at_edge else MAX_ASPECT_RATIO
    min_side = max(MIN_SIDE_PIXELS, max(target.w, target.h) / max_aspect_ratio)
    return replace(target, w=max(target.w, min_side), h=max(target.h, min_side))


def _create_target(
    original: Target, padded: Target, features: AppearanceFeatures, luma: Pixels
) -> LongTermTarget:
    columns = {
        **dict.fromkeys(("time", "times", "start_time"), padded.seen_at),
        **dict.fromkeys(("boxes", "output_box"), (padded.x, padded.y, padded.w, padded.h)),
        **dict.fromkeys(("templates", "long_term_template"), features.template),
        "query": features.query,
        "score": padded.score,
        "rank": padded.rank,
        "initial_shape": (padded.w / padded.size, padded.h / padded.size),
        "output_scale": (original.w / padded.w, original.h / padded.h),
        "mean_innovation": INITIAL_INNOVATION,
        "gap_time": np.nan,
        "is_certain": True,
    }
    target = LongTermTarget(
        name=padded.name,
        object_id=padded.name,
        reference_luma=luma,
        columns=columns,
    )
    descriptors = target.table.memories["descriptors"][0]
    descriptors[[ANCHOR, CURRENT, LIFETIME, FIRST]] = pad_descriptors(features.descriptor)
    return target


def _record_box_biases(engine: Engine, table: TargetTable, frame: Frame) -> None:
    """Search for each new target in its first frame, and record the network's error."""
    boxes = table.tracks["output_box"]
    regions = Regions(np.arange(len(boxes)), boxes, NARROW_SEARCH_SIZE)
    request = build_search_request(regions, table, [frame] * len(boxes))
    (outputs,) = engine.run_requests([request])
    candidates = decode_candidates(regions, request, outputs, table)
    iou = compute_iou(candidates.boxes, boxes[:, None])
    for row, peak in enumerate((iou * candidates.is_valid).argmax(1)):
        table.tracks["box_bias"][row] = estimate_box_bias(
            candidates.boxes[row, peak], boxes[row], MAX_BOX_BIAS
        )
