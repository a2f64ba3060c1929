"""The checkpointed state of the targets that finders started."""

from collections.abc import Container
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from followspot.checkpoint import Fields, rename_fields, saved
from followspot.frame import Floats, Frame
from followspot.operators.detection.trajectory import Sample, Trajectory
from followspot.trackers.base import Scene
from followspot.types import Box

HIDE_TIMEOUT_SECONDS = 0.7
"""A target is reported as lost after this long without support from a detection."""
MIN_REPORTED_SCORE = 0.25
MIN_MOTION_HITS = 3
TEMPORARY_NAME_PREFIX = "~candidate "
MAX_RESERVED_NAME_LENGTH = 9


@saved("association.measurement")
class Measurement(NamedTuple):
    """A target's box at one time, with its velocity in pixels per second, if that is known."""

    time: float
    box: Box
    velocity: tuple[float, float] | None = None

    def extrapolate_box(self, time: float) -> Box:
        """Return the box at `time`, at constant velocity."""
        velocity_x, velocity_y = self.velocity or (0, 0)
        seconds = time - self.time
        box = self.box
        return Box(box.x + seconds * velocity_x, box.y + seconds * velocity_y, box.w, box.h)


@saved("association.rest")
@dataclass(eq=False)
class RestReference:
    """The pixels of a box that a detection supported. While they stay, so does the object."""

    box: Box
    structure: Floats
    start_time: float
    last_unchanged_time: float
    sample_time: float = 0.0
    """When `box` and `structure` were taken."""
    is_established: bool = False
    """Whether a detection has found the object there again. Otherwise it may be background."""


def _upgrade_version_2(stored: Fields) -> Fields:
    """Add what a track has kept since it got a trajectory. A confirmed one had its name."""
    measurement = Measurement(stored["start_time"], stored["start_box"])
    return stored | {
        "last_match": measurement,
        "last_seen": measurement,
        "last_examined_time": stored["last_support_time"],
        "is_named": stored["is_confirmed"],
    }


@saved(
    "association.track",
    rename_fields(
        finder="finder_id",
        born="start_time",
        first="start_box",
        learned_area="template_area",
        supported_at="last_support_time",
        strength="mean_score",
        within_since="containment_start_time",
        was_cut_off="is_template_truncated",
        hits="hit_count",
        misses="miss_count",
    ),
    _upgrade_version_2,
)
@dataclass(eq=False)
class AssociationState:
    """One automatic target, called a track. Until it is confirmed, it is a candidate."""

    finder_id: str
    """The operator id of the finder that started it, which alone confirms or ends it."""
    start_time: float
    start_box: Box
    template_area: float
    """The box's area, in pixels, when the tracker last learned its appearance."""
    last_support_time: float
    """When a detection last matched it, motion last covered it, or it was last seen at rest."""
    last_examined_time: float
    """The time of its last support or miss."""
    last_match: Measurement
    """Where a detection last put it."""
    last_seen: Measurement
    """Where the tracker last saw it."""
    trajectory: Trajectory = field(default_factory=Trajectory)
    is_visible: bool = True
    """Whether `last_seen` is of the latest frame."""
    colors: Floats | None = None
    """A moving average of `describe_colors`."""
    rest: RestReference | None = None
    unsupported_seconds: float = 0.0
    """Updated only in the frames that its finder processes."""
    mean_score: float = 1.0
    """An exponential moving average of its detections' scores."""
    containment_start_time: float | None = None
    """Since when it has been inside a larger target."""
    is_template_truncated: bool = False
    """Whether its appearance was learned at the image's edge."""
    hit_count: int = 1
    miss_count: int = 0
    """Consecutive misses."""
    is_motion_only: bool = False
    """Whether only motion proposals have matched it."""
    confident_hit_count: int = 0
    is_held_at_rest: bool = False
    """Whether unchanged pixels support it. Those of a false detection are unchanged too."""
    has_moved: bool = False
    """Whether it has been far from `start_box`."""
    was_examined: bool = False
    """Whether a detector has run on it while it was motion only."""
    needs_enlargement: bool = False
    """Whether its last detection was in an enlarged region."""
    is_excluded: bool = False
    """Whether it is of a class that was not selected. It is tracked so as to explain its motion."""
    duplicate_of: str | None = None
    """The user's target that is on the same object, and is reported instead."""
    is_leaving: bool = False
    """Whether it is crossing the frame's edge, and so is extrapolated instead of tracked."""
    has_left: bool = False
    is_confirmed: bool = False
    is_named: bool = False
    """Whether it has been reported. Until then its name is temporary."""
    has_ended: bool = False
    """If so it is in no scene, and is kept until its trajectory has been reported."""
    label_votes: dict[str, float] = field(default_factory=dict)
    """The summed scores of its detections, by label."""

    @property
    def label(self) -> str | None:
        """The label with the highest summed score so far, or None if no detection had one."""
        return max(self.label_votes, key=self.label_votes.__getitem__, default=None)

    @property
    def is_supported(self) -> bool:
        """Whether it has enough support to report its box."""
        is_recent = self.unsupported_seconds < HIDE_TIMEOUT_SECONDS
        return is_recent and self.mean_score >= MIN_REPORTED_SCORE

    @property
    def is_established(self) -> bool:
        """Whether it is confirmed, or has moved like an object and only awaits the detector."""
        return self.is_confirmed or (self.has_moved and self.hit_count >= MIN_MOTION_HITS)

    @property
    def is_resting(self) -> bool:
        """Whether its pixels have been unchanged for a while, up to the latest frame."""
        rest = self.rest
        if rest is None or not self.is_visible:
            return False
        return rest.is_established and rest.last_unchanged_time >= self.last_seen.time

    def add_label_vote(self, label: str, score: float) -> None:
        """Add `score` to the votes for `label`, unless it is empty."""
        if label:
            # A plugin's finder may give NumPy types, which a checkpoint cannot hold as keys.
            label = str(label)
            self.label_votes[label] = self.label_votes.get(label, 0.0) + float(score)

    def record_position(self, frame: Frame, box: Box | None, score: float) -> None:
        """Set its box in `frame`, the latest one. None means that it is lost there."""
        sample = Sample(frame.index, frame.time, box, score)
        self.trajectory.record_sample(sample, is_shown=self.is_supported)
        self.is_visible = box is not None
        if box:
            self.last_seen = Measurement(frame.time, box, self.trajectory.estimate_velocity(frame))

    def record_support(self, time: float) -> None:
        """Note that the object was there at `time`."""
        self.last_support_time = time
        self.last_examined_time = time
        self.unsupported_seconds = 0.0

    def reset_to_box(self, frame: Frame, box: Box) -> None:
        """Move it to a `box` that the user has given, and forget the object that it was on."""
        self.record_support(frame.time)
        self.mean_score = 1.0
        self.template_area = box.w * box.h
        self.has_left = False
        self.colors = None
        self.rest = None
        self.trajectory = Trajectory()
        self.record_position(frame, box, 1.0)
        self.last_match = self.last_seen


@saved("association", rename_fields(named="last_target_number", candidates="last_candidate_number"))
@dataclass
class Association:
    """One source's automatic targets, and the counters that name them."""

    tracks: dict[str, AssociationState] = field(default_factory=dict)
    """By target name. Targets that a user started have no entry."""
    last_target_number: int = 0
    last_candidate_number: int = 0

    @property
    def active_tracks(self) -> dict[str, AssociationState]:
        """The tracks that have not ended, by name."""
        return {name: track for name, track in self.tracks.items() if not track.has_ended}

    def sync_with_scene(self, scene: Scene[Any]) -> None:
        """End the tracks whose targets are no longer in `scene`."""
        for name in self.active_tracks:
            if name not in scene.targets:
                self.end_track(name, scene)

    def end_track(self, name: str, scene: Scene[Any]) -> None:
        """Stop tracking a target. If it is confirmed, what it has shown is still reported."""
        track = self.tracks[name]
        track.has_ended = True
        track.trajectory.discard_hidden_tail()
        scene.targets.pop(name, None)
        if not track.is_confirmed:
            del self.tracks[name]

    def remove_track(self, name: str, scene: Scene[Any]) -> None:
        """Delete a target, with the rows that it has not reported yet."""
        del self.tracks[name]
        scene.targets.pop(name, None)

    def rename_track(self, name: str, new_name: str, scene: Scene[Any]) -> None:
        """Give a track, and its target in `scene` if it has not ended, `new_name`."""
        self.tracks[new_name] = self.tracks.pop(name)
        if target := scene.targets.pop(name, None):
            target.name = new_name
            scene.targets[new_name] = target

    def remove_orphaned_targets(self, scene: Scene[Any], finder_ids: Container[str]) -> None:
        """Remove the targets whose finder is not in `finder_ids`, since nothing would end them."""
        for name, track in list(self.tracks.items()):
            if track.finder_id not in finder_ids:
                self.remove_track(name, scene)

    def allocate_temporary_name(self) -> str:
        """Return a new name that never appears in the output."""
        self.last_candidate_number += 1
        return f"{TEMPORARY_NAME_PREFIX}{self.last_candidate_number}"

    def reserve_user_names(self, user_scene: Scene[Any]) -> None:
        """Skip the numbers that name users' targets, also after those targets have ended."""
        for name in user_scene.targets.keys() - self.tracks.keys():
            if name.isascii() and name.isdecimal() and len(name) <= MAX_RESERVED_NAME_LENGTH:
                self.last_target_number = max(self.last_target_number, int(name))

    def allocate_target_name(self, user_scene: Scene[Any]) -> str:
        """Return the next number that no pending start uses as its name."""
        pending_names = {start.target for start in user_scene.pending_starts}
        self.last_target_number += 1
        while str(self.last_target_number) in pending_names:
            self.last_target_number += 1
        return str(self.last_target_number)
