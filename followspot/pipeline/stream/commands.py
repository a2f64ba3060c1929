"""Commands that change the targets of a running source."""

from typing import NamedTuple

from followspot.operators.sources.base import SourcePosition
from followspot.types import Box, Event, Start


class TargetCommand(NamedTuple):
    """Adds `target` at `box` in `frame`, or removes it if `box` is None."""

    number: int
    """Increases with each command of one source, starting at 1."""
    target: str
    box: Box | None = None
    frame: int = 0
    is_keyframe: bool = False
    """If so, it moves an active target to `box`, or marks it as absent. Earlier rows stay."""

    @property
    def start(self) -> Start | None:
        return self.box and Start(self.target, self.box, self.frame)


def create_refusal_event(
    command: TargetCommand, position: SourcePosition | None, reason: str
) -> Event:
    """Return the `refused` event of `command`, at `position` or else at frame 0."""
    if position is None:
        return Event("refused", 0, 0.0, None, command.target, detail=reason)
    utc = None if position.origin is None else position.origin + position.time
    return Event("refused", position.frame, position.time, utc, command.target, detail=reason)
