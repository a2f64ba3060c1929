"""Recorded video as a source: a file, consecutive files of one camera, or numbered images."""

import math
from collections.abc import Collection, Generator, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from followspot.errors import InputError, RunError
from followspot.frame import Frame
from followspot.operators.imaging.conversion import FrameNormalizer
from followspot.operators.sources.base import (
    Source,
    SourceHealth,
    SourceItem,
    SourcePosition,
    SourceReader,
    compute_frame_checksum,
)
from followspot.operators.sources.recording_files import (
    GAP_TOLERANCE_SECONDS,
    MediaFile,
    RecordingFiles,
    RecordingSettings,
)
from followspot.operators.sources.time_bound import TimeBound
from followspot.operators.sources.video_decoder import ReadOptions
from followspot.types import Event

SKIPPED_FRAMES_PER_YIELD = 100
"""While it skips frames, a reader yields None at this interval."""


@dataclass(frozen=True)
class Recording(RecordingSettings, Source):
    """Files that are read in order, with continuous frame indices and times."""

    live = False

    def open(
        self, required_frames: Collection[int] = (), after: SourcePosition | None = None
    ) -> "RecordingReader":
        return RecordingReader(self, required_frames, after)


class _FileOffset(NamedTuple):
    """Where a file starts within its recording."""

    file_index: int = 0
    first_frame: int = 0
    start_time: float = 0.0
    has_utc: bool = True
    """False after a file of unknown duration was skipped, until a file has a start of its own."""
    previous_end_time: float = 0.0
    """Frames before this time are omitted, because the previous file overlaps them."""


class RecordingReader(SourceReader):
    """Reads a recording. The constructor opens its first readable file, to fail early."""

    def __init__(
        self, recording: Recording, required_frames: Collection[int], after: SourcePosition | None
    ) -> None:
        self._recording = recording
        self._required_frames = required_frames
        self._resume_position = after
        self._files = RecordingFiles(recording, after, self.warnings)
        self._paths = self._files.paths
        self._unread_file_count = 0.0
        """The skipped files, plus the fraction of each incomplete file that was not read."""
        self._first = self._files.first
        self._known_offsets = {self._first.file_index: _FileOffset(self._first.file_index)}
        """Where each file that has been reached starts, by file index."""
        self._current_offset = _FileOffset()
        first_file = self._first.file
        self._normalizer = FrameNormalizer(first_file.size)

        self.health = SourceHealth(progress=0.0)
        self.size = first_file.size
        self.fps = float(first_file.fps)
        self.estimated_frame_count = (
            first_file.estimated_frame_count if len(self._paths) == 1 else None
        )
        self.origin = self._files.origin
        self._since = self._files.since
        self._until = self._files.until

    def count_frames_if_below(self, min_count: int) -> int | None:
        """Return the frame count if it is known to be less than `min_count`."""
        if len(self._paths) == 1 and min_count > (self.estimated_frame_count or 1):
            frame_count = self._first.file.count_frames()
            return frame_count if frame_count < min_count else None
        return None

    def get_position(self, frame: Frame, with_checksum: bool = True) -> SourcePosition:
        return SourcePosition(
            frame=frame.index,
            time=frame.time,
            size=self._normalizer.size,
            origin=self.origin if self._current_offset.has_utc else None,
            checksum=compute_frame_checksum(frame) if with_checksum else 0,
            file_index=self._current_offset.file_index,
            file_first_frame=self._current_offset.first_frame,
            file_start_time=self._current_offset.start_time,
        )

    def read_items(self) -> Generator[SourceItem, None, None]:
        if self._resume_position is None:
            return self._read_files(0, _FileOffset(self._first.file_index))
        return self._resume_after(self._resume_position)

    def read_items_near(self, first_frame: int) -> Generator[SourceItem, None, None]:
        """Yield the items from shortly before `first_frame`, by seeking. It may be called again."""
        offsets = (
            offset for offset in self._known_offsets.values() if offset.first_frame <= first_frame
        )
        return self._read_files(first_frame, max(offsets), may_seek=True)

    def replay_frames(self, first_frame: int) -> Generator[Frame | None, None, None]:
        reader = self._recording.open({first_frame, *self._required_frames})
        has_started = False
        for item in reader.read_items_near(first_frame):
            if not isinstance(item, Frame) or item.index < first_frame:
                yield None
            elif has_started or item.index == first_frame:
                has_started = True
                yield item
            else:
                break
        if not has_started:
            raise InputError(
                f"{self._recording} has no frame {first_frame} in the range that is read"
            )

    def read_range(self, since: float, until: float) -> Iterator[Frame]:
        """Return all frames with `since <= time < until`, including those that analysis skips."""
        excerpt = replace(
            self._recording,
            since=TimeBound(since),
            until=TimeBound(until),
            analysis_fps=None,
            skip_still=False,
        )
        return (item for item in excerpt.open().read_items_near(0) if isinstance(item, Frame))

    def _resume_after(self, position: SourcePosition) -> Generator[SourceItem, None, None]:
        """Yield the items after `position`, once its frame has been found unchanged."""
        offset = _FileOffset(
            position.file_index,
            position.file_first_frame,
            position.file_start_time,
            has_utc=position.origin is not None or self.origin is None,
        )
        # Skipping by packet count is fast, but miscounts if some packets cannot be decoded.
        # The second attempt decodes the whole file.
        attempts = [(position.frame, self._required_frames), (0, self._required_frames)]
        if self._recording.motion_masks:
            # An earlier release ignored the masks, and so read frames that are now skipped.
            attempts.insert(1, (position.frame, {position.frame, *self._required_frames}))
        for first_frame, required_frames in attempts:
            self._required_frames = required_frames
            self._unread_file_count = 0.0
            items = self._read_files(first_frame, offset)
            for item in items:
                if isinstance(item, Frame) and item.index >= position.frame:
                    if self.get_position(item) == position:
                        yield from items
                        return
                    break
                yield None
        raise RunError(f"{self._recording}: has changed since frame {position.frame} was tracked")

    def _read_files(
        self, first_frame: int, initial_offset: _FileOffset, *, may_seek: bool = False
    ) -> Generator[SourceItem, None, None]:
        """Yield the items from `initial_offset` on. Frames before `first_frame` may be skipped."""
        frame_offset = initial_offset.first_frame
        time_offset = initial_offset.start_time
        has_utc = initial_offset.has_utc
        previous_end_time = initial_offset.previous_end_time
        missing_seconds = 0.0
        if self._resume_position:
            # The checkpoint holds the warnings about earlier files.
            self._files.open_errors.clear()
        for file_index in range(initial_offset.file_index, len(self._paths)):
            if time_offset >= self._until:
                break
            if not (opened := self._files.open_next_file(file_index, time_offset)):
                continue
            _, file, start_utc = opened
            follows_skipped_file = bool(self._files.open_errors)
            gap_seconds = 0.0
            is_gap = False
            previous_end_time = max(time_offset, previous_end_time)
            if file_index > initial_offset.file_index:
                gap_seconds = self._files.measure_gap(opened, time_offset, missing_seconds)
                time_offset += gap_seconds
                is_length_unknown = follows_skipped_file and start_utc is None
                is_gap = gap_seconds > 0 or is_length_unknown
                has_utc = start_utc is not None or (has_utc and not is_length_unknown)
            self._unread_file_count += self._files.report_skipped_files(
                time_offset, is_next_start_known=start_utc is not None
            )
            if is_gap and self._since < time_offset < self._until:
                seconds = gap_seconds if gap_seconds > 0 else None
                yield Event("gap", frame_offset, time_offset, start_utc, seconds=seconds)
            offset = _FileOffset(file_index, frame_offset, time_offset, has_utc, previous_end_time)
            self._current_offset = offset
            self._known_offsets[file_index] = offset

            duration = file.duration_seconds
            is_last_file = file_index == len(self._paths) - 1
            missing_seconds = 0.0
            if (
                not is_last_file
                and duration
                and time_offset + duration + GAP_TOLERANCE_SECONDS < self._since
            ):
                frame_offset += file.estimated_frame_count or 0
                time_offset += duration
                yield None
                continue
            if time_offset >= self._until:
                break
            next_offset = yield from self._read_file(file, offset, first_frame, may_seek)
            if next_offset is None:
                break
            if file.is_incomplete and duration:
                missing_seconds = time_offset + duration - next_offset.start_time
            frame_offset = next_offset.first_frame
            time_offset = next_offset.start_time
        else:
            self._unread_file_count += self._files.report_skipped_files(
                math.inf, is_next_start_known=True
            )
            self._update_progress(len(self._paths))

    def _read_file(
        self, file: MediaFile, offset: _FileOffset, first_frame: int, may_seek: bool
    ) -> Generator[SourceItem, None, _FileOffset | None]:
        """Yield one file's frames. Return the next file's offset, or None on reaching `until`."""
        analysis_fps = self._recording.analysis_fps
        required_frames = {index - offset.first_frame for index in self._required_frames}
        frame_period = float(1 / file.fps)
        # The index and time within the file. These initial values give an empty file no length.
        local_index = -1
        local_time = -frame_period
        previous_sample_index = -1
        width, height = self._normalizer.size
        options = ReadOptions(
            first_frame=max(first_frame - offset.first_frame, 0),
            start_time=max(self._since - offset.start_time, 0),
            end_time=self._until - offset.start_time,
            skip_static=self._recording.skip_still,
            required_frames=required_frames,
            motion_masks=[
                tuple((x / width, y / height) for x, y in polygon)
                for polygon in self._recording.motion_masks
            ],
            may_seek=may_seek,
        )
        origin = self.origin if offset.has_utc else None
        min_time = max(self._since, offset.previous_end_time) - 1e-6
        for file_frame in file.read_frames(options, self.warnings):
            local_index = file_frame.frame_index
            local_time = file_frame.time
            time = offset.start_time + local_time
            if time >= self._until:
                return None
            sample_index = math.floor(time * analysis_fps + 1e-3) if analysis_fps else local_index
            is_selected = sample_index != previous_sample_index or local_index in required_frames
            previous_sample_index = sample_index
            if file_frame.image and time >= min_time and is_selected:
                file_progress = min(local_index / (file.estimated_frame_count or math.inf), 1)
                self._update_progress(offset.file_index + file_progress)
                utc = None if origin is None else origin + round(time, 6)
                index = offset.first_frame + local_index
                yield self._normalizer.create_frame(file_frame.image, index, time, utc)
            elif local_index % SKIPPED_FRAMES_PER_YIELD == 0:
                yield None
        if file.is_incomplete and file.estimated_frame_count:
            read_fraction = min((local_index + 1) / file.estimated_frame_count, 1)
            self._unread_file_count += 1 - read_fraction
        return _FileOffset(
            file_index=offset.file_index + 1,
            first_frame=offset.first_frame + local_index + 1,
            start_time=offset.start_time + local_time + frame_period,
        )

    def _update_progress(self, file_count: float) -> None:
        """Set the progress after `file_count` files, without the parts that could not be read."""
        self.health.progress = max(file_count - self._unread_file_count, 0) / len(self._paths)
