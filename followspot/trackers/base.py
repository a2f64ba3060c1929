"""The tracker interface: a `Model` holds the shared weights, and a `Scene` holds the `Target`s."""

import math
from abc import ABC, abstractmethod
from bisect import bisect_right, insort
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import ClassVar, NamedTuple, Self

from followspot.checkpoint import rename_fields, saved
from followspot.errors import InputError
from followspot.frame import Frame
from followspot.trackers import registry
from followspot.trackers.gap_reference import REFERENCE_INTERVAL_SECONDS, GapReference
from followspot.trackers.inference.loading import load_engine
from followspot.trackers.scene_change import SceneChangeDetector
from followspot.trackers.settings import MAX_TARGETS, Settings
from followspot.types import Box, Observation, Start

STATIONARY_IOU_THRESHOLD = 0.7
"""A target was stationary if its last box overlaps its gap reference by more than this."""

_get_frame_index = attrgetter("frame")


@dataclass(eq=False)
class Target:
    """The state of one tracked object. A tracker subclasses it to add its own fields."""

    name: str
    x: float
    y: float
    """The center at the last measurement, in frame pixels."""
    w: float
    h: float
    seen_at: float
    """The time of the last measurement, in seconds."""
    score: float = field(default=1.0, kw_only=True)
    lost: bool = field(default=False, kw_only=True)
    rank: int = field(default=0, kw_only=True)
    """It may share the object of a lower-ranked target that was started while it was lost.

    Users' targets have 0, the highest.
    """
    gap_time: float | None = field(default=None, kw_only=True)
    """The time of the first frame after a gap in the video, until it is recognized again."""
    gap_reference: GapReference | None = field(default=None, kw_only=True)

    @property
    def size(self) -> float:
        """The geometric mean of the width and height."""
        return math.sqrt(self.w * self.h)

    @property
    def box(self) -> Box:
        return Box.around(self.x, self.y, self.w, self.h)

    def reported(self) -> Box | None:
        """Return the box to output for the current frame, or None if there is none."""
        return None if self.lost else self.box

    def heading(self, frame: Frame) -> tuple[float, float]:
        """Return the predicted center in `frame`."""
        return self.x, self.y

    def correct(self, frame: Frame, box: Box) -> None:
        """Replace the tracker's estimate for `frame`, the latest one, with a detector's `box`."""
        self.score = max(self.score, 0.5)
        self.move(frame, *box.centre, box.w, box.h)

    def move(self, frame: Frame, x: float, y: float, w: float, h: float) -> None:
        """Record a measurement, with its center and size clamped to `frame`."""
        self.x = min(max(x, 0), frame.width)
        self.y = min(max(y, 0), frame.height)
        self.w = min(max(w, 1), frame.width)
        self.h = min(max(h, 1), frame.height)
        self.seen_at = frame.time
        self.lost = False

    def mark_gap(self, frame: Frame) -> None:
        """Become lost in `frame`, the first after a gap, in which anything may have moved."""
        self.lost = True
        self.score = 0.0
        self.gap_time = frame.time

    def may_reappear_at(self, frame: Frame, box: Box) -> bool:
        """Return False if it is unrecognized since a gap, and `box` does not have its colors."""
        if self.gap_time is None or self.gap_reference is None:
            return True
        visible_box = box.inside(frame.width, frame.height)
        return self.gap_reference.has_similar_colors(frame, visible_box)

    def create_observation(self, frame: Frame) -> Observation:
        """Return the output row for `frame`, with the box clipped to the frame."""
        box = self.reported()
        if box is not None:
            box = box.inside(frame.width, frame.height)
        return Observation(frame.index, frame.time, self.name, box, self.score, frame.utc)


@saved(
    "scene",
    rename_fields(
        waiting="pending_starts",
        tiles_scanned="scanned_tile_count",
        steadiness="change_detector",
    ),
)
@dataclass(eq=False)
class Scene[T: Target]:
    """The tracking state of one stream: its targets, and those that start in later frames."""

    pending_starts: list[Start] = field(default_factory=list)
    """Sorted by frame index."""
    targets: dict[str, T] = field(default_factory=dict)
    scanned_tile_count: int = 0
    """The position of re-detection in its tile schedule."""
    change_detector: SceneChangeDetector = field(default_factory=SceneChangeDetector)
    gap_frame_index: int | None = None
    """The index of the first frame after the latest gap."""

    @classmethod
    def from_starts(cls, starts: Iterable[Start]) -> Self:
        return cls(sorted(starts, key=_get_frame_index))

    def mark_gap(self, frame: Frame) -> None:
        """Declare a gap before `frame`. Each target is lost in it, and until it is recognized."""
        self.gap_frame_index = frame.index
        for target in self.targets.values():
            target.mark_gap(frame)

    def schedule_start(self, start: Start) -> None:
        insort(self.pending_starts, start, key=_get_frame_index)

    def pop_due_starts(self, frame: Frame) -> list[Start]:
        """Remove and return the starts at or before `frame`. A live source can drop frames."""
        due_count = bisect_right(self.pending_starts, frame.index, key=_get_frame_index)
        due_starts = self.pending_starts[:due_count]
        del self.pending_starts[:due_count]
        return due_starts


class Model[T: Target](ABC):
    """A tracking algorithm. It holds no target state, so one instance serves many scenes."""

    max_targets: ClassVar[int] = MAX_TARGETS

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        if registry.get_entry(settings.type).network:
            self.engine = load_engine(settings)

    @abstractmethod
    def describe(self, frame: Frame, targets: Sequence[Target]) -> list[T]:
        """Return each new target with its appearance model, initialized from `frame`."""

    @abstractmethod
    def follow(self, batch: Sequence[tuple[Scene[T], Frame]]) -> None:
        """Update the targets of each scene in `batch` to that scene's next frame."""

    def add(self, scene: Scene[T], frame: Frame, starts: Sequence[Start]) -> list[Observation]:
        """Start targets in `frame`, the scene's latest, and return their first observations."""
        if len(scene.targets) + len(starts) > self.max_targets:
            raise InputError(f"more than {self.max_targets} targets at once in one source")
        new_targets = []
        for start in starts:
            if start.target in scene.targets:
                raise InputError(f"there is already a target named {start.target!r}")
            box = start.get_validated_box(frame.width, frame.height)
            new_targets.append(Target(start.target, *box.centre, box.w, box.h, frame.time))
        if new_targets:
            scene.targets |= {target.name: target for target in self.describe(frame, new_targets)}
        return [target.create_observation(frame) for target in new_targets]

    def step(self, batch: Sequence[tuple[Scene[T], Frame]]) -> list[list[Observation]]:
        """Advance each scene by one frame, and return an observation of each of its targets."""
        active_batch = [
            (scene, frame)
            for scene, frame in batch
            if scene.targets and scene.gap_frame_index != frame.index
        ]
        if active_batch:
            unrecognized_targets = _recognize_stationary_targets(active_batch)
            self.follow(active_batch)
            for unrecognized in unrecognized_targets:
                _verify_reacquisition(unrecognized)
            self._remove_expired_targets(active_batch)
        return [self._observe_scene(scene, frame) for scene, frame in batch]

    def _observe_scene(self, scene: Scene[T], frame: Frame) -> list[Observation]:
        """Start the targets that are due, renew gap references, and return all observations."""
        observations = [target.create_observation(frame) for target in scene.targets.values()]
        observations += self.add(scene, frame, scene.pop_due_starts(frame))
        for observation in observations:
            target = scene.targets[observation.target]
            reference = target.gap_reference
            is_due = reference is None or frame.time - reference.time > REFERENCE_INTERVAL_SECONDS
            if is_due and observation.box and not target.lost:
                target.gap_reference = GapReference.from_frame(frame, observation.box)
        return observations

    def _remove_expired_targets(self, batch: Sequence[tuple[Scene[T], Frame]]) -> None:
        """Remove the targets that have been lost for longer than `max_lost_seconds`."""
        timeout = self.settings.max_lost_seconds
        if timeout is None:
            return
        for scene, frame in batch:
            scene.targets = {
                name: target
                for name, target in scene.targets.items()
                if frame.time - target.seen_at <= timeout or target.reported()
            }


class _UnrecognizedTarget(NamedTuple):
    """A target that is lost since a gap, with its last measurement from before the gap."""

    target: Target
    frame: Frame
    measurement: tuple[float, float, float, float, float]
    """Its `x`, `y`, `w`, `h` and `seen_at`."""


def _recognize_stationary_targets[T: Target](
    batch: Sequence[tuple[Scene[T], Frame]],
) -> list[_UnrecognizedTarget]:
    """Reacquire each target whose pixels are the same as before its gap. Return the others."""
    unrecognized_targets = []
    for scene, frame in batch:
        for target in scene.targets.values():
            if target.gap_time is None:
                continue
            reference = target.gap_reference
            last_box = target.box.inside(frame.width, frame.height)
            if (
                reference
                and last_box.iou(reference.box) > STATIONARY_IOU_THRESHOLD
                and reference.is_unchanged(frame)
            ):
                target.gap_time = None
                target.correct(frame, reference.box)
            else:
                measurement = (target.x, target.y, target.w, target.h, target.seen_at)
                unrecognized_targets.append(_UnrecognizedTarget(target, frame, measurement))
    return unrecognized_targets


def _verify_reacquisition(unrecognized: _UnrecognizedTarget) -> None:
    """Accept the tracker's new box, or undo it. A tracker may follow whatever is nearest."""
    target = unrecognized.target
    if target.lost:
        return
    if target.may_reappear_at(unrecognized.frame, target.box):
        target.gap_time = None
    else:
        target.x, target.y, target.w, target.h, target.seen_at = unrecognized.measurement
        target.lost = True
        target.score = 0.0
