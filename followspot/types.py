"""Boxes, observations and events: the inputs and outputs of tracking."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence, Set
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import Literal, NamedTuple

from followspot.errors import InputError

TargetState = Literal["tracking", "lost"]


class Box(NamedTuple):
    """A rectangle in pixels of the image as displayed, from its top-left corner at 0,0."""

    x: float
    y: float
    w: float
    h: float

    @classmethod
    def of(cls, values: Iterable[float | str]) -> "Box":
        """Parse four numbers or numeric strings."""
        # Text and unordered collections are iterable too, but not as x, y, w, h.
        if not isinstance(values, str | bytes | bytearray | Set | Mapping):
            with suppress(TypeError, ValueError):
                return cls(*map(float, values))
        raise InputError(f"a box is four numbers, x,y,w,h; got {values!r}")

    @classmethod
    def around(cls, x: float, y: float, w: float, h: float) -> "Box":
        """Create a box from its center and size."""
        return cls(x - w / 2, y - h / 2, w, h)

    def __str__(self) -> str:
        return ",".join(f"{value:g}" for value in self)

    @property
    def centre(self) -> tuple[float, float]:
        return self.x + self.w / 2, self.y + self.h / 2

    @property
    def foot(self) -> tuple[float, float]:
        """The midpoint of the bottom edge, where a person or a car touches the ground."""
        return self.x + self.w / 2, self.y + self.h

    def inside(self, width: float, height: float) -> "Box":
        """Return the box clipped to an image. Its size is zero or less if it is outside."""
        x = max(self.x, 0.0)
        y = max(self.y, 0.0)
        return Box(x, y, min(self.x + self.w, width) - x, min(self.y + self.h, height) - y)

    def iou(self, other: Sequence[float]) -> float:
        """Return the intersection over union."""
        intersection = self.overlap(other)
        if not intersection:
            return 0.0
        _, _, other_w, other_h = other
        return intersection / (self.w * self.h + other_w * other_h - intersection)

    def overlap(self, other: Sequence[float]) -> float:
        """Return the area of the intersection."""
        other_x, other_y, other_w, other_h = other
        w = min(self.x + self.w, other_x + other_w) - max(self.x, other_x)
        h = min(self.y + self.h, other_y + other_h) - max(self.y, other_y)
        return w * h if w > 0 and h > 0 else 0.0


class Start(NamedTuple):
    """A target's name, and its box in the frame where tracking begins."""

    target: str
    box: Box
    frame: int = 0

    def get_validated_box(self, width: int, height: int) -> Box:
        """Return the box clipped to the image. Raise InputError unless 1x1 pixel remains."""
        check_name("target", self.target)
        box = Box.of(self.box)
        description = f"target {self.target!r}: box {box}"
        if not all(map(math.isfinite, box)):
            raise InputError(f"{description} is not four finite numbers")
        if min(box.w, box.h) < 1:
            raise InputError(
                f"{description} is empty; its width and height must be 1 pixel or more"
            )
        clipped = box.inside(width, height)
        if min(clipped.w, clipped.h) < 1 - 1e-6:
            raise InputError(f"{description} lies outside the {width}x{height} image")
        return clipped


def check_name(kind: str, name: str) -> None:
    """Raise InputError unless `name` is one line of 1 to 200 characters."""
    if not isinstance(name, str) or not re.fullmatch(r"[^\x00-\x1f\ud800-\udfff]{1,200}", name):
        raise InputError(f"{kind} {name!r:.60}: a name is one line of 1 to 200 characters")


def create_numbered_starts(boxes: Iterable[Box], frame: int) -> list[Start]:
    """Return a start in `frame` for each box, named 1, 2, ..."""
    return [Start(str(number), box, frame) for number, box in enumerate(boxes, 1)]


class Observation(NamedTuple):
    """One target in one frame. `box` is None while the target is lost."""

    frame: int
    time: float
    target: str
    box: Box | None
    score: float
    utc: float | None = None
    label: str | None = None
    """The class of an automatic target, such as `person`. None where it is unknown."""

    @property
    def state(self) -> TargetState:
        return "lost" if self.box is None else "tracking"


class Event(NamedTuple):
    """A change in the state of a target or a source."""

    type: str
    frame: int
    time: float
    utc: float | None = None
    target: str | None = None
    x: float | None = None
    y: float | None = None
    name: str | None = None
    """The name of the line or zone."""
    detail: str | None = None
    seconds: float | None = None
    picture: bytes | None = None
    """A JPEG thumbnail."""
    label: str | None = None
    """The class of the target. None where it is unknown."""

    @classmethod
    def of(
        cls,
        type: str,
        observation: Observation,
        point: tuple[float, float],
        name: str | None = None,
        detail: str | None = None,
        seconds: float | None = None,
    ) -> "Event":
        """Create an event at `point`, with the frame, time, target and label of `observation`."""
        return cls(
            type,
            observation.frame,
            observation.time,
            observation.utc,
            observation.target,
            *point,
            name,
            detail,
            seconds,
            label=observation.label,
        )


@lru_cache(1)
def format_utc(utc: float | None) -> str | None:
    """Format POSIX seconds as ISO 8601, to the millisecond. Cached for the rows of one frame."""
    if utc is None:
        return None
    return datetime.fromtimestamp(round(utc, 3), UTC).isoformat("T", "milliseconds")[:-6] + "Z"
