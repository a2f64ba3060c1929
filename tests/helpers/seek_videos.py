"""Small videos whose headers give a wrong frame count, or no duration."""

from typing import NamedTuple

import numpy as np

from tests.helpers.video_factory import encode_video

FRAME_COUNT = 30
VARIABLE_TIMES = [*(index / 25 for index in range(20)), *(1 + index / 2 for index in range(10))]


class SeekVideo(NamedTuple):
    """The options of `encode_video`, and the time of the last frame that they give."""

    options: dict
    last_frame_time: float


SEEK_VIDEOS = {
    "variable.mp4": SeekVideo({"times": VARIABLE_TIMES}, 5.5),
    "streamed.webm": SeekVideo({"codec": "libvpx", "muxer_options": {"live": "1"}}, 1.16),
    "raw.h264": SeekVideo({"format": "h264"}, 1.16),
}


def write_small_video(path, **options):
    """Write FRAME_COUNT gray frames of 96 by 64 pixels, and return `path`."""
    images = (np.full((64, 96, 3), 8 * index, np.uint8) for index in range(FRAME_COUNT))
    return encode_video(path, images, **options)
