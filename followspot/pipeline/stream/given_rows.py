"""Applying the rows that keyframes determine to the scene of a running source."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from followspot.checkpoint import saved
from followspot.frame import Frame
from followspot.trackers.base import Model, Scene, Target
from followspot.types import Box, Observation, Start

MIN_SCENE_IOU = 0.5
"""A target restarts in the scene if it overlaps its given box by less than this."""


class GivenRow(NamedTuple):
    """A target's result in one frame, from a keyframe or from tracking the span beside one."""

    target: str
    box: Box | None
    score: float
    is_keyframe: bool = False
    """If so, the tracker continues from it: at `box`, or else with the target absent."""


@saved("stream.given_targets")
@dataclass
class GivenTargets:
    """The targets that keyframes keep out of a scene."""

    held_times: dict[str, float] = field(default_factory=dict)
    """The time of the last given row of each target that is active, but is not being tracked."""
    dropped_names: list[str] = field(default_factory=list)
    """The targets that were dropped, whose later keyframes are ignored."""

    def hold_target(self, scene: Scene[Any], name: str, time: float) -> None:
        """Take the target `name` out of `scene`, and keep it active."""
        scene.targets.pop(name, None)
        self.held_times[name] = time

    def release_target(self, name: str) -> None:
        """Stop reporting the target `name` as absent."""
        self.held_times.pop(name, None)

    def drop_target(self, name: str) -> None:
        """End the target `name`, and ignore its later rows."""
        self.release_target(name)
        if name not in self.dropped_names:
            self.dropped_names.append(name)

    def get_held_boxes(self, rows: Sequence[GivenRow]) -> dict[str, Box | None]:
        """Return the box that `rows` give each held target, or None where they give none."""
        boxes = {row.target: row.box for row in rows}
        return {name: boxes.get(name) for name in self.held_times}

    def update_scene(
        self,
        model: Model[Any],
        scene: Scene[Any],
        frame: Frame,
        rows: Sequence[GivenRow],
        observations: list[Observation],
    ) -> list[Observation]:
        """Make `scene` agree with `rows`, and return the observations of the targets in it.

        Between keyframes, a target stays in the scene only so that no other takes its object.
        """
        if not rows:
            return observations
        by_name = {observation.target: observation for observation in observations}
        given_names = {row.target for row in rows}
        has_neighbors = not scene.targets.keys() <= given_names
        for row in rows:
            name = row.target
            if name in self.dropped_names:
                continue
            if row.box is None or not (row.is_keyframe or has_neighbors):
                self.hold_target(scene, name, frame.time)
                by_name.pop(name, None)
            else:
                tracked_box = by_name[name].box if name in by_name else None
                if row.is_keyframe or not tracked_box or tracked_box.iou(row.box) < MIN_SCENE_IOU:
                    restart_target(model, scene, frame, Start(name, row.box, frame.index))
                by_name[name] = _create_observation(frame, row)
                self.release_target(name)
        scene.pending_starts[:] = [
            start for start in scene.pending_starts if start.target not in given_names
        ]
        return list(by_name.values())

    def add_held_rows(
        self,
        frame: Frame,
        rows: Sequence[GivenRow],
        observations: list[Observation],
        started_names: Iterable[str],
        timeout_seconds: float | None,
    ) -> list[Observation]:
        """Return `observations` with the held targets', in the order of `started_names`.

        A target that has been absent for longer than `timeout_seconds` is released instead.
        """
        if not (rows or self.held_times):
            return observations
        ranks = {name: rank for rank, name in enumerate(started_names)}
        rows_by_name = {row.target: row for row in rows}
        observations = list(observations)
        for name, held_time in list(self.held_times.items()):
            row = rows_by_name.get(name) or GivenRow(name, None, 0.0)
            has_expired = timeout_seconds is not None and frame.time - held_time > timeout_seconds
            if has_expired or (row.box is None and name not in ranks):
                self.release_target(name)
            else:
                observations.append(_create_observation(frame, row))
        return sorted(observations, key=lambda row: ranks.get(row.target, len(ranks)))


def restart_target(model: Model[Any], scene: Scene[Any], frame: Frame, start: Start) -> Target:
    """Put a target at `start`, with its appearance learned from `frame`, and return it."""
    scratch_scene: Scene[Any] = Scene()
    model.add(scratch_scene, frame, [start])
    target: Target = scratch_scene.targets[start.target]
    if previous := scene.targets.get(start.target):
        target.rank = previous.rank
    scene.targets[start.target] = target
    return target


def _create_observation(frame: Frame, row: GivenRow) -> Observation:
    box = row.box and row.box.inside(frame.width, frame.height)
    return Observation(frame.index, frame.time, row.target, box, row.score, frame.utc)
