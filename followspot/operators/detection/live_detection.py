"""Runs a camera's detector in a thread, and moves its late boxes to the current frame."""

import math
import os
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

from followspot.errors import WorkerLostError
from followspot.frame import Frame
from followspot.operators.base import Detection, Detector, State
from followspot.operators.detection.detection_batch import DetectionBatch, TrackSummary
from followspot.operators.detection.detector_finder import DetectorFinder, RunRequest
from followspot.operators.detection.detector_slots import hold_detector_slot
from followspot.operators.detection.track_update import CANDIDATE_RANK
from followspot.operators.detection.trajectory import Sample
from followspot.trackers.base import Model, Scene
from followspot.types import Box, Start

NICENESS_INCREMENT = 10
MAX_STARTUP_SECONDS = 5.0
DETECTOR_TIMEOUT_SECONDS = 300.0
"""It is long because a busy machine can starve the detector's thread."""
MAX_FRAME_GAP_SECONDS = 2.0
"""A result is discarded if the video was interrupted for longer while the detector ran."""
MAX_REPLAY_FRAMES = 8
INITIAL_REPLAY_INTERVAL_SECONDS = 0.1
MIN_REPLAY_BOX_SIDE = 2
SAME_OBJECT_IOU_THRESHOLD = 0.35
"""A detection moves with the target that it overlapped most, if by more than this."""


class DetectorTimeoutError(WorkerLostError):
    """The detector's thread is hung. Only a new process can detect again."""


class _CallWatchdog:
    """Times the call that the detector's thread is running, whose camera may no longer exist."""

    def __init__(self) -> None:
        self._start_time = math.inf

    @contextmanager
    def watch_call(self) -> Iterator[None]:
        self._start_time = time.monotonic()
        try:
            yield
        finally:
            self._start_time = math.inf

    def check_timeout(self) -> None:
        """Raise `DetectorTimeoutError` if the call has taken over `DETECTOR_TIMEOUT_SECONDS`."""
        if time.monotonic() - self._start_time > DETECTOR_TIMEOUT_SECONDS:
            raise DetectorTimeoutError(
                f"the detector has not returned for {DETECTOR_TIMEOUT_SECONDS:g} s"
            )


@dataclass
class PendingRun:
    """The input of a call of the detector, and the frames that have passed since."""

    target_boxes: Mapping[str, Box]
    """The visible targets in the detector's frame, by name."""
    frames: list[Frame]
    """The detector's frame, and evenly spaced ones since."""
    last_frame_time: float
    replay_interval_seconds: float = INITIAL_REPLAY_INTERVAL_SECONDS
    is_obsolete: bool = False

    def record_frame(self, frame: Frame) -> None:
        """Keep `frame` for the replay if one is due, and note any interruption of the video."""
        first_frame = self.frames[0]
        is_resized = (frame.width, frame.height) != (first_frame.width, first_frame.height)
        if is_resized or frame.time - self.last_frame_time > MAX_FRAME_GAP_SECONDS:
            self.is_obsolete = True
        self.last_frame_time = frame.time
        if frame.time - self.frames[-1].time >= self.replay_interval_seconds:
            self.frames.append(frame)
        if len(self.frames) > MAX_REPLAY_FRAMES:
            del self.frames[1::2]
            self.replay_interval_seconds *= 2


class LiveDetection:
    """One camera's use of one finder. It has at most one call pending, and never waits for it.

    None of this is checkpointed: after a restart, the schedule asks for another run.
    """

    def __init__(self, finder: DetectorFinder, state: State) -> None:
        self._finder = finder
        self._state = state
        self._load_future: Future[Detector] = _LOADER.submit(finder.load_detector)
        self._startup_deadline = time.monotonic() + MAX_STARTUP_SECONDS
        self._request = RunRequest()
        self._future: Future[list[Detection]] | None = None
        self._latest_run: PendingRun | None = None
        """Of the newest frame, while the call waits for a slot."""
        self._started_run: PendingRun | None = None
        """Set by the detector's thread, when it has a slot."""
        self._must_run = True
        """Whether the result of the last scheduled run was never applied."""

    @property
    def is_starting(self) -> bool:
        """Whether the detector is loading, and has not yet taken as long as a download would."""
        return not self._load_future.done() and time.monotonic() < self._startup_deadline

    def wait_for_startup(self) -> None:
        """Block while `is_starting`. An error of the loader is raised by `poll_batch`."""
        wait([self._load_future], max(self._startup_deadline - time.monotonic(), 0))

    def poll_batch(
        self, model: Model[Any], frame: Frame, target_boxes: Mapping[str, Box], tracks: TrackSummary
    ) -> DetectionBatch | None:
        """Return the detections of a run that has finished, as of `frame`, or else None.

        `target_boxes` has every visible target in `frame`. The detector's errors are raised here.
        """
        if not self._load_future.done():
            return None
        self._load_future.result()
        _WATCHDOG.check_timeout()
        self._latest_run = PendingRun(target_boxes, [frame], frame.time)
        if self._future is None:
            self._submit_if_due(frame, tracks)
            return None
        is_done = self._future.done()
        if run := self._started_run:
            run.record_frame(frame)
        if not is_done:
            return None
        raw_detections = self._future.result()
        assert run is not None
        self._future = None
        self._started_run = None
        self._must_run = run.is_obsolete
        if run.is_obsolete:
            return None
        batch = self._finder.create_batch(self._state, run.frames[0], self._request, raw_detections)
        return _move_batch(batch, run, model, frame, target_boxes)

    def _submit_if_due(self, frame: Frame, tracks: TrackSummary) -> None:
        if self._must_run:
            tracks = tracks._replace(has_uncertain_track=True)
        if (request := self._finder.schedule_run(self._state, frame, tracks)) is not None:
            self._request = request
            self._future = _EXECUTOR.submit(self._run_detector_in_slot, frame.width, frame.height)

    def _run_detector_in_slot(self, width: int, height: int) -> list[Detection]:
        """Wait for a slot, and detect in the newest frame. The request was for this size."""
        with hold_detector_slot(), _WATCHDOG.watch_call():
            run = self._latest_run
            assert run is not None
            frame = run.frames[0]
            run.is_obsolete = (frame.width, frame.height) != (width, height)
            self._started_run = run
            return [] if run.is_obsolete else self._finder.run_detector(frame, self._request.region)


def _move_batch(
    batch: DetectionBatch,
    run: PendingRun,
    model: Model[Any],
    frame: Frame,
    target_boxes: Mapping[str, Box],
) -> DetectionBatch:
    """Move each detection as its target has moved, or else track it through `run.frames`."""
    old_boxes = {name: box for name, box in run.target_boxes.items() if name in target_boxes}

    def propagate_box(box: Box) -> Box | None:
        name = max(old_boxes, key=lambda key: old_boxes[key].iou(box), default=None)
        if name is None or old_boxes[name].iou(box) <= SAME_OBJECT_IOU_THRESHOLD:
            return None
        return _apply_motion(box, old_boxes[name], target_boxes[name])

    moved_detections = []
    new_detections = []
    for detection in batch.detections:
        visible_box = detection.box.inside(frame.width, frame.height)
        if box := propagate_box(detection.box):
            if box.overlap((0, 0, frame.width, frame.height)):
                moved_detections.append(detection._replace(box=box))
        elif min(visible_box.w, visible_box.h) < MIN_REPLAY_BOX_SIDE:
            # It cannot be tracked. Association checks such coordinates.
            moved_detections.append(detection)
        elif detection.score >= batch.start_score:
            new_detections.append(detection)
    frames = run.frames if run.frames[-1] is frame else [*run.frames, frame]
    paths = _track_detections(new_detections, model, frames)
    return replace(
        batch,
        detections=[*paths, *moved_detections],
        earlier_samples=list(paths.values()),
        excluded_boxes=list(filter(None, map(propagate_box, batch.excluded_boxes))),
    )


def _apply_motion(box: Box, old_target_box: Box, new_target_box: Box) -> Box:
    """Return `box` after the translation and the scaling from one target box to the other."""
    scale_x = new_target_box.w / old_target_box.w
    scale_y = new_target_box.h / old_target_box.h
    return Box(
        new_target_box.x + scale_x * (box.x - old_target_box.x),
        new_target_box.y + scale_y * (box.y - old_target_box.y),
        scale_x * box.w,
        scale_y * box.h,
    )


def _track_detections(
    detections: Sequence[Detection], model: Model[Any], frames: Sequence[Frame]
) -> dict[Detection, list[Sample]]:
    """Track `detections` from the first of `frames`.

    Return those that are visible in the last, as they are there, each with its earlier path.
    """
    if not detections:
        return {}
    scene: Scene[Any] = Scene()
    starts = [Start(str(index), detection.box) for index, detection in enumerate(detections)]
    observations = model.add(scene, frames[0], starts[: model.max_targets])
    paths: dict[str, list[Sample]] = {row.target: [] for row in observations}
    for target in scene.targets.values():
        target.rank = CANDIDATE_RANK
    for frame in frames[1:]:
        for row in observations:
            paths[row.target].append(Sample(row.frame, row.time, row.box, row.score))
        (observations,) = model.step([(scene, frame)])
    return {
        detections[int(row.target)]._replace(box=row.box): paths[row.target]
        for row in observations
        if row.box and min(row.box.w, row.box.h) >= MIN_REPLAY_BOX_SIDE
    }


def _lower_thread_priority() -> None:
    """Let decoding and tracking preempt this thread. Only Linux has a priority for each thread."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.nice(NICENESS_INCREMENT)


_WATCHDOG = _CallWatchdog()
_LOADER = ThreadPoolExecutor(1, "detector-loader")
"""Loading holds the GIL, so at a low priority it would stall the cameras of a busy machine."""
_EXECUTOR = ThreadPoolExecutor(1, "detector", initializer=_lower_thread_priority)
"""The one thread that the cameras of this process share. It starts at the first call."""
