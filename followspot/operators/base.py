"""The base classes of operators, detectors and sinks, both built-in and from plugins.

Operators and sinks are frozen dataclasses. Their fields are their keys in a pipeline, and their
docstrings are their descriptions in OpenAPI. A field of type `Path` is an input file, which the
pipeline resolves and the service restricts to its media root.

They validate their values with `require_field` and not with pydantic constraints, because
`followspot track` uses them too, and loading pydantic would add 0.27 s of CPU to its start-up.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from followspot.errors import require_field
from followspot.frame import Frame, Pixels
from followspot.operators.coverage import CoverageSpan
from followspot.trackers.settings import MAX_TARGETS
from followspot.types import Box, Event, Observation

State = dict[str, Any]
"""An operator's state for one source. It starts empty, and must be serializable in a checkpoint."""


@dataclass(frozen=True, kw_only=True)
class Operator:
    """The base class of analytics and finders."""

    sources: tuple[str, ...] | None = None
    """The names of the sources that it applies to. None selects all sources."""

    def check(self) -> None:
        """Validate input files before the first frame is read. Raise `InputError` if invalid."""

    def check_frame_size(self, width: int, height: int) -> None:
        """Raise `InputError` if its coordinates can have no effect in frames of this size."""

    def finish_recording(self, state: State, last_frame_index: int) -> None:
        """Report any final warnings. Called when a recording has been read to its end."""


@dataclass(frozen=True, kw_only=True)
class Analytic(Operator, ABC):
    """Derives events from observations."""

    @abstractmethod
    def observe(
        self, state: State, frame: Frame, observations: Sequence[Observation]
    ) -> Iterable[Event]:
        """Return the events for one frame.

        Each target's frames arrive in order. A target that is added at an earlier frame is
        backfilled in separate calls, which contain only that target.
        """

    def end(self, state: State, last: Observation) -> Iterable[Event]:
        """Delete the state of the target whose final observation is `last`, and return events."""
        state.pop(last.target, None)
        return ()


class Detection(NamedTuple):
    """A proposed box, with its confidence from 0 to 1 and its class label."""

    box: Box
    score: float = 1.0
    label: str = ""


@dataclass(frozen=True, kw_only=True)
class Finder(Operator, ABC):
    """Proposes targets."""

    sees_only_motion: ClassVar[bool] = False
    """Whether one box may contain several objects, and stationary objects are not detected."""
    tracking_interval_seconds: ClassVar[float] = 0.0
    """In a recording, frames this close to the last tracked one may be interpolated instead."""
    max_targets: int = 500
    """The maximum number of simultaneous targets from this operator."""

    def __post_init__(self) -> None:
        require_field(
            self, "max_targets", 1 <= self.max_targets < MAX_TARGETS, f"1 to {MAX_TARGETS - 1}"
        )

    @abstractmethod
    def find(self, state: State, frame: Frame, followed: Sequence[Box]) -> list[Detection] | None:
        """Return the detections in `frame`, or None if this frame was not examined.

        `followed` holds the boxes of the targets that are being tracked.
        """

    def pop_events(self, state: State) -> Iterable[Event]:
        """Remove and return the events that `find` has stored in `state`. Called after each."""
        return ()

    def get_labels(self) -> Sequence[str] | None:
        """Return every label that its detections can have, or None if that is unknown."""
        return None


class Detector(ABC):
    """An object detector. Each process creates one, with the pipeline's `model`, if any."""

    labels: Sequence[str] = ()
    """Every label that it can return, so that an unknown class can be rejected."""
    default_min_score: float = 0.5
    """The score, from 0 to 1, below which detections are discarded if `min_score` is not set."""
    confident_score: float = 0.0
    """If given, `detect` needs more detections of an object whose scores are all below this."""

    def __init__(self, model: str | Path | None = None) -> None:  # noqa: B027
        pass

    @abstractmethod
    def detect(self, bgr: Pixels) -> Iterable[Detection]:
        """Return the detections in a (height, width, 3) BGR image."""


class View(NamedTuple):
    """The properties of a source, taken from its first frame."""

    width: int
    height: int
    fps: float
    origin: float | None
    """The POSIX time at which the source's `time` is 0."""
    still: bytes
    """The first frame, as a JPEG."""


class Step(NamedTuple):
    """The input of a sink: one frame's results."""

    frame: Frame | None
    """None for backfilled rows, and for source events without a frame, such as `disconnected`."""
    observations: list[Observation]
    events: list[Event]
    view: View | None = None
    """Set once, with the first frame."""
    coverage: tuple[CoverageSpan, ...] = ()
    """The time of video that this step adds. The service passes all of it with `view`."""


Write = Callable[[Step], None]


@dataclass(frozen=True, kw_only=True)
class FileSink(ABC):
    """Writes one file for each source."""

    needs_frames: ClassVar[bool] = False
    """Whether it reads `Step.frame`. If not, the service passes only rows and events."""
    needs_pictures: ClassVar[bool] = False
    """Whether it reads `Event.picture`."""
    path: str

    def bind_operators(self, operators: Sequence[Operator]) -> "FileSink":
        """Return the sink to use for a source that has `operators`. By default it is this one."""
        return self

    @abstractmethod
    def writer(self, file: Path, source: str, live: bool) -> AbstractContextManager[Write]:
        """Open `file` and provide a function that writes one step. If `live`, it should flush."""


@dataclass(frozen=True, kw_only=True)
class Messenger(ABC):
    """Sends the events of all of a pipeline's sources, from a dedicated thread."""

    events: tuple[str, ...] | None = None
    """The event types to send. None selects all types."""

    def check(self) -> None:  # noqa: B027
        """Validate the settings, after environment variables are expanded in the text fields."""

    @abstractmethod
    def connect(self) -> AbstractContextManager[Callable[[dict[str, Any]], None]]:
        """Connect and provide a function that sends one event, which may block.

        After an `OSError`, the caller connects again and resends the event.
        """
