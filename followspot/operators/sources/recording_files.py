"""The files of a recording: opening them in order, and placing them on one time axis."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, tzinfo
from pathlib import Path
from typing import NamedTuple

from followspot.errors import InputError
from followspot.operators.source_warnings import WarningLog
from followspot.operators.sources.base import SourcePosition
from followspot.operators.sources.image_sequence import ImageSequence
from followspot.operators.sources.repeated_hour import AmbiguousRun
from followspot.operators.sources.start_time import NamePattern, list_posix_times
from followspot.operators.sources.static_scene import Polygon
from followspot.operators.sources.time_bound import TimeBound
from followspot.operators.sources.timeline import Timeline
from followspot.operators.sources.video_file import VideoFile

GAP_TOLERANCE_SECONDS = 2.0
"""Files that are this close count as contiguous, because file names hold only whole seconds."""
MAX_OVERLAP_FRACTION = 0.1
"""A file may overlap the previous one by this fraction of its duration, plus the tolerance."""
MINUTE_TOLERANCE_SECONDS = 60.0 + GAP_TOLERANCE_SECONDS
"""The apparent overlap that file names without seconds can cause."""

type MediaFile = VideoFile | ImageSequence


@dataclass(frozen=True)
class RecordingSettings:
    """Which files a recording has, and which of their frames are read."""

    files: tuple[Path, ...]
    image_fps: float | None = None
    """The frame rate, if the files are images."""
    start: float | NamePattern | None = None
    """The POSIX start time, or a pattern for each file's name. None uses the files' metadata."""
    since: TimeBound = TimeBound(0.0)  # noqa: RUF009
    until: TimeBound = TimeBound(math.inf)  # noqa: RUF009
    analysis_fps: float | None = None
    """The maximum rate of the frames that are yielded."""
    skip_still: bool = False
    """Whether to yield only keyframes while nothing moves."""
    hardware_decoder: str | None = None
    """An FFmpeg device type, such as `cuda`. None decodes in software."""
    allow_playlists: bool = True
    time_zone: tzinfo | None = None
    """The zone of the clock that wrote the files' `creation_time`. None means UTC."""
    motion_masks: tuple[Polygon, ...] = ()
    """The regions in which `skip_still` ignores changes, in pixels."""
    ambiguous_runs: tuple[AmbiguousRun, ...] = ()
    """The files that resolve the names in `files` whose local time occurs twice."""
    excluded_files: tuple[Path, ...] = ()
    """Media files in the same directory that no source reads, because of their extensions."""
    unreadable_directories: tuple[Path, ...] = ()
    """Directories in the same search that could not be listed."""

    def __str__(self) -> str:
        return _describe_files(self.files)

    @property
    def overlap_tolerance_seconds(self) -> float:
        """The largest overlap of two files that the precision of their start times explains."""
        lacks_seconds = isinstance(self.start, NamePattern) and not self.start.has_seconds
        return MINUTE_TOLERANCE_SECONDS if lacks_seconds else GAP_TOLERANCE_SECONDS

    def get_camera_key(self) -> tuple[str, ...] | None:
        """Return what one camera's unjoined files share, if their names date them to the second."""
        if isinstance(self.start, NamePattern) and self.start.has_seconds and len(self.files) == 1:
            return self.start.split_at_time_fields(self.files[0])
        return None


class OpenedFile(NamedTuple):
    """A readable file of a recording."""

    file_index: int
    file: MediaFile
    start_utc: float | None


class RecordingFiles:
    """Opens a recording's files. The constructor opens the first readable one, to fail early."""

    def __init__(
        self,
        settings: RecordingSettings,
        resume_position: SourcePosition | None,
        warnings: WarningLog,
    ) -> None:
        self._settings = settings
        self._resume_position = resume_position
        self._timeline = Timeline(
            # An image sequence counts as one file.
            settings.files[:1] if settings.image_fps else settings.files,
            settings.start,
            settings.time_zone,
            settings.ambiguous_runs,
            settings.allow_playlists,
            warnings,
        )
        self.paths = self._timeline.paths
        self.open_errors: dict[int, InputError] = {}
        """The errors of the skipped files that are not yet reported, by file index."""
        self.first = self._open_first_file()
        self.origin = self.first.start_utc
        """The POSIX time at which the recording starts, if it is known."""
        self.since = self._resolve_time_bound(settings.since)
        self.until = self._resolve_time_bound(settings.until)
        self._warnings = warnings
        self._report_unread_paths()

    def report_skipped_files(self, next_start_time: float, is_next_start_known: bool) -> int:
        """Report the files in range that were skipped before `next_start_time`, and count them."""
        reported_count = 0
        has_since = self._settings.since != RecordingSettings.since
        is_before_range = has_since and next_start_time <= self.since
        # Without a start of its own, the next file's time depends on the skipped ones.
        if not (is_before_range and is_next_start_known):
            consequence = "it is skipped"
            if self._settings.start is not None and not is_next_start_known:
                consequence += ", and its duration is unknown, so later frames have no utc"
            for file_index, error in self.open_errors.items():
                key = f"file:{self.paths[file_index]}"
                self._warnings.add_warning(key, f"{error}; {consequence}", is_incomplete=True)
                reported_count += 1
        self.open_errors.clear()
        return reported_count

    def _report_unread_paths(self) -> None:
        if excluded_files := self._settings.excluded_files:
            self._warnings.add_warning(
                "excluded_files",
                f"{_describe_files(excluded_files)}: not read, because of an unknown extension; "
                "a glob that names the extension reads such files as videos",
            )
        if directories := self._settings.unreadable_directories:
            self._warnings.add_warning(
                "unreadable_directories",
                f"{_describe_files(directories)}: not searched for videos: permission denied",
            )

    def measure_gap(
        self, opened: OpenedFile, previous_end_time: float, missing_seconds: float
    ) -> float:
        """Return the seconds between the previous file and `opened`, or 0 if they are contiguous.

        It is negative if they overlap.
        Without start times, the gap is the `missing_seconds` of a truncated previous file.
        """
        file_index, file, start_utc = opened
        if start_utc is None or self.origin is None:
            return missing_seconds if missing_seconds > GAP_TOLERANCE_SECONDS else 0.0
        gap_seconds = start_utc - self.origin - previous_end_time
        max_overlap_seconds = GAP_TOLERANCE_SECONDS + MAX_OVERLAP_FRACTION * (
            file.duration_seconds or 0
        )
        if gap_seconds < -max_overlap_seconds:
            raise InputError(
                f"{self.paths[file_index]}: starts {-gap_seconds:.0f} s before the file before "
                "it ends; joined files must be one camera's, in order"
            )
        if gap_seconds < -self._settings.overlap_tolerance_seconds:
            self._warnings.add_warning(
                "overlap",
                f"{self.paths[file_index]}: its first {-gap_seconds:.0f} s are skipped, because "
                "its start time overlaps the previous file",
            )
            return gap_seconds
        return gap_seconds if gap_seconds > GAP_TOLERANCE_SECONDS else 0.0

    def _open_first_file(self) -> OpenedFile:
        """Return the first readable file. If there is none, raise the first file's error."""
        for file_index in range(len(self.paths)):
            try:
                return self._open_file(file_index, previous_end=None)
            except InputError as error:
                self.open_errors[file_index] = error
        if len(self.paths) == 1:
            raise self.open_errors[0]
        raise InputError(f"{self.open_errors[0]}; no other joined file can be read either")

    def open_next_file(self, file_index: int, time_offset: float) -> OpenedFile | None:
        """Return the file that follows `time_offset`, or None if it must be skipped."""
        if file_index == self.first.file_index:
            return self.first
        previous_end = None if self.origin is None else self.origin + time_offset
        try:
            return self._open_file(file_index, previous_end)
        except InputError as error:
            start_utc = self._timeline.get_declared_start(file_index)
            if start_utc is None or self.origin is None or start_utc - self.origin < self.until:
                self.open_errors[file_index] = error
            return None

    def _open_file(self, file_index: int, previous_end: float | None) -> OpenedFile:
        file: MediaFile
        if self._settings.image_fps:
            file = ImageSequence(self._settings.files, self._settings.image_fps)
        else:
            file = VideoFile(
                self.paths[file_index],
                self._settings.allow_playlists,
                self._settings.hardware_decoder,
            )
        if previous_end is None:
            self._keep_stored_time_zone(file)
        start_utc = self._timeline.get_start(file_index, file.creation_time, previous_end)
        if start_utc is None and self.open_errors:
            start_utc = self._timeline.recover_start(file.creation_time, previous_end)
        return OpenedFile(file_index, file, start_utc)

    def _keep_stored_time_zone(self, first_file: MediaFile) -> None:
        """Read `creation_time` as UTC if the release that wrote the checkpoint did so."""
        position = self._resume_position
        creation_time = first_file.creation_time
        if (
            position
            and creation_time
            and position.origin == list_posix_times(creation_time, UTC)[0]
        ):
            self._timeline.time_zone = None

    def _resolve_time_bound(self, bound: TimeBound) -> float:
        """Return `bound` in seconds from the start of the recording."""
        if not bound.is_utc:
            return bound.seconds
        if self.origin is None:
            if self.open_errors and self._settings.start is not None:
                raise InputError(
                    f"{self.open_errors[0]}; start_time is this file's start, so a range of clock "
                    "times cannot be found; give name_pattern, or remove the file"
                )
            raise InputError(
                f"{self._settings}: a range of clock times needs the recording's start, which is "
                "not in its metadata; give start_time or name_pattern"
            )
        return bound.seconds - self.origin


def _describe_files(paths: Sequence[Path]) -> str:
    return str(paths[0]) if len(paths) == 1 else f"{paths[0]} and {len(paths) - 1} more"
