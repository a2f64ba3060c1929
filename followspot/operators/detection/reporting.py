"""Turns the trajectories of tracks into rows, and names each track at its first row."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from followspot.frame import Frame
from followspot.operators.detection.association_state import Association, AssociationState
from followspot.operators.detection.trajectory import Sample
from followspot.trackers.base import Scene
from followspot.types import Box, Observation

DUPLICATE_IOU_THRESHOLD = 0.6
"""A reported target that overlaps a user's by more than this is on the same object."""
NEW_DUPLICATE_IOU_THRESHOLD = 0.25
HISTORY_SECONDS = 1.0
UNNAMED_HISTORY_SECONDS = 15.0
"""How much of a trajectory is kept behind the reported frame."""


class TrackReport(NamedTuple):
    """The rows of one frame's automatic targets."""

    observations: list[Observation]
    earlier_observations: list[Observation]
    """The paths, in earlier frames, of the targets that have just got their names."""


def report_tracks(
    association: Association,
    scene: Scene[Any],
    user_scene: Scene[Any],
    frame: Frame,
    user_boxes: Mapping[str, Box | None],
) -> TrackReport:
    """Return the rows of `frame`, and delete the ended tracks that have no more.

    `scene` holds the automatic targets, and may be `user_scene`. `user_boxes` has each of the
    user's targets in `frame`.
    """
    report = TrackReport([], [])
    association.reserve_user_names(user_scene)
    for name, track in list(association.tracks.items()):
        trajectory = track.trajectory
        sample = _estimate_sample(track, frame)
        is_finished = track.has_ended and trajectory.last_frame_index < frame.index
        current_row = (
            None if is_finished or sample is None else _create_row(name, track, sample, frame)
        )
        if name in user_boxes:
            # Keyframes have taken over the target.
            track.duplicate_of = name
        elif current_row:
            _update_duplicate(track, current_row.box, user_boxes)
        is_suppressed = track.is_excluded or track.duplicate_of is not None
        if track.is_named and is_suppressed:
            track.is_named = False
            association.rename_track(name, association.allocate_temporary_name(), scene)
            continue
        if sample and track.is_confirmed and not track.is_named and not is_suppressed:
            earlier_samples = [
                item for item in trajectory.list_samples_before(frame.index) if item.box
            ]
            if earlier_samples or (current_row and current_row.box):
                new_name = association.allocate_target_name(user_scene)
                association.rename_track(name, new_name, scene)
                name = new_name
                track.is_named = True
                rows = (_create_row(name, track, item, frame) for item in earlier_samples)
                report.earlier_observations.extend(row for row in rows if row.box)
        if current_row and track.is_named:
            report.observations.append(current_row._replace(target=name))
        if track.has_ended and trajectory.last_frame_index <= frame.index:
            del association.tracks[name]
        if track.duplicate_of is not None:
            trajectory.hide_before(frame.index + 1)
        has_no_pending_rows = track.is_named or is_suppressed
        trajectory.discard_before(
            frame.time - (HISTORY_SECONDS if has_no_pending_rows else UNNAMED_HISTORY_SECONDS)
        )
    return report


def _estimate_sample(track: AssociationState, frame: Frame) -> Sample | None:
    """Return what to report in `frame`, or None if that precedes the track."""
    trajectory = track.trajectory
    sample = trajectory.interpolate_sample(frame)
    if sample and sample.box and trajectory.last_frame_index < frame.index:
        return sample._replace(box=track.last_seen.extrapolate_box(frame.time))
    return sample and trajectory.smooth_sample(sample)


def _create_row(name: str, track: AssociationState, sample: Sample, frame: Frame) -> Observation:
    """Return the row of `sample`, which is of `frame` or of an earlier one."""
    box = sample.box and sample.box.inside(frame.width, frame.height)
    if box and min(box.w, box.h) <= 0:
        box = None
    utc = None if frame.utc is None else frame.utc + (sample.time - frame.time)
    score = sample.score if box else 0.0
    return Observation(sample.frame, sample.time, name, box, score, utc, track.label)


def _update_duplicate(
    track: AssociationState, box: Box | None, user_boxes: Mapping[str, Box | None]
) -> None:
    """Link the track to the user's target that is on its object, until the two separate."""
    if track.duplicate_of is not None:
        user_box = user_boxes.get(track.duplicate_of)
        has_separated = box and user_box and not box.overlap(user_box)
        if has_separated or track.duplicate_of not in user_boxes:
            track.duplicate_of = None
    if track.duplicate_of is None and box:
        threshold = DUPLICATE_IOU_THRESHOLD if track.is_named else NEW_DUPLICATE_IOU_THRESHOLD
        names = (name for name, item in user_boxes.items() if item and item.iou(box) > threshold)
        track.duplicate_of = next(names, None)
