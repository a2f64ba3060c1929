"""Tracks newly confirmed targets backward, to where they first appeared."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from followspot.frame import Frame
from followspot.operators.detection.association_state import AssociationState
from followspot.operators.detection.box_arrays import is_clipped
from followspot.operators.detection.track_update import CONFIRMED_RANK
from followspot.operators.detection.trajectory import Sample
from followspot.trackers.base import Model, Scene
from followspot.types import Box, Start

MAX_BACKTRACK_SECONDS = 2.0
STEP_SECONDS = 0.09
OTHER_TARGET_IOU_THRESHOLD = 0.5
"""The path stops where it meets another target, from behind which it has probably come."""
MAX_CLIPPED_SECONDS = 0.4
"""It also stops at the frame's edge, where a tracker would stay."""
MAX_JUMP_SIZES = 1.5
MIN_START_SIDE = 2


def extend_backward(
    track: AssociationState,
    other_tracks: Iterable[AssociationState],
    model: Model[Any],
    frames: Sequence[Frame],
) -> None:
    """Prepend the track's path in `frames`, which are in order and include its first frame."""
    first = track.trajectory.get_first_sample()
    earlier_frames = [frame for frame in frames if frame.index <= first.frame]
    if len(earlier_frames) < 2 or first.box is None:
        return
    start_frame = earlier_frames.pop()
    box = first.box.inside(start_frame.width, start_frame.height)
    if min(box.w, box.h) < MIN_START_SIDE:
        return
    trajectories = [item.trajectory for item in other_tracks if item.is_confirmed]
    scene: Scene[Any] = Scene()
    model.add(scene, start_frame, [Start("backward", box)])
    scene.targets["backward"].rank = CONFIRMED_RANK
    samples = []
    clipped_seconds = 0.0
    previous_time = start_frame.time
    for frame in _select_frames(earlier_frames, start_frame.time):
        # A tracker expects indices and times to increase.
        mirrored_frame = replace(
            frame, index=2 * start_frame.index - frame.index, time=2 * start_frame.time - frame.time
        )
        ((observation,),) = model.step([(scene, mirrored_frame)])
        if not observation.box or _is_jump(box, observation.box):
            break
        box = observation.box
        other_samples = (
            item.interpolate_sample(frame)
            for item in trajectories
            if item.last_frame_index >= frame.index
        )
        ious = [box.iou(item.box) for item in other_samples if item and item.box]
        if max(ious, default=0) > OTHER_TARGET_IOU_THRESHOLD:
            break
        samples.append(Sample(frame.index, frame.time, box, observation.score))
        clipped_seconds = (
            clipped_seconds + previous_time - frame.time if is_clipped(box, frame) else 0
        )
        previous_time = frame.time
        if clipped_seconds > MAX_CLIPPED_SECONDS:
            break
    track.trajectory.prepend_samples(samples[::-1])


def _select_frames(frames: Sequence[Frame], start_time: float) -> Iterator[Frame]:
    """Yield evenly spaced `frames`, from `start_time` backward."""
    last_time = start_time
    for frame in reversed(frames):
        if start_time - frame.time > MAX_BACKTRACK_SECONDS:
            return
        if last_time - frame.time >= STEP_SECONDS or frame is frames[0]:
            last_time = frame.time
            yield frame


def _is_jump(box: Box, next_box: Box) -> bool:
    return math.dist(box.centre, next_box.centre) > MAX_JUMP_SIZES * max(box.w, box.h)
