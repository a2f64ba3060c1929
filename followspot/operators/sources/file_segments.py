"""Opens a video file as a sequence of segments, each with one video stream."""

from collections.abc import Generator, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO, NamedTuple

import av
from av.codec.hwaccel import HWAccel
from av.container import InputContainer

from followspot.errors import InputError
from followspot.operators.sources.file_container import open_container, select_video_stream
from followspot.operators.sources.integrity import DamageReport
from followspot.operators.sources.transport_stream import TransportSegment


class Segment(NamedTuple):
    """A part of a file with one video stream. Only an MPEG-TS file can have several."""

    container: InputContainer
    stream: av.VideoStream
    offset: int
    """In bytes."""
    transport_segment: TransportSegment | None

    @property
    def is_last(self) -> bool:
        """Whether the file ends with this segment. Valid once it has been demuxed."""
        return self.transport_segment is None or self.transport_segment.next_start is None


class SegmentedFile(NamedTuple):
    """A video file whose format is known."""

    path: Path
    allow_playlists: bool
    is_transport_stream: bool

    def open_segments(
        self,
        report: DamageReport | None = None,
        offset: int = 0,
        accelerator: HWAccel | None = None,
    ) -> Generator[Segment]:
        """Yield the readable segments from byte `offset`. Each is open until the next."""
        if not self.is_transport_stream:
            with open_container(self.path, self.allow_playlists, accelerator) as container:
                yield Segment(container, select_video_stream(container, self.path), 0, None)
            return
        try:
            with self.path.open("rb") as file:
                yield from self._open_transport_segments(file, report, offset, accelerator)
        except OSError as error:
            if not report:
                raise InputError(f"{self.path}: cannot be read: {error.strerror}") from None
            report.add_loss(f"cannot be read to its end: {error.strerror}")

    def _open_transport_segments(
        self,
        file: BinaryIO,
        report: DamageReport | None,
        offset: int | None,
        accelerator: HWAccel | None,
    ) -> Iterator[Segment]:
        while offset is not None:
            data = TransportSegment(file, offset)
            with ExitStack() as stack:
                try:
                    container = stack.enter_context(
                        av.open(data, "r", "mpegts", hwaccel=accelerator)
                    )
                    stream = select_video_stream(container, self.path)
                except (av.FFmpegError, InputError):
                    if report:
                        report.add_loss(f"its video from byte {offset} cannot be decoded")
                else:
                    yield Segment(container, stream, offset, data)
            offset = data.skip_to_end()
