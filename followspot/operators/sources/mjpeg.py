"""Splits an MJPEG byte stream into images.

Cameras get multipart boundaries, part headers and lengths wrong in many ways, so all are ignored.
The images are delimited by their own markers (ITU-T T.81, annex B).
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

MAX_IMAGE_BYTES = 64 * 2**20
JPEG_SIGNATURE = b"\xff\xd8\xff"
_START_OF_IMAGE = 0xD8
_END_OF_IMAGE = 0xD9
_START_OF_SCAN = 0xDA
_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd8-\xfe]")
"""Excludes stuffed bytes, fill bytes and restart markers, which occur within a scan."""


class JpegImage(NamedTuple):
    """An encoded image, and the time at which its first bytes arrived."""

    data: bytes
    arrival_time: float


class JpegSplitter:
    """Emits each image as soon as its last byte arrives, and scans each byte once."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._offset = 0
        self._has_scan = False
        self._arrival_time: float | None = None
        """That of the image at the start of the buffer. None between images."""

    def split_chunk(self, chunk: bytes, arrival_time: float) -> Iterator[JpegImage]:
        """Yield the images that `chunk` completes."""
        self._buffer += chunk
        while self._arrival_time is not None or self._start_image(arrival_time):
            assert self._arrival_time is not None
            end = self._find_image_end()
            if end is None and len(self._buffer) <= MAX_IMAGE_BYTES:
                return
            if end is not None and self._has_scan:
                yield JpegImage(bytes(self._buffer[:end]), self._arrival_time)
            del self._buffer[:end]
            self._arrival_time = None

    def _start_image(self, arrival_time: float) -> bool:
        """Discard the bytes before the next image, and return whether there is one."""
        start = self._buffer.find(JPEG_SIGNATURE)
        if start < 0:
            del self._buffer[: 1 - len(JPEG_SIGNATURE)]
            return False
        del self._buffer[:start]
        self._offset = 2
        self._has_scan = False
        self._arrival_time = arrival_time
        return True

    def _find_image_end(self) -> int | None:
        """Return the offset after the current image, or None if more bytes are needed."""
        buffer = self._buffer
        while marker := _MARKER.search(buffer, self._offset):
            start, end = marker.span()
            code = buffer[start + 1]
            if code == _END_OF_IMAGE:
                return end
            if code == _START_OF_IMAGE:
                # Some cameras omit the end marker.
                return start
            if len(buffer) < end + 2:
                self._offset = start
                return None
            # Skip the segment by its length, since it may hold a thumbnail with its own markers.
            self._offset = end + int.from_bytes(buffer[end : end + 2])
            self._has_scan |= code == _START_OF_SCAN
        self._offset = max(self._offset, len(buffer) - 1)
        return None
