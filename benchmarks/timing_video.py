"""Generated video for timing: vans oscillate over a scrolling background, and are never lost."""

from pathlib import Path

import cv2
import numpy as np

from followspot.operators.sources import synthetic
from followspot.types import Box
from tests.helpers import video_factory

FPS = 25
LOOP_FRAME_COUNT = 50
MIN_VAN_COUNT = 8
"""A video for fewer targets still shows this many vans, so that it costs the same to decode."""
BITS_PER_PIXEL = 4e6 / FPS / (1920 * 1080)


def get_van_boxes(van_count: int, height: int, frame_index: int) -> list[Box]:
    """Return the vans' boxes, in a grid, in a frame of `height` pixels."""
    if van_count <= MIN_VAN_COUNT:
        column_count = 4
        zoom = 1.0
        top = 215
    else:
        column_count = 8
        zoom = 0.5
        top = 15
    scale = zoom * height / 360
    dx = 12 * np.sin(2 * np.pi * frame_index / LOOP_FRAME_COUNT)
    boxes = []
    for index in range(van_count):
        row, column = divmod(index, column_count)
        unscaled_box = (45 + 150 * column + dx, top + 85 * row, 84, 44)
        boxes.append(Box(*(float(scale * value) for value in unscaled_box)))
    return boxes


def write_video(path: Path, target_count: int, height: int, frame_count: int) -> list[Box]:
    """Write H.264 with sensor noise, at 4 Mbit/s for 1080p. Return the targets' initial boxes."""
    van_count = max(target_count, MIN_VAN_COUNT)
    scale = height / 360
    background = cv2.resize(synthetic.draw_background(seed=2), None, fx=scale, fy=scale)
    width = background.shape[1]
    rng = np.random.default_rng(0)
    colors = rng.integers(30, 250, (van_count, 3)).tolist()
    noise = rng.integers(0, 8, (height + LOOP_FRAME_COUNT, width, 3), np.uint8)

    def generate_images():
        for index in range(LOOP_FRAME_COUNT):
            scroll_pixels = round(height / 180 * min(index, LOOP_FRAME_COUNT - index))
            image = np.roll(background, scroll_pixels, axis=1)
            for box, color in zip(get_van_boxes(van_count, height, index), colors, strict=True):
                synthetic.draw_van(image, box, color)
            noise_offset = rng.integers(LOOP_FRAME_COUNT)
            yield cv2.add(image, noise[noise_offset : noise_offset + height])

    bit_rate = round(BITS_PER_PIXEL * FPS * width * height)
    video_bytes = video_factory.encode_h264(generate_images(), FPS, g=LOOP_FRAME_COUNT, b=bit_rate)
    video_factory.write_looped_video(path, frame_count, video_bytes)
    return get_van_boxes(van_count, height, 0)[:target_count]
