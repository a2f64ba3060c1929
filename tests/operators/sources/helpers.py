"""Functions for reading cameras and recordings, which the source tests share."""

import time
from contextlib import closing

from followspot.frame import Frame
from followspot.io.urls import Address
from followspot.operators.sources.base import compute_frame_checksum
from followspot.operators.sources.camera import Camera
from followspot.operators.sources.packet_receiver import CAMERA_SCHEMES
from tests.helpers.video_factory import get_lap_box

PARKED_BOX = get_lap_box(0)
READ_TIMEOUT_SECONDS = 30


def open_camera(url, **options):
    return Camera(Address.from_url(url, CAMERA_SCHEMES), **options).open()


def read_frames(reader, frame_count):
    """Yield the next `frame_count` frames of a camera, and then disconnect."""
    deadline = time.monotonic() + READ_TIMEOUT_SECONDS
    with closing(reader.read_items()) as items:
        for item in items:
            assert time.monotonic() < deadline, reader.health
            if isinstance(item, Frame):
                yield item
                frame_count -= 1
                if frame_count == 0:
                    return


def read_failure_reason(reader):
    """Return the `detail` of the reader's first event."""
    with closing(reader.read_items()) as items:
        return next(item.detail for item in items if item)


def read_positions(source):
    """Return the position of each frame of a recording."""
    reader = source.open()
    return [reader.get_position(item) for item in reader.read_items() if isinstance(item, Frame)]


def read_warnings(source):
    """Return the warnings of a recording, after reading it to its end."""
    reader = source.open()
    list(reader.read_items())
    return reader.warnings.items


def fingerprint_frames(items):
    """Return the index, time and checksum of each frame in `items`."""
    return [
        (item.index, item.time, compute_frame_checksum(item))
        for item in items
        if isinstance(item, Frame)
    ]
