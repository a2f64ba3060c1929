"""The `clips` sink's output for a recording, whose clips are cut from its files."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from followspot.operators.base import Step
from followspot.operators.clips.output import (
    ClipOutput,
    IndexEntry,
    OutputOptions,
)
from followspot.operators.clips.recorder import LATE_EVENT_SECONDS, MAX_SEGMENT_SECONDS
from followspot.operators.sources.recording import Recording
from followspot.types import Event


@dataclass
class _OpenClip:
    """The merged range of events whose clips overlap."""

    since: float
    until: float
    events: list[Event]


class RecordingClipOutput(ClipOutput):
    """Cuts each clip once no later event can extend it. Files are named after their start."""

    def __init__(
        self,
        options: OutputOptions,
        directory: Path,
        write_entry: Callable[[IndexEntry], None],
        recording: Recording,
    ) -> None:
        super().__init__(options, directory, write_entry)
        self._recording = recording
        self._open_clips: list[_OpenClip] = []
        """In order of their start."""
        self._file_names: set[str] = set()

    def close(self) -> None:
        while self._open_clips:
            self._cut_clip(self._open_clips.pop(0))

    def _write_clips(self, step: Step, events: list[Event]) -> None:
        for event in events:
            self._add_event(event)
        # A replay from the store can have events without frames.
        now = step.frame.time if step.frame else max((event.time for event in events), default=0)
        earliest_start_time = now - self._settings.before_seconds - LATE_EVENT_SECONDS
        while self._open_clips and self._open_clips[0].until < earliest_start_time:
            self._cut_clip(self._open_clips.pop(0))

    def _add_event(self, event: Event) -> None:
        since = max(event.time - self._settings.before_seconds, 0)
        until = event.time + self._settings.after_seconds
        for clip in self._open_clips:
            if since <= clip.until and clip.since <= event.time < clip.since + MAX_SEGMENT_SECONDS:
                clip.since = min(clip.since, since)
                clip.until = max(clip.until, until)
                clip.events.append(event)
                return
        self._open_clips.append(_OpenClip(since, until, [event]))
        self._open_clips.sort(key=lambda clip: clip.since)

    def _cut_clip(self, clip: _OpenClip) -> None:
        if self._view is None:
            return
        milliseconds = round(clip.since * 1000)
        while (file_name := _format_file_name(milliseconds)) in self._file_names:
            milliseconds += 1
        self._file_names.add(file_name)
        spec = self._build_spec(self._recording, clip.since, clip.until)
        start_time = self._render_file(spec, self._directory / file_name)
        for event in clip.events:
            self._write_entry(IndexEntry(event, file_name, event.time - start_time))


def _format_file_name(milliseconds: int) -> str:
    minutes, milliseconds = divmod(milliseconds, 60_000)
    return f"{minutes // 60:02}h{minutes % 60:02}m{milliseconds / 1000:06.3f}s.mp4"
