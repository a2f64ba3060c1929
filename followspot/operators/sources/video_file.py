"""Probes one video file, and reads its frames from the start or from a seek point."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from fractions import Fraction
from functools import lru_cache
from pathlib import Path

import av
from av.codec.hwaccel import HWAccel
from av.container import InputContainer

from followspot.errors import InputError
from followspot.frame import Frame
from followspot.operators.imaging.conversion import (
    FrameNormalizer,
    check_size,
    get_display_size,
    get_orientation,
)
from followspot.operators.source_warnings import WarningLog
from followspot.operators.sources.clocks import FileClock
from followspot.operators.sources.ffmpeg import (
    FALLBACK_FPS,
    get_format_name,
)
from followspot.operators.sources.file_container import (
    decode_first_image,
    demux_packets,
    get_duration,
    open_container,
    read_timestamps,
    select_video_stream,
)
from followspot.operators.sources.file_segments import Segment, SegmentedFile
from followspot.operators.sources.hardware_decoding import create_accelerator
from followspot.operators.sources.integrity import CheckedDemuxer, DamageReport
from followspot.operators.sources.packet_groups import group_packets
from followspot.operators.sources.seek_index import Seek, SeekIndex, build_seek_index
from followspot.operators.sources.start_time import parse_creation_time
from followspot.operators.sources.static_scene import StaticSceneDetector
from followspot.operators.sources.video_decoder import FileFrame, ReadOptions, VideoDecoder

log = logging.getLogger(__name__)

MIN_SEEK_FRAME_INDEX = 1000
"""An earlier frame is reached sooner by skipping packets than by building an index."""


class VideoFile:
    """A video file, which iterates over its frames, all at the display size of the first.

    The constructor decodes the first frame, so an unreadable file fails immediately.
    """

    def __init__(
        self, path: Path, allow_playlists: bool = True, hardware_decoder: str | None = None
    ) -> None:
        self.path = path
        self.is_incomplete = False
        """Whether the latest `read_frames` that reached the end lost any frames."""
        with open_container(path, allow_playlists) as container:
            self.duration_seconds = get_duration(container)
            self.creation_time = parse_creation_time(container.metadata)
            is_transport_stream = get_format_name(container) == "mpegts"
            self._file = SegmentedFile(path, allow_playlists, is_transport_stream)
            if is_transport_stream:
                with closing(self._file.open_segments()) as segments:
                    is_decodable = any(
                        self._probe_stream(segment.container, segment.stream)
                        for segment in segments
                    )
            else:
                is_decodable = self._probe_stream(container, select_video_stream(container, path))
        if not is_decodable:
            raise InputError(f"{path}: no frame of its video can be decoded")
        self.width, self.height = self.size
        self._accelerator = create_accelerator(hardware_decoder)
        if hardware_decoder and not self._can_accelerate():
            raise InputError(
                f"{path}: the {hardware_decoder} hardware decoder does not support its codec, "
                "profile or rotation; decode it in software"
            )

    def __iter__(self) -> Iterator[Frame]:
        normalizer = FrameNormalizer(self.size)
        warnings = WarningLog()
        for frame in self.read_frames(ReadOptions(), warnings):
            if frame.image:
                yield normalizer.create_frame(frame.image, frame.frame_index, frame.time, None)
        for warning in warnings.items:
            log.warning("%s", warning.message)

    def count_frames(self) -> int:
        """Return the frame count by demuxing the whole file, because headers can be wrong."""
        return sum(
            1
            for segment in self._file.open_segments()
            for _ in demux_packets(segment.container, segment.stream)
        )

    def measure_last_frame_time(self) -> float:
        """Return the time of the last frame, by demuxing the whole file.

        Headers do not give it for a variable frame rate, a streamed file or a raw stream.
        """
        clock = FileClock(float(1 / self.fps))
        last_frame_time = 0.0
        for segment in self._file.open_segments():
            for timestamp in read_timestamps(segment.container, segment.stream):
                last_frame_time = clock.advance_time(timestamp)
        return last_frame_time

    def read_frames(self, options: ReadOptions, warnings: WarningLog) -> Iterator[FileFrame]:
        """Yield every frame of the file, and add its losses to `warnings`.

        A skipped frame has no image.
        """
        report = DamageReport(self.path, warnings, options.start_time, options.end_time)
        if self._ignored_degrees:
            report.add_note(
                "rotation",
                f"{self._ignored_degrees} degrees of its rotation are ignored; "
                "only quarter turns and mirrors are applied",
            )
        has_read = False
        if options.may_seek and (seek := self._find_seek(options)):
            for frame in self._read_segments(options, report, seek):
                has_read = True
                yield frame
        if not has_read:
            yield from self._read_segments(options, report, None)
        self.is_incomplete = report.is_incomplete

    def _find_seek(self, options: ReadOptions) -> Seek | None:
        if max(options.first_frame, options.start_time * self.fps) < MIN_SEEK_FRAME_INDEX:
            return None
        try:
            status = self.path.stat()
        except OSError as error:
            raise InputError(f"{self.path}: cannot be read: {error.strerror}") from None
        index = _build_cached_seek_index(self._file, status.st_mtime, status.st_size)
        return index.find_seek(max(options.first_frame, index.find_frame_index(options.start_time)))

    def _read_segments(
        self, options: ReadOptions, report: DamageReport, seek: Seek | None
    ) -> Iterator[FileFrame]:
        """Yield the frames from `seek`, or from the start. A seek that misses yields none."""
        frame_period = float(1 / self.fps)
        clock = seek.create_clock(frame_period) if seek else FileClock(frame_period)
        offset = seek.earlier.byte_offset if seek else 0
        for segment in self._file.open_segments(report, offset, self._accelerator):
            if seek and not self._file.is_transport_stream:
                with suppress(av.FFmpegError):
                    segment.container.seek(seek.earlier.timestamp, stream=segment.stream)
            yield from self._read_segment(segment, options, clock, report, seek)
            if seek and clock.frame_count == seek.start.frame_index:
                return
            seek = None

    def _probe_stream(self, container: InputContainer, stream: av.VideoStream) -> bool:
        """Set the frame rate, count and size from `stream`. Return whether it can be decoded."""
        frame_rate = stream.guessed_rate or stream.average_rate or FALLBACK_FPS
        self.fps = Fraction(frame_rate.numerator, frame_rate.denominator)
        self.estimated_frame_count = (
            stream.frames or round((self.duration_seconds or 0) * self.fps) or None
        )
        check_size(stream.codec_context.width or 1, stream.codec_context.height or 1, self.path)
        first_image = decode_first_image(container, stream)
        if first_image is None:
            return False
        self._ignored_degrees = get_orientation(first_image).residual_degrees
        try:
            self.size = get_display_size(first_image, float(stream.sample_aspect_ratio or 1))
        except InputError as error:
            raise InputError(f"{self.path}: {error}") from None
        return True

    def _can_accelerate(self) -> bool:
        """Return whether hardware decodes the first image with the metadata that software does."""

        def read_metadata(accelerator: HWAccel | None) -> tuple[object, ...] | None:
            with closing(self._file.open_segments(accelerator=accelerator)) as segments:
                for segment in segments:
                    if image := decode_first_image(segment.container, segment.stream):
                        return get_orientation(image), image.colorspace, image.color_range
            return None

        try:
            return read_metadata(self._accelerator) == read_metadata(None)
        except RuntimeError:
            # PyAV raises this if the device supports no stream of the file.
            return False

    def _read_segment(
        self,
        segment: Segment,
        options: ReadOptions,
        clock: FileClock,
        report: DamageReport,
        seek: Seek | None,
    ) -> Iterator[FileFrame]:
        stream = segment.stream
        demuxer = CheckedDemuxer(
            segment.container,
            stream,
            float(1 / self.fps),
            report,
            clock.peek_time(None),
            segment.offset,
        )
        with ExitStack() as stack:
            detector = None
            if options.skip_static:
                # A second container provides an independent codec context.
                segments = stack.enter_context(
                    closing(self._file.open_segments(offset=segment.offset))
                )
                codec = next(segments).stream.codec_context
                detector = StaticSceneDetector(codec, options.motion_masks)
            packets = demuxer.read_packets()
            if seek:
                packets = seek.drop_earlier_packets(packets, segment.offset)
            groups = group_packets(packets, stream)
            yield from VideoDecoder(stream, clock, report).decode_groups(groups, options, detector)
        demuxer.check_end(clock.peek_time(None), segment.is_last)


@lru_cache(128)
def _build_cached_seek_index(
    file: SegmentedFile, _modification_time: float, _size: int
) -> SeekIndex:
    with closing(file.open_segments()) as segments:
        for segment in segments:
            if segment.offset == 0:
                return build_seek_index(segment.container, segment.stream)
    return SeekIndex([])
