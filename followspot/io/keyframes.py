"""Keyframes: a user's annotations of a target's box, or of its absence."""

from collections.abc import Iterable
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

from followspot.errors import InputError
from followspot.types import Box, Start


class Keyframe(NamedTuple):
    """A target's box in one frame. None means that it is absent until its next keyframe."""

    target: str
    box: Box | None
    frame: int = 0

    @property
    def start(self) -> Start | None:
        """The start from which a tracker continues, or None if the target is absent."""
        return self.box and Start(self.target, self.box, self.frame)


def group_keyframes(keyframes: Iterable[Keyframe]) -> dict[str, list[Keyframe]]:
    """Return each target's keyframes in frame order. Targets keep the order of first mention."""
    groups: dict[str, list[Keyframe]] = {}
    for keyframe in keyframes:
        groups.setdefault(keyframe.target, []).append(keyframe)
    for name, group in groups.items():
        group.sort(key=attrgetter("frame"))
        for previous, keyframe in pairwise(group):
            if previous.frame == keyframe.frame:
                raise InputError(f"target {name!r} is listed twice for frame {keyframe.frame}")
    return groups


def select_starts(keyframes: Iterable[Keyframe]) -> tuple[Start, ...]:
    """Return each target's first keyframe that has a box."""
    starts = []
    for name, group in group_keyframes(keyframes).items():
        start = next((keyframe.start for keyframe in group if keyframe.start), None)
        if start is None:
            raise InputError(f"target {name!r} has no keyframe with a box")
        starts.append(start)
    return tuple(starts)
