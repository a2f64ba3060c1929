"""The interface that recordings and cameras implement."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Collection, Generator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple

from followspot.checkpoint import Fields, saved
from followspot.frame import Frame
from followspot.operators.imaging.conversion import Size
from followspot.operators.source_warnings import WarningLog
from followspot.types import Event

SourceItem = Frame | Event | None
"""None means that no frame is ready. It returns control to the caller, to stop or to report."""


def _split_part_field(stored: Fields) -> Fields:
    """Upgrade version 1, which stored the three file fields as the tuple `part`."""
    upgraded = dict(stored)
    names = ("file_index", "file_first_frame", "file_start_time")
    upgraded.update(zip(names, upgraded.pop("part", ()), strict=False))
    return upgraded


@saved("place", _split_part_field)
class SourcePosition(NamedTuple):
    """Identifies the last tracked frame, so that a source can resume after it."""

    frame: int
    time: float
    size: Size
    origin: float | None
    """The POSIX time at which `time` is 0."""
    checksum: int = 0
    file_index: int = 0
    """The index of the recording's file that contains the frame."""
    file_first_frame: int = 0
    """The index of that file's first frame within the recording."""
    file_start_time: float = 0.0
    """The `time` of that file's first frame."""


@dataclass
class SourceHealth:
    """The connection state and the counters of a reader."""

    state: Literal["running", "connecting", "reconnecting"] = "running"
    progress: float | None = None
    """The fraction of a recording that has been read."""
    dropped_frames: int = 0
    reconnects: int = 0
    arrival_time: float | None = None
    """The POSIX time at which the latest frame was received."""
    error_message: str | None = None
    """The reason for a camera's current outage, or for skipping a file of a recording."""


class SourceReader(ABC):
    """One pass over a source."""

    health: SourceHealth
    fps: float
    estimated_frame_count: int | None = None
    size: Size | None = None
    """The frame size, if it is known before the first frame is read."""

    @cached_property
    def warnings(self) -> WarningLog:
        """The reader's warnings. After a resume, they include those up to the checkpoint."""
        return WarningLog()

    @abstractmethod
    def read_items(self) -> Generator[SourceItem, None, None]:
        """Yield frames with increasing indices and times. Indices may be skipped."""

    @abstractmethod
    def get_position(self, frame: Frame, with_checksum: bool = True) -> SourcePosition:
        """Return the position of `frame`, the latest one read. Resuming needs the checksum."""

    @abstractmethod
    def replay_frames(self, first_frame: int) -> Generator[Frame | None, None, None]:
        """Yield the frames from `first_frame` again. Raise `InputError` if it is unavailable."""

    def retain_packets(self) -> None:  # noqa: B027
        """Keep the latest frame replayable for longer, because a user has a snapshot of it."""


class Source(ABC):
    """Describes where frames come from. It is plain data, so it can be sent to an actor."""

    live: ClassVar[bool]
    files: tuple[Path, ...] = ()

    @abstractmethod
    def open(
        self, required_frames: Collection[int] = (), after: SourcePosition | None = None
    ) -> SourceReader:
        """Return a reader that resumes after `after`. Recordings never skip `required_frames`."""


def compute_frame_checksum(frame: Frame) -> int:
    """Return the CRC-32 of every eighth row of the frame's first plane."""
    return zlib.crc32(frame.planes[0][::8].tobytes())
