"""A live stream as a source: its newest frames, with one clock and one size across reconnects.

`PacketReceiver` (a thread) -> `PacketQueue` -> `JitterBuffer` -> `PacketBuffer` ->
`BufferDecoder` -> frames.
"""

import logging
import math
from collections.abc import Callable, Collection, Generator, Iterator
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass
from pathlib import Path

import av

from followspot.errors import InputError, RunError
from followspot.frame import Frame
from followspot.io.urls import Address
from followspot.operators.imaging.conversion import FrameNormalizer, Size, get_display_size
from followspot.operators.sources.base import (
    Source,
    SourceHealth,
    SourceItem,
    SourcePosition,
    SourceReader,
)
from followspot.operators.sources.camera_connection import CameraConnector
from followspot.operators.sources.camera_packets import (
    ConnectionFailure,
    ReceivedPacket,
    StreamParameters,
)
from followspot.operators.sources.clocks import LiveClock, WallClock
from followspot.operators.sources.ffmpeg import FALLBACK_FPS
from followspot.operators.sources.hardware_decoding import create_accelerator
from followspot.operators.sources.jitter_buffer import JitterBuffer
from followspot.operators.sources.packet_buffer import BufferDecoder, DecodedImage, PacketBuffer
from followspot.operators.sources.packet_receiver import PacketReceiver
from followspot.types import Event

log = logging.getLogger(__name__)

POLL_INTERVAL_SECONDS = 0.2
MAX_LAG_SECONDS = 1.0
"""Beyond this lag, frames are dropped until the packet queue is empty."""
DECODE_TIMEOUT_SECONDS = 30.0
"""A connection that gives no image for this long is reopened. It exceeds any keyframe interval."""
STALE_THRESHOLD_SECONDS = 0.3
"""An outage lasts until a frame arrives that was buffered for no longer than this."""
RESTART_REASON = "followspot was restarted"

type WaitContext = Callable[[], AbstractContextManager[object]]


@dataclass(frozen=True)
class Camera(Source):
    """An RTSP or HTTP video stream."""

    live = True
    address: Address
    timeout_seconds: float = 10.0
    """How long the camera may send no video before it is reconnected."""
    tls_trust: Path | bool = True
    """A CA file, or whether to verify the certificate against the public authorities."""
    duration_seconds: float = math.inf
    """The source ends when its `time` reaches this."""
    analysis_fps: float | None = None
    """The maximum rate of the frames that are yielded."""
    hardware_decoder: str | None = None
    """An FFmpeg device type, such as `cuda`. None decodes in software."""
    interruption_reason: str | None = None
    """Why the previous reader was closed. If given, a resumed reader's password is unverified."""

    def __str__(self) -> str:
        return str(self.address)

    def open(
        self, required_frames: Collection[int] = (), after: SourcePosition | None = None
    ) -> "CameraReader":
        return CameraReader(self, after)


class CameraReader(SourceReader):
    """Decodes every packet of a camera, and yields the frames that the consumer has time for."""

    def __init__(self, camera: Camera, after: SourcePosition | None) -> None:
        self.health = SourceHealth("connecting")
        self.fps = FALLBACK_FPS
        self.wait_context: WaitContext = nullcontext
        """Entered for each wait for a packet, so that a watchdog can exclude idle time."""
        self._camera = camera
        self._is_resumed = after is not None

        # The index, time and size of the latest decoded image.
        self._frame_index = after.frame if after else -1
        self._frame_time = after.time if after else 0.0
        self._image_size: Size | None = after.size if after else None

        self._origin = after.origin if after else None
        self._normalizer = FrameNormalizer(after.size) if after else None
        self._wall_clock = WallClock((self._origin or 0) + self._frame_time)
        self._live_clock = LiveClock(
            None if self._origin is None else self._origin + self._frame_time
        )
        self.packet_buffer = PacketBuffer()
        self._decoder = BufferDecoder(create_accelerator(camera.hardware_decoder))
        self._first_undecoded: ReceivedPacket | None = None
        self._last_sample_index: int | None = None

    def get_position(self, frame: Frame, with_checksum: bool = True) -> SourcePosition:
        return SourcePosition(frame.index, frame.time, (frame.width, frame.height), self._origin)

    def retain_packets(self) -> None:
        self.packet_buffer.extend_retention(self._wall_clock.get_time())

    def read_items(self) -> Generator[SourceItem, None, None]:
        camera = self._camera
        connector = CameraConnector(
            camera.address, camera.timeout_seconds, camera.tls_trust, self._wall_clock
        )
        connector.has_authenticated = self._is_resumed and not camera.interruption_reason
        is_behind = False
        with closing(PacketReceiver(connector)) as receiver:
            packets = JitterBuffer(receiver.queue, self._wall_clock)
            connect_deadline = self._wall_clock.get_time() + camera.timeout_seconds
            while not self._has_duration_elapsed(connect_deadline):
                with self.wait_context():
                    item = packets.get_item(POLL_INTERVAL_SECONDS)
                if item is None and (reason := connector.get_stall_reason()):
                    yield from self._report_outage(reason)
                if isinstance(item, ConnectionFailure):
                    yield from self._handle_failure(item)
                if not isinstance(item, ReceivedPacket):
                    yield None
                    continue
                due_time = item.arrival_time + item.burst_offset_seconds
                is_late = self._wall_clock.get_time() - due_time > MAX_LAG_SECONDS
                is_behind = len(packets) > 0 and (is_behind or is_late)
                has_yielded_frame = False
                for decoded in self._decode_packet(item):
                    connector.has_authenticated = True
                    if self._is_stale(decoded.packet.received):
                        self._count_dropped_frames(1)
                        continue
                    yield from self._register_image(decoded, item.parameters)
                    if self._frame_time >= camera.duration_seconds:
                        return
                    if self._select_frame(is_behind):
                        self.health.arrival_time = decoded.packet.received.arrival_time
                        has_yielded_frame = True
                        yield self._create_frame(decoded.image, self._frame_index, self._frame_time)
                if not has_yielded_frame:
                    yield None
        if self._origin is None:
            raise RunError(f"{camera}: gave no frame: {self.health.error_message}")

    def replay_frames(self, first_frame: int) -> Generator[Frame | None, None, None]:
        decoder = BufferDecoder()
        for buffered in self.packet_buffer.read_packets(first_frame):
            yield None
            for decoded in decoder.decode_packet(buffered):
                frame_index = decoded.packet.frame_index
                if frame_index is not None and frame_index >= first_frame:
                    yield self._create_frame(decoded.image, frame_index, decoded.packet.frame_time)

    def _has_duration_elapsed(self, connect_deadline: float) -> bool:
        """Return whether the wall clock is a second past the end, as happens in an outage."""
        elapsed_seconds = self._wall_clock.get_time() - (self._origin or connect_deadline)
        return elapsed_seconds >= self._camera.duration_seconds + 1

    def _handle_failure(self, failure: ConnectionFailure) -> Iterator[Event]:
        """Raise InputError for a fatal failure, or else report it and count a reconnect."""
        if failure.is_fatal:
            raise InputError(f"{self._camera}: {failure.reason}")
        self.health.reconnects += 1
        yield from self._report_outage(failure.reason)

    def _report_outage(self, reason: str) -> Iterator[Event]:
        """Update the health, and yield a `disconnected` event if the outage is new."""
        health = self.health
        if reason != health.error_message:
            log.warning("%s: %s; trying again", self._camera, reason)
        if health.error_message is None:
            utc = self._wall_clock.get_time()
            time = 0.0 if self._origin is None else utc - self._origin
            yield Event("disconnected", max(self._frame_index, 0), time, utc, detail=reason)
        health.state = "reconnecting"
        health.error_message = reason

    def _is_stale(self, received: ReceivedPacket) -> bool:
        """Return whether `received` cannot be dated, or was buffered during the current outage."""
        if received.has_unknown_age:
            return True
        is_in_outage = self.health.state != "running" and self._origin is not None
        return is_in_outage and received.delay_seconds > STALE_THRESHOLD_SECONDS

    def _count_dropped_frames(self, frame_count: int) -> None:
        self._frame_index += frame_count
        self.health.dropped_frames += frame_count

    def _decode_packet(self, received: ReceivedPacket) -> list[DecodedImage]:
        """Buffer and decode `received`, counting the packets dropped before it as frames."""
        self._count_dropped_frames(received.dropped_count)
        images = self._decoder.decode_packet(self.packet_buffer.add_packet(received))
        first = self._first_undecoded
        if images:
            self._first_undecoded = None
        elif first is None or first.parameters is not received.parameters or received.dropped_count:
            self._first_undecoded = received
        elif received.arrival_time - first.arrival_time > DECODE_TIMEOUT_SECONDS:
            received.parameters.is_undecodable = True
        return images

    def _register_image(
        self, decoded: DecodedImage, parameters: StreamParameters
    ) -> Iterator[Event]:
        """Assign the next frame index and time, and yield any `gap` and `resized` events."""
        received = decoded.packet.received
        undelayed_arrival_time = received.arrival_time - received.delay_seconds
        utc = self._live_clock.advance_time(received.timestamp, undelayed_arrival_time)
        size = get_display_size(decoded.image, parameters.pixel_aspect_ratio)
        self._normalizer = self._normalizer or FrameNormalizer(size)
        is_first = self._origin is None
        if self._origin is None:
            # Whole milliseconds, so that `utc - time` is identical in every row.
            self._origin = math.floor(utc * 1000) / 1000
            time = 0.0
        else:
            time = max(round(utc - self._origin, 3), round(self._frame_time + 0.001, 3))
        gap_seconds = time - self._frame_time
        self._frame_index += 1
        self._frame_time = time

        if self.health.state != "running" and not is_first:
            reason = self.health.error_message or self._camera.interruption_reason or RESTART_REASON
            yield Event("gap", self._frame_index, time, utc, detail=reason, seconds=gap_seconds)
        if self._image_size not in (None, size):
            yield Event("resized", self._frame_index, time, utc, detail="{}x{}".format(*size))
        self.health.state = "running"
        self.health.error_message = None
        self.fps = parameters.fps
        self._image_size = size
        decoded.packet.frame_index = self._frame_index
        decoded.packet.frame_time = time

    def _select_frame(self, is_behind: bool) -> bool:
        """Return whether to yield the latest image. One skipped for lag counts as dropped."""
        fps = self._camera.analysis_fps
        sample_index = math.floor(self._frame_time * fps) if fps else self._frame_index
        if sample_index == self._last_sample_index:
            return False
        # The first frame is never dropped, because the initial boxes refer to it.
        if is_behind and self._last_sample_index is not None:
            self.health.dropped_frames += 1
            return False
        self._last_sample_index = sample_index
        return True

    def _create_frame(self, image: av.VideoFrame, index: int, time: float) -> Frame:
        assert self._normalizer is not None
        assert self._origin is not None
        return self._normalizer.create_frame(image, index, time, self._origin + time)
