"""A camera's recent packets, kept so that its frames can be decoded again, or copied to clips."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import av
from av.codec.hwaccel import HWAccel

from followspot.errors import InputError
from followspot.operators.imaging.conversion import Size
from followspot.operators.sources.camera_packets import ReceivedPacket

RETENTION_SECONDS = 5.0
EXTENDED_RETENTION_SECONDS = 120.0
"""The retention after a snapshot, and how long that retention applies."""
MAX_BUFFER_BYTES = 64 * 2**20
MAX_PENDING_PACKETS = 64
"""Exceeds the number of images that any decoder holds for reordering."""


@dataclass(eq=False)
class BufferedPacket:
    """A packet, with the index and time of its frame once that has been decoded."""

    received: ReceivedPacket
    sequence_number: int
    is_discontinuous: bool = False
    """Whether it starts a connection, or follows dropped packets."""
    frame_index: int | None = None
    frame_time: float = 0.0
    image_size: Size = (0, 0)


class DecodedImage(NamedTuple):
    """An image and the packet that encoded it."""

    image: av.VideoFrame
    packet: BufferedPacket


class PacketBuffer:
    """Stores packets by sequence number, and evicts whole groups of pictures (GOPs).

    Each packet's `pts` is overwritten with its sequence number. A decoder copies `pts` to its
    output, which maps a reordered image back to its packet.
    """

    def __init__(self) -> None:
        self.pre_roll_seconds = 0.0
        """Added to the retention, for the video that clips show before their events."""
        self._packets: dict[int, BufferedPacket] = {}
        self._group_starts: deque[int] = deque()
        self._next_sequence_number = 0
        self._byte_count = 0
        self._extended_until = 0.0

    def extend_retention(self, now: float) -> None:
        """Apply the extended retention, starting at the POSIX time `now`."""
        self._extended_until = now + EXTENDED_RETENTION_SECONDS

    def add_packet(self, received: ReceivedPacket) -> BufferedPacket:
        """Store `received`, and evict the groups that have expired."""
        sequence_number = self._next_sequence_number
        self._next_sequence_number += 1
        received.packet.pts = sequence_number
        previous = self._packets.get(sequence_number - 1)
        is_same_connection = previous and previous.received.parameters is received.parameters
        is_discontinuous = not is_same_connection or received.dropped_count > 0
        buffered = BufferedPacket(received, sequence_number, is_discontinuous)
        self._packets[sequence_number] = buffered
        self._byte_count += received.packet.size
        if received.packet.is_keyframe or not self._group_starts:
            self._group_starts.append(sequence_number)
        self._evict_groups(received.arrival_time)
        return buffered

    def read_packets(self, first_frame: int) -> Iterator[BufferedPacket]:
        """Yield the packets from the keyframe that `first_frame` depends on, up to the newest.

        Packets may be added and evicted during the iteration, which then skips to a keyframe.
        """
        sequence_number = self._find_group_start(first_frame)
        if sequence_number is None:
            raise InputError(f"frame {first_frame} is no longer held; take a new snapshot")
        needs_keyframe = False
        while sequence_number < self._next_sequence_number:
            if sequence_number < self._group_starts[0]:
                sequence_number = self._group_starts[0]
                needs_keyframe = True
            buffered = self._packets[sequence_number]
            if buffered.received.packet.is_keyframe or not needs_keyframe:
                needs_keyframe = False
                yield buffered
            sequence_number += 1

    def find_keyframe_before(self, time: float) -> int:
        """Return the sequence number that starts the group of the source `time`, or the oldest."""
        for sequence_number in reversed(self._group_starts):
            buffered = self._packets[sequence_number]
            if buffered.frame_index is not None and buffered.frame_time <= time:
                return sequence_number
        return self._group_starts[0] if self._group_starts else 0

    def list_runs(self, first_sequence_number: int) -> list[list[BufferedPacket]]:
        """Return the held packets from `first_sequence_number` on, split at each discontinuity."""
        runs: list[list[BufferedPacket]] = []
        oldest_sequence_number = self._next_sequence_number - len(self._packets)
        start = max(first_sequence_number, oldest_sequence_number)
        for sequence_number in range(start, self._next_sequence_number):
            buffered = self._packets[sequence_number]
            if buffered.is_discontinuous or not runs:
                runs.append([])
            runs[-1].append(buffered)
        return runs

    def _find_group_start(self, frame_index: int) -> int | None:
        for sequence_number, buffered in self._packets.items():
            if buffered.frame_index == frame_index:
                starts = (start for start in self._group_starts if start <= sequence_number)
                return max(starts, default=None)
        return None

    def _evict_groups(self, now: float) -> None:
        is_extended = now < self._extended_until
        usual_seconds = RETENTION_SECONDS + self.pre_roll_seconds
        cutoff_time = now - (EXTENDED_RETENTION_SECONDS if is_extended else usual_seconds)
        while self._byte_count > MAX_BUFFER_BYTES or self._has_group_ended_before(cutoff_time):
            evicted_start = self._group_starts.popleft()
            if not self._group_starts:
                # The only group is over the size limit, so keep just its newest packet.
                self._group_starts.append(self._next_sequence_number - 1)
            for sequence_number in range(evicted_start, self._group_starts[0]):
                self._byte_count -= self._packets.pop(sequence_number).received.packet.size
            if evicted_start == self._group_starts[0]:
                break

    def _has_group_ended_before(self, cutoff_time: float) -> bool:
        if len(self._group_starts) < 2:
            return False
        return self._packets[self._group_starts[1]].received.arrival_time < cutoff_time


class BufferDecoder:
    """Decodes a buffer's packets in order, with a new codec context after each discontinuity."""

    def __init__(self, accelerator: HWAccel | None = None) -> None:
        self._accelerator = accelerator
        self._codec: av.VideoCodecContext | None = None
        self._next_sequence_number = 0
        self._pending_packets: dict[int | None, BufferedPacket] = {}
        """The packets whose images the codec still holds. The buffer may have evicted them."""

    def decode_packet(self, buffered: BufferedPacket) -> list[DecodedImage]:
        """Return the images that the decoder outputs for `buffered`, in presentation order."""
        received = buffered.received
        pending = self._pending_packets
        if self._codec is None or self._is_discontinuous(buffered):
            self._codec = received.parameters.create_decoder(self._accelerator)
            pending.clear()
        self._next_sequence_number = buffered.sequence_number + 1
        pending[buffered.sequence_number] = buffered
        if len(pending) > MAX_PENDING_PACKETS:
            del pending[next(iter(pending))]
        try:
            images = self._codec.decode(received.packet)
        except av.FFmpegError:
            return []
        decoded_images = [DecodedImage(image, pending.pop(image.pts, buffered)) for image in images]
        for image, packet in decoded_images:
            packet.image_size = (image.width, image.height)
        return decoded_images

    def _is_discontinuous(self, buffered: BufferedPacket) -> bool:
        """Return whether `buffered` starts a connection, or follows dropped or evicted packets."""
        return buffered.is_discontinuous or buffered.sequence_number != self._next_sequence_number
