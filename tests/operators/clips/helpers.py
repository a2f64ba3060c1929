"""Videos whose brightness encodes the frame index, and a camera that plays them without waiting."""

import io
from functools import cache

import av
import numpy as np

from followspot.frame import Frame
from followspot.io.urls import Address
from followspot.operators.base import Step, View
from followspot.operators.sources.camera import Camera
from followspot.operators.sources.camera_demuxer import CameraDemuxer
from followspot.operators.sources.clocks import WallClock
from followspot.operators.sources.packet_buffer import BufferDecoder
from followspot.types import Event
from tests.helpers.video_factory import FPS, encode_video

SIZE = (64, 48)
FRAME_COUNT = 200
ORIGIN = 1_790_000_000.0
_X264_OPTIONS = {"g": 10, "sc_threshold": 0}
_X265_OPTIONS = {"x265-params": "log-level=0:keyint=10:pools=none", "preset": "ultrafast"}
ENCODINGS = {
    "h264": {"format": "mpegts", "bf": 0, **_X264_OPTIONS},
    "h264 B-frames": {"format": "flv", "x264-params": "bframes=3:b-adapt=0", **_X264_OPTIONS},
    "h264 long GOP": {"format": "mpegts", "bf": 2, **_X264_OPTIONS, "g": 150},
    "h265 open GOP": {"codec": "libx265", "format": "mpegts", **_X265_OPTIONS},
    "mjpeg": {"codec": "mjpeg", "format": "matroska", "pixel_format": "yuvj420p"},
}


def generate_indexed_images(size=SIZE):
    """Yield images whose left half shows the frame index's tens, and whose right half its units."""
    width, height = size
    for index in range(FRAME_COUNT):
        image = np.full((height, width, 3), 20 + 10 * (index // 10), np.uint8)
        image[:, width // 2 :] = 20 + 20 * (index % 10)
        yield image


@cache
def encode_indexed_video(encoding_name, size=SIZE):
    options = ENCODINGS[encoding_name]
    return encode_video(io.BytesIO(), generate_indexed_images(size), fps=FPS, **options).getvalue()


def read_frame_indices(video, start_time=0.0):
    """Return the frame index that each image of `video` shows, by its source time in frames."""
    indices = {}
    with av.open(io.BytesIO(video) if isinstance(video, bytes) else str(video)) as container:
        for image in container.decode(video=0):
            pixels = image.to_ndarray(format="rgb24").astype(float)
            tens = round((pixels[:, : image.width // 4].mean() - 20) / 10)
            units = round((pixels[:, -image.width // 4 :].mean() - 20) / 20)
            indices[round((start_time + image.time) * FPS, 2)] = 10 * tens + units
    return indices


def assert_shows_frames(indices, first_index, last_index):
    """Assert that each frame is shown at its own time, in order, and that the range is whole."""
    assert list(indices) == list(indices.values()) == sorted(indices)
    assert set(range(first_index, last_index + 1)) <= set(indices)


def join_chunks(chunks):
    """Return each segment's bytes by its start time."""
    segments = {}
    for chunk in chunks:
        assert chunk.offset == len(segments.get(chunk.start_time, b""))
        segments[chunk.start_time] = segments.get(chunk.start_time, b"") + chunk.data
    return segments


class SimulatedCamera:
    """Fills a real reader's packet buffer. A frame's source time is its index over FPS."""

    def __init__(self):
        address = Address.from_url("http://127.0.0.1/", ["http"])
        self.reader = Camera(address).open()
        self._demuxer = CameraDemuxer(address, 1000, True, WallClock())
        self._decoder = BufferDecoder()
        self._view = View(*SIZE, FPS, ORIGIN, b"")

    def play_connection(self, video, event_frames=(), first=0, end=FRAME_COUNT):
        """Yield a step for each frame of one connection, which gets packets `first` to `end`."""
        with av.open(io.BytesIO(video)) as container:
            packets = list(self._demuxer._demux_container(container))
        for number, received in list(enumerate(packets))[first:end]:
            dated = received._replace(arrival_time=ORIGIN + number / FPS)
            for _, buffered in self._decoder.decode_packet(
                self.reader.packet_buffer.add_packet(dated)
            ):
                index = round((buffered.received.timestamp - packets[0].timestamp) * FPS)
                buffered.frame_index = index
                buffered.frame_time = index / FPS
                events = [Event("crossed", index, index / FPS)] * (index in event_frames)
                yield Step(Frame(index, index / FPS, ()), [], events, self._view)
                self._view = None
