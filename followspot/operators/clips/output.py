"""The base of the `clips` sink's outputs, which selects rows and renders files."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from datetime import tzinfo
from pathlib import Path
from typing import NamedTuple

from followspot.errors import DiskFullError
from followspot.io.atomic import create_partial_file, write_atomically
from followspot.operators.base import Step, View
from followspot.operators.clips.cutting import VideoPart
from followspot.operators.clips.effects import Shape
from followspot.operators.clips.files import DISK_FULL_MESSAGE, has_free_space
from followspot.operators.clips.recorder import LATE_EVENT_SECONDS
from followspot.operators.clips.rendering import ClipSpec, write_clip
from followspot.operators.clips.settings import ClipSettings, ClipStyle
from followspot.operators.sources.recording import Recording
from followspot.types import Event, Observation


class OutputOptions(NamedTuple):
    """The settings of a `clips` sink, with its source's lines, zones and time zone."""

    settings: ClipSettings
    style: ClipStyle
    shapes: tuple[Shape, ...]
    time_zone: tzinfo


class IndexEntry(NamedTuple):
    """An event, the file that shows it, and its time within that file."""

    event: Event
    file_name: str
    offset_seconds: float


class ClipOutput(ABC):
    """Writes one source's clips into `directory`, and passes each event to `write_entry`."""

    def __init__(
        self, options: OutputOptions, directory: Path, write_entry: Callable[[IndexEntry], None]
    ) -> None:
        self._options = options
        self._settings = options.settings
        self._directory = directory
        self._write_entry = write_entry
        self._view: View | None = None
        self._recent_rows: deque[Observation] = deque()
        """The rows that no event has selected yet, from the last `before_seconds`."""
        self._selected_rows: list[Observation] = []
        self._selected_until: dict[str, float] = {}
        """The time up to which a target's rows are selected, by target name."""

    def write_step(self, step: Step) -> None:
        self._view = step.view or self._view
        events = list(filter(self._settings.is_selected, step.events))
        if self._options.style in ("annotated", "blurred"):
            self._select_rows(step, events)
        self._write_clips(step, events)

    @abstractmethod
    def close(self) -> None:
        """Finish the clips that are still open."""

    @abstractmethod
    def _write_clips(self, step: Step, events: list[Event]) -> None:
        """Start or extend the clips of the selected `events`, and write what is due."""

    def _select_rows(self, step: Step, events: list[Event]) -> None:
        """Keep each target's rows from the ranges of its own events."""
        settings = self._settings
        for row in step.observations:
            is_selected = row.time <= self._selected_until.get(row.target, -1)
            (self._selected_rows if is_selected else self._recent_rows).append(row)
        for event in events:
            if event.target is None:
                continue
            since = event.time - settings.before_seconds
            self._selected_until[event.target] = event.time + settings.after_seconds
            target_rows = (row for row in self._recent_rows if row.target == event.target)
            self._selected_rows += (row for row in target_rows if row.time >= since)
            self._recent_rows = deque(
                row for row in self._recent_rows if row.target != event.target
            )
        if step.frame:
            cutoff_time = step.frame.time - settings.before_seconds - LATE_EVENT_SECONDS
            while self._recent_rows and self._recent_rows[0].time < cutoff_time:
                self._recent_rows.popleft()

    def _build_spec(
        self, video: Recording | tuple[VideoPart, ...], since: float, until: float
    ) -> ClipSpec:
        """Return the description of a clip, and discard the rows that no later clip shows."""
        view = self._view
        assert view is not None
        rows = self._selected_rows
        # A clip that has reached its maximum length overlaps the next one.
        overlap_seconds = self._settings.before_seconds + self._settings.after_seconds
        self._selected_rows = [row for row in rows if row.time > until - overlap_seconds]
        self._selected_until = {
            target: time for target, time in self._selected_until.items() if time > until
        }
        return ClipSpec(
            video=video,
            since=since,
            until=until,
            style=self._options.style,
            size=(view.width, view.height),
            fps=view.fps,
            observations=tuple(row for row in rows if row.time >= since),
            shapes=self._options.shapes,
            origin=view.origin,
            time_zone=self._options.time_zone,
        )

    def _render_file(self, spec: ClipSpec, path: Path) -> float:
        """Write a whole clip to `path`, and return the source time at which it starts."""
        if not has_free_space(self._directory, 0):
            raise DiskFullError(f"{self._directory}: {DISK_FULL_MESSAGE}")
        with write_atomically(path) as partial_path, create_partial_file(path) as stream_path:
            return write_clip(spec, partial_path, stream_path)
