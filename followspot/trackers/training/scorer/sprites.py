"""Objects that are cut from one episode and pasted into another, as occluders and as crowds."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from followspot.frame import Pixels
from followspot.trackers.longterm.table import Array
from followspot.trackers.training.scorer.episodes import EPISODE_FRAME_COUNT, Episode

MIN_SPRITE_VISIBILITY = 0.8
MIN_SPRITE_FRAMES = 12
MIN_SPRITE_SIDE = 12
MAX_PATCH_SIDE = 160
CROWD_FRAME_WIDTH = 512


class Sprite(NamedTuple):
    """The pixels of one object's box in consecutive frames."""

    patches: list[Pixels]

    @property
    def aspect_ratio(self) -> float:
        return float(np.median([patch.shape[1] / patch.shape[0] for patch in self.patches]))


def extract_sprites(episode: Episode) -> list[Sprite]:
    """Return a sprite of each object that is unoccluded in enough frames."""
    is_usable = episode.visibility > MIN_SPRITE_VISIBILITY
    is_usable &= episode.boxes[..., 2:].min(2) > MIN_SPRITE_SIDE
    sprites = []
    for index in np.flatnonzero(is_usable.sum(0) >= MIN_SPRITE_FRAMES):
        patches = []
        for frame_index in np.flatnonzero(is_usable[:, index]):
            x, y, w, h = episode.boxes[frame_index, index].tolist()
            patch = cv2.getRectSubPix(episode.images[frame_index], (round(w), round(h)), (x, y))
            scale = min(MAX_PATCH_SIDE / max(w, h), 1)
            size = (max(round(w * scale), 1), max(round(h * scale), 1))
            patches.append(np.asarray(cv2.resize(patch, size), np.uint8))
        sprites.append(Sprite(patches))
    return sprites


def paste_sprite(episode: Episode, sprite: Sprite, boxes: Array, is_rounded: bool = True) -> None:
    """Draw `sprite` in front of everything at the (T, 4) `boxes`, and add it as an object."""
    period = max(2 * (len(sprite.patches) - 1), 1)
    for frame_index in np.flatnonzero(~np.isnan(boxes[:, 0])):
        x, y, w, h = boxes[frame_index].tolist()
        start = np.round([x - w / 2, y - h / 2]).astype(int)
        size = (max(round(w), 2), max(round(h), 2))
        left, top = start.clip(0, episode.frame_size)
        right, bottom = (start + size).clip(0, episode.frame_size)
        if left == right or top == bottom:
            continue
        phase = frame_index % period
        patch = cv2.resize(sprite.patches[min(phase, period - phase)], size)
        alpha = _build_alpha(*size) if is_rounded else np.ones(size[::-1], np.float32)
        inside = np.s_[top - start[1] : bottom - start[1], left - start[0] : right - start[0]]
        image = episode.images[frame_index].copy()
        region = image[top:bottom, left:right]
        region[:] = cv2.blendLinear(patch[inside], region, alpha[inside], 1 - alpha[inside])
        episode.images[frame_index] = image

    centers, sizes = np.split(episode.boxes, 2, 2)
    covering_sizes = boxes[:, None, 2:] * (0.92 if is_rounded else 1)
    overlaps = (sizes + covering_sizes) / 2 - np.abs(centers - boxes[:, None, :2])
    overlaps = overlaps.clip(0, np.minimum(sizes, covering_sizes))
    visibility = episode.visibility * (1 - np.nan_to_num((overlaps / sizes).prod(2)))
    episode.visibility = np.column_stack([visibility, ~np.isnan(boxes[:, 0])])
    episode.boxes = np.concatenate([episode.boxes, boxes[:, None]], 1)


def compose_crowd(background: Pixels, sprites: Sequence[Sprite], random: Generator) -> Episode:
    """Return a fixed camera's view of `sprites`, which enter, cross each other and leave."""
    scale = CROWD_FRAME_WIDTH / background.shape[1]
    background = np.asarray(cv2.resize(background, None, fx=scale, fy=scale), np.uint8)
    frame_count = EPISODE_FRAME_COUNT
    fps = random.uniform(7, 14)
    episode = Episode(
        [background] * frame_count, fps, np.zeros((frame_count, 0, 4)), np.zeros((frame_count, 0))
    )
    width, height = episode.frame_size
    scale = random.uniform(28, 70)
    for depth, sprite in zip(np.sort(random.random(len(sprites))), sprites, strict=True):
        size = scale * (0.8 + 0.4 * depth) * sprite.aspect_ratio ** np.array([0.5, -0.5])
        velocity = random.normal(0, [1.5, 0.2]) * scale
        velocities = velocity + random.normal(0, [0.12, 0.04], (frame_count, 2)).cumsum(0) * scale
        path = velocities.cumsum(0) / fps
        waypoint = np.array([random.uniform(0, width), height * (0.4 + 0.2 * depth)])
        centers = path - path[random.integers(frame_count // 2)] + waypoint
        paste_sprite(episode, sprite, np.column_stack([centers, np.tile(size, (frame_count, 1))]))
    return episode


def _build_alpha(width: int, height: int) -> Array:
    """Return a mask that rounds a patch's corners, which hold mostly background."""
    x = np.linspace(-1, 1, width, dtype=np.float32) ** 4
    y = np.linspace(-1, 1, height, dtype=np.float32) ** 4
    return (3 * (1.1 - x - y[:, None])).clip(0, 1)
