"""Splits an MPEG-TS file where its video moves to another PID or codec.

PyAV cannot see a stream that appears after the file was opened, and keeps a stream's first codec.
Each segment is therefore demuxed as a file of its own.
"""

import re
import zlib
from collections.abc import Iterator
from typing import BinaryIO

PACKET_SIZE = 188
SYNC_BYTE = 0x47
_HEADER_SIZE = 4
_PAT_TABLE_ID = 0
_VIDEO_STREAM_TYPES = frozenset({0x01, 0x02, 0x10, 0x1B, 0x21, 0x24, 0x33, 0x42, 0xD1, 0xD2, 0xEA})
"""MPEG-1, -2 and -4, H.264, JPEG 2000, HEVC, VVC, AVS, Dirac, AVS2 and VC-1."""
_SECTION_THIRD_BYTE = re.compile(rb"\xb0(?<=\x00[\x00\x02]\xb0)")
"""Matches after a pointer field of 0 and the table id of a PAT or PMT of under 256 bytes.

A search by content needs no packet alignment, which damage and concatenation can shift.
"""
_REVERSED_BITS = bytes(int(f"{value:08b}"[::-1], 2) for value in range(256))

type _VideoStreams = frozenset[tuple[int, int]]
"""Pairs of a PID and a stream type."""


class TransportSegment:
    """A readable file object, from `start` until none of its video streams is listed any more."""

    def __init__(self, file: BinaryIO, start: int) -> None:
        self.next_start: int | None = None
        """The offset of the next segment, once reading has come near it."""
        self._file = file
        self._position = start
        self._streams_by_program: dict[int, _VideoStreams] = {}
        self._active_streams: _VideoStreams = frozenset()

    def read(self, size: int, /) -> bytes:
        """Return the next bytes of the segment, at most `size`."""
        self._file.seek(self._position)
        # The margin completes a section whose packet starts within `size`.
        window = self._file.read(size + 2 * PACKET_SIZE)
        if self.next_start is None:
            for offset, section in _find_sections(window, size):
                if self._apply_section(section):
                    self.next_start = self._position + offset
                    break
        if self.next_start is not None:
            size = min(size, self.next_start - self._position)
        data = window[:size]
        self._position += len(data)
        return data

    def skip_to_end(self) -> int | None:
        """Return the offset of the next segment, or None if this one ends the file."""
        while self.next_start is None and self.read(2**20):
            pass
        return self.next_start

    def _apply_section(self, section: bytes) -> bool:
        """Update the programs from a PAT or PMT. Return whether it replaces every video stream."""
        programs = self._streams_by_program
        if section[0] == _PAT_TABLE_ID:
            listed_numbers = {
                int.from_bytes(section[offset : offset + 2])
                for offset in range(8, len(section) - 4, 4)
            }
            for number in programs.keys() - listed_numbers:
                del programs[number]
            return False
        programs[int.from_bytes(section[3:5])] = frozenset(_parse_video_streams(section))
        previous_streams = self._active_streams
        self._active_streams = frozenset().union(*programs.values()) or previous_streams
        return bool(previous_streams) and previous_streams.isdisjoint(self._active_streams)


def _find_sections(window: bytes, size: int) -> Iterator[tuple[int, bytes]]:
    """Yield each intact PAT and PMT whose packet starts before `size`, with that offset."""
    for match in _SECTION_THIRD_BYTE.finditer(window, _HEADER_SIZE + 2, size + _HEADER_SIZE + 2):
        start = match.start() - 1
        length = int.from_bytes(window[start + 2 : start + 3])
        section = window[start : start + 3 + length]
        # CRC-32/MPEG-2 is zlib's CRC with reversed bits, and leaves this residue.
        if zlib.crc32(section.translate(_REVERSED_BITS)) == 0xFFFFFFFF:
            yield start - 1 - _HEADER_SIZE, section


def _parse_video_streams(pmt: bytes) -> Iterator[tuple[int, int]]:
    """Yield the PID and the stream type of each video stream in `pmt`."""
    offset = 12 + (int.from_bytes(pmt[10:12]) & 0xFFF)
    while offset + 5 <= len(pmt) - 4:
        if pmt[offset] in _VIDEO_STREAM_TYPES:
            yield int.from_bytes(pmt[offset + 1 : offset + 3]) & 0x1FFF, pmt[offset]
        offset += 5 + (int.from_bytes(pmt[offset + 3 : offset + 5]) & 0xFFF)
