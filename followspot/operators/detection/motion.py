"""Proposes targets where the image differs from a model of the background."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import ClassVar

import cv2
import numpy as np

from followspot.errors import require_field
from followspot.frame import Floats, Frame, Pixels
from followspot.operators.analytics.shapes import (
    MAX_POINTS,
    Point,
    check_points,
    check_points_in_frame,
)
from followspot.operators.base import Detection, Finder, State
from followspot.operators.detection.background import Background, Comparison, find_moving_pixels
from followspot.operators.detection.box_arrays import stack_corners
from followspot.operators.detection.motion_images import (
    downsample_frame,
    draw_box_mask,
    get_box_region,
    have_samples_changed,
    pack_image,
    sample_luma,
    unpack_image,
)
from followspot.operators.detection.motion_proposals import (
    Proposals,
    load_motion_network,
    propose_boxes,
)
from followspot.operators.detection.validation import START_SCORE_THRESHOLD
from followspot.operators.detection.view_monitor import ViewMonitor, is_scene_relit
from followspot.operators.imaging.illumination import is_illumination_change, is_shadow
from followspot.trackers.inference.loading import TRAINED_DIRECTORY
from followspot.types import Box, Event

MAX_MASKS = 100

# The time between examined frames, with and without motion.
ACTIVE_INTERVAL_SECONDS = 0.09
IDLE_INTERVAL_SECONDS = 0.39
WARMUP_SECONDS = 0.55
"""Nothing is proposed at first, since an object in the first frame shows only its edges."""

DEFAULT_MIN_SIZE_FRACTION = 0.022
"""The default `min_size`, as a fraction of the frame's longer side."""
MIN_FOREGROUND_FRACTION = 0.05
"""The fraction of a proposed box that must differ from the background."""
MIN_ILLUMINATION_TEST_SIZE = 24
"""The network sees a box of this size at a reduced scale, where a soft outline looks sharp."""
OUTLINE_MARGIN_FRACTION = 0.1
OUTLINE_WIDTH = 5

# Keys of the operator's state, which checkpoints store.
_NEXT_RUN_TIME = "due"
_IDLE_END_TIME = "idle_end_time"
_WARMUP_END_TIME = "warmup_end_time"
_THUMBNAIL = "thumbnail"
_BACKGROUND = "background"
_PREVIOUS_IMAGE = "previous_image"
_PREVIOUS_BOXES = "previous_boxes"
_VIEW = "view"


@dataclass(frozen=True, kw_only=True)
class Motion(Finder):
    """Starts a target on each moving object in view of a fixed camera."""

    sees_only_motion = True
    tracking_interval_seconds = 0.09
    reports_camera_movement: ClassVar[bool] = True
    min_size: float | None = None
    """The minimum square root of a box's area, in pixels. By default 2.2% of the longer side."""
    masks: tuple[tuple[Point, ...], ...] = ()
    """Polygons within which motion is ignored."""
    weights: Path | None = None
    """A file from `followspot train motion`, in place of the shipped one."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_field(self, "min_size", self.min_size is None or self.min_size >= 0, "0 or more")
        require_field(self, "masks", len(self.masks) <= MAX_MASKS, f"up to {MAX_MASKS} polygons")
        for polygon in self.masks:
            check_points(self, "masks", polygon, 3, MAX_POINTS)

    def check(self) -> None:
        if self.weights:
            load_motion_network(self.weights)

    def check_frame_size(self, width: int, height: int) -> None:
        for index, polygon in enumerate(self.masks):
            check_points_in_frame(f"motion masks[{index}]", polygon, width, height)

    def get_labels(self) -> Sequence[str]:
        return ()

    def pop_events(self, state: State) -> Iterable[Event]:
        view: ViewMonitor | None = state.get(_VIEW)
        return view.pop_events() if view else ()

    def find(self, state: State, frame: Frame, followed: Sequence[Box]) -> list[Detection] | None:
        if not _schedule_run(state, frame):
            return None
        image = downsample_frame(frame)
        background: Background | None = state.get(_BACKGROUND)
        if background is None or background.mean.shape != image.shape:
            _reset_background(state, image, frame.time)
            state[_WARMUP_END_TIME] = frame.time + WARMUP_SECONDS
            return None
        scale = image.shape[2] / frame.width
        target_mask = draw_box_mask(scale * stack_corners(followed).astype(np.float32), image.shape)
        occupied_mask = target_mask | draw_box_mask(state.get(_PREVIOUS_BOXES, ()), image.shape)
        comparison = background.compare_image(image, occupied_mask)
        if not self._check_view(state, frame, image, comparison):
            return None
        previous = comparison.image
        if _PREVIOUS_IMAGE in state:
            previous = unpack_image(state[_PREVIOUS_IMAGE])
        if is_scene_relit(comparison):
            _reset_background(state, comparison.remove_objects(occupied_mask), frame.time)
            state[_PREVIOUS_IMAGE] = pack_image(comparison.image)
            return None

        min_size = self.min_size
        if min_size is None:
            min_size = DEFAULT_MIN_SIZE_FRACTION * max(frame.width, frame.height)
        proposals = self._propose_objects(comparison, previous, scale, scale * min_size)
        confident_boxes = proposals.boxes[proposals.scores >= START_SCORE_THRESHOLD]
        box_mask = draw_box_mask(confident_boxes, image.shape)
        moving_mask = find_moving_pixels(comparison.image[0], previous[0])
        object_mask = box_mask | proposals.object_mask
        background.update_statistics(comparison, moving_mask, object_mask, target_mask, frame.time)
        state[_PREVIOUS_IMAGE] = pack_image(comparison.image)
        state[_PREVIOUS_BOXES] = proposals.boxes
        if frame.time < state.get(_WARMUP_END_TIME, 0):
            return None
        if not (moving_mask & box_mask).any():
            state[_IDLE_END_TIME] = frame.time + IDLE_INTERVAL_SECONDS
        return _convert_to_detections(proposals, comparison, scale)

    def _check_view(
        self, state: State, frame: Frame, image: Floats, comparison: Comparison
    ) -> bool:
        """Return whether `comparison` can be used, and adopt a new view once it is stable."""
        view: ViewMonitor = state.setdefault(_VIEW, ViewMonitor(update_time=frame.time))
        background: Background = state[_BACKGROUND]
        fault = view.diagnose_view(comparison, background, frame.time)
        if fault is None:
            view.clear_fault(frame)
            return True
        if fault == "moved" and not self.reports_camera_movement:
            view.end_report(frame)
        else:
            view.record_fault(fault, frame)
        # Otherwise the first image after the fault would be blended in for all of its duration.
        background.update_time = frame.time
        if view.accept_new_view(fault, image[0], frame.time):
            view.clear_fault(frame)
            _reset_background(state, image, frame.time)
        return False

    def _propose_objects(
        self, comparison: Comparison, previous: Floats, scale: float, min_size: float
    ) -> Proposals:
        """Return the objects outside `masks`. `min_size` is in pixels of the downsampled image."""
        image = comparison.image
        foreground_mask = comparison.foreground_mask
        if self.masks and foreground_mask.any():
            is_masked = self._draw_masks(foreground_mask, scale) > 0
            foreground_mask = foreground_mask * ~is_masked
            comparison = comparison._replace(foreground_mask=foreground_mask)
            image = np.where(is_masked, comparison.expected, image)
            previous = np.where(is_masked, comparison.expected, previous)
        if np.count_nonzero(foreground_mask) <= MIN_FOREGROUND_FRACTION * min_size**2:
            no_boxes = np.zeros((0, 4), np.float32)
            return Proposals(no_boxes, no_boxes[:, 0], np.zeros_like(foreground_mask))
        session = load_motion_network(self.weights or TRAINED_DIRECTORY / "motion.safetensors")
        is_plausible = partial(_is_object_box, comparison=comparison, min_size=min_size)
        return propose_boxes(
            session, image, comparison.expected, previous, foreground_mask, is_plausible
        )

    def _draw_masks(self, plane: Pixels, scale: float) -> Pixels:
        mask = np.zeros_like(plane)
        for polygon in self.masks:
            cv2.fillPoly(mask, [np.round(np.array(polygon) * scale).astype(np.int32)], 1)
        return mask


def _schedule_run(state: State, frame: Frame) -> bool:
    """Return whether to examine `frame`. A change in its thumbnail ends an idle interval early."""
    if frame.time < state.get(_NEXT_RUN_TIME, 0):
        return False
    state[_NEXT_RUN_TIME] = frame.time + ACTIVE_INTERVAL_SECONDS
    thumbnail = sample_luma(frame)
    is_idle = frame.time < state.get(_IDLE_END_TIME, 0)
    if is_idle and not have_samples_changed(thumbnail, state[_THUMBNAIL]):
        return False
    state[_THUMBNAIL] = thumbnail
    state[_IDLE_END_TIME] = 0.0
    return True


def _reset_background(state: State, image: Floats, time: float) -> None:
    state[_BACKGROUND] = Background.from_image(image, time)
    state[_PREVIOUS_IMAGE] = pack_image(image)
    state.pop(_PREVIOUS_BOXES, None)


def _is_object_box(
    box: Floats, better_boxes: Floats, comparison: Comparison, min_size: float
) -> bool:
    """Return whether the box is large enough, has changed, and is no shadow, ghost or light."""
    left, top, right, bottom = box.tolist()
    size = math.sqrt((right - left) * (bottom - top))
    region = get_box_region(box, margin=0)
    is_foreground = comparison.foreground_mask[region] > 0
    if size < min_size or is_foreground.mean() <= MIN_FOREGROUND_FRACTION:
        return False
    samples = comparison.image[:, *region][:, is_foreground]
    if is_shadow(samples, comparison.expected[:, *region][:, is_foreground]):
        return False
    if comparison.is_ghost(get_box_region(box, margin=2)):
        return False
    if size < MIN_ILLUMINATION_TEST_SIZE:
        return True
    region = get_box_region(box, margin=round(OUTLINE_MARGIN_FRACTION * size))
    # The outline of a vehicle is no evidence for the light that it casts.
    is_smaller = (better_boxes[:, 2:] - better_boxes[:, :2]).prod(1) < size**2 / 2
    ignored_mask = draw_box_mask(better_boxes[is_smaller], comparison.image.shape, OUTLINE_WIDTH)
    luma = comparison.image[0][region]
    return not is_illumination_change(luma, comparison.expected[0][region], ignored_mask[region])


def _convert_to_detections(
    proposals: Proposals, comparison: Comparison, scale: float
) -> list[Detection]:
    """Return the proposals in the frame's pixels, undoing the alignment and the downsampling."""
    points = proposals.boxes.reshape(-1, 2)
    if comparison.registration and (matrix := comparison.registration.matrix) is not None:
        points = points @ matrix[:, :2].T + matrix[:, 2]
    boxes = points.reshape(-1, 4) / scale
    return [
        Detection(Box(left, top, right - left, bottom - top), score)
        for (left, top, right, bottom), score in zip(
            boxes.tolist(), proposals.scores.tolist(), strict=True
        )
    ]
