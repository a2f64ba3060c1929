"""Synthetic video with known boxes, for the demo, the tests and the benchmarks.

`python -m followspot.operators.sources.synthetic OUT.mp4` writes the demo video.
"""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np

from followspot.frame import Frame, Pixels, Yuv
from followspot.io.atomic import write_atomically
from followspot.types import Box

WIDTH = 640
HEIGHT = 360
FPS = 25
SECONDS = 8
KIOSK = Box(250, 150, 150, 130)
ORANGE = (30, 130, 240)
BLUE = (190, 110, 40)

type BgrColor = tuple[int, int, int]


def get_van_box(time: float) -> Box:
    """Return the box of the orange van, which drives right and passes behind the kiosk."""
    return Box(20 + 64 * time, 206 + 2 * time, 84, 44)


def generate_street(fps: float = FPS, seconds: float = SECONDS) -> Iterator[Pixels]:
    """Yield BGR images of the orange van, and of a blue van that drives left."""
    background = draw_background(seed=1)
    for index in range(round(fps * seconds)):
        time = index / fps
        image = background.copy()
        draw_van(image, get_van_box(time), ORANGE)
        _draw_kiosk(image)
        draw_van(image, Box(600 - 85 * time, 286, 90, 47), BLUE)
        yield image


def draw_background(seed: int) -> Pixels:
    """Return a BGR image of houses behind a road."""
    rng = np.random.default_rng(seed)
    image = np.full((HEIGHT, WIDTH, 3), (228, 205, 170), np.uint8)
    left = 0
    while left < WIDTH:
        width = int(rng.integers(60, 120))
        top = int(rng.integers(30, 110))
        wall_color = rng.integers(120, 190) + rng.integers(-22, 22, 3)
        image[top:190, left : left + width - 3] = wall_color
        for y in range(top + 12, 165, 26):
            for x in range(left + 10, left + width - 20, 22):
                image[y : y + 14, x : x + 11] = rng.integers(50, 110)  # Window.
        left += width
    image[190:] = (160, 165, 168)  # Sidewalk.
    image[205:345] = (88, 86, 84)  # Road.
    for x in range(10, WIDTH, 70):
        image[279:283, x : x + 36] = 225  # Lane marking.
    noise = cv2.GaussianBlur(rng.normal(0, 14, (HEIGHT, WIDTH)), (0, 0), 1)
    noisy_image = image + noise[..., None]
    return np.asarray(noisy_image.clip(0, 255), np.uint8)


def draw_van(image: Pixels, box: Box, body_color: BgrColor) -> None:
    """Draw a van that fills `box`, with subpixel accuracy."""

    def fill_polygon(color: BgrColor, relative_points: Iterable[Iterable[float]]) -> None:
        fixed_points = (np.array(relative_points) * (box.w, box.h) + (box.x, box.y)) * 2**4
        cv2.fillPoly(image, [fixed_points.astype(np.int32)], color, cv2.LINE_AA, shift=4)

    fill_polygon(body_color, [(0, 0), (0.74, 0), (0.88, 0.4), (1, 0.48), (1, 0.84), (0, 0.84)])
    fill_polygon((70, 50, 35), [(0.56, 0.1), (0.71, 0.1), (0.81, 0.41), (0.56, 0.41)])
    fill_polygon((240, 240, 240), [(0.07, 0.2), (0.48, 0.2), (0.48, 0.42), (0.07, 0.42)])
    angles = np.linspace(0, 2 * np.pi, 20)
    circle = np.column_stack([np.cos(angles) * box.h / box.w, np.sin(angles)])
    for axle_x in (0.22, 0.78):
        fill_polygon((22, 22, 22), circle * 0.19 + (axle_x, 0.81))
        fill_polygon((185, 185, 185), circle * 0.08 + (axle_x, 0.81))


def _draw_kiosk(image: Pixels) -> None:
    left = int(KIOSK.x)
    top = int(KIOSK.y)
    region = image[top : top + int(KIOSK.h), left : left + int(KIOSK.w)]
    region[:] = (80, 115, 60)
    region[:, ::10] = (60, 90, 45)
    region[:18] = (45, 60, 40)
    text_origin = (left + 42, top + 46)
    cv2.putText(image, "NEWS", text_origin, cv2.FONT_HERSHEY_SIMPLEX, 0.8, (225, 235, 225), 2)


def convert_to_frames(images: Iterable[Pixels], fps: float = FPS) -> Iterator[Frame]:
    """Convert BGR images of even size to YUV 4:2:0 frames, as a decoder would produce."""
    for index, image in enumerate(images):
        height, width = image.shape[:2]
        packed = np.asarray(cv2.cvtColor(image, cv2.COLOR_BGR2YUV_I420), np.uint8)
        chroma = packed[height:].reshape(2, height // 2, width // 2)
        yield Frame(index, index / fps, (packed[:height], *chroma), Yuv(0.299, 0.114, False))


def write_video(path: Path, images: Iterable[Pixels], fps: int = FPS) -> None:
    """Encode BGR images as an H.264 MP4 file."""
    from followspot.operators.imaging.encoding import open_mp4_writer

    with (
        write_atomically(path) as temporary_path,
        open_mp4_writer(temporary_path, fps) as write_frame,
    ):
        for frame in convert_to_frames(images, fps):
            write_frame(frame)


if __name__ == "__main__":
    write_video(Path(sys.argv[1]), generate_street())
