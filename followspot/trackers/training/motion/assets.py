"""The sprites and backgrounds from which scenes are composed, as luma and chroma."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from followspot.errors import InputError
from followspot.frame import Frame, Pixels
from followspot.trackers.crop import Window, crop
from followspot.trackers.datasets import OpenVideo, find_sequences
from followspot.trackers.training.corpus import MaskedImage, read_masked_images

BACKGROUND_SIDE = 288
BACKGROUND_FRAME_STEP = 40
MAX_FRAMES_PER_SEQUENCE = 400
MIN_SPRITE_FILL_FRACTION = 0.3
MIN_SPRITE_SIDE = 12

# Sprites are grouped by their masks, since the data has no classes.
MIN_UPRIGHT_ASPECT_RATIO = 2.0
MAX_UPRIGHT_FILL_FRACTION = 0.68
MIN_COMPACT_FILL_FRACTION = 0.72


@dataclass(frozen=True)
class Assets:
    """Each sprite is (H, W, 4): Y, U, V and alpha, cropped to its mask."""

    upright_sprites: list[Pixels]
    """Shaped like a standing person."""
    compact_sprites: list[Pixels]
    """Shaped like a vehicle."""
    all_sprites: list[Pixels]
    backgrounds: list[Pixels]
    """(BACKGROUND_SIDE, BACKGROUND_SIDE, 3): Y, U and V."""


def read_assets(roots: Sequence[Path], open_video: OpenVideo) -> Assets:
    """Read the masked images, and some frames of each labelled sequence, under `roots`."""
    archives = [path for root in roots for path in sorted(root.glob("**/stills/*.zip"))]
    sequences = [sequence for root in roots for sequence in find_sequences(root)]
    if not (archives and sequences):
        raise InputError(
            f"{', '.join(map(str, roots))}: found {len(archives)} files of masked images "
            f"(stills/*.zip) and {len(sequences)} labelled sequences; motion needs both"
        )
    images = (image for path in archives for image in read_masked_images(path))
    frames = (
        frame
        for sequence in sequences
        for frame in islice(
            sequence.read_frames(open_video), 0, MAX_FRAMES_PER_SEQUENCE, BACKGROUND_FRAME_STEP
        )
    )
    return create_assets(images, frames)


def create_assets(images: Iterable[MaskedImage], frames: Iterable[Frame]) -> Assets:
    """Return the usable sprites of `images`, and two backgrounds from each of `frames`."""
    sprites = []
    upright_sprites = []
    compact_sprites = []
    for image, mask in images:
        x, y, width, height = cv2.boundingRect(mask)
        fill_fraction = np.count_nonzero(mask) / (width * height)
        if fill_fraction < MIN_SPRITE_FILL_FRACTION or min(width, height) < MIN_SPRITE_SIDE:
            continue
        sprite = np.dstack([_convert_to_yuv(image), mask])[y : y + height, x : x + width].copy()
        sprites.append(sprite)
        if height > MIN_UPRIGHT_ASPECT_RATIO * width and fill_fraction < MAX_UPRIGHT_FILL_FRACTION:
            upright_sprites.append(sprite)
        if width > height and fill_fraction > MIN_COMPACT_FILL_FRACTION:
            compact_sprites.append(sprite)
    if not sprites:
        raise InputError(f"no masked image has an object with sides of {MIN_SPRITE_SIDE} pixels")
    backgrounds = [background for frame in frames for background in _crop_backgrounds(frame)]
    return Assets(upright_sprites or sprites, compact_sprites or sprites, sprites, backgrounds)


def _crop_backgrounds(frame: Frame) -> list[Pixels]:
    """Return the largest squares at the top-left and bottom-right corners of `frame`."""
    side = min(frame.width, frame.height)
    windows = [
        Window(frame, side / 2, side / 2, side),
        Window(frame, frame.width - side / 2, frame.height - side / 2, side),
    ]
    return [_convert_to_yuv(tile) for tile in crop(windows, BACKGROUND_SIDE)]


def _convert_to_yuv(rgb: Pixels) -> Pixels:
    return np.asarray(cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb)[..., [0, 2, 1]], np.uint8, order="C")
