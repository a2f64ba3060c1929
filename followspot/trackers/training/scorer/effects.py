"""Makes an episode harder: occlusions, exits, cuts, camera shake and changes of the image."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator

from followspot.frame import Pixels
from followspot.trackers.longterm.table import Array
from followspot.trackers.training.scorer.episodes import Episode
from followspot.trackers.training.scorer.sprites import Sprite, extract_sprites, paste_sprite

CROWDED_OBJECT_COUNT = 6
"""An episode with this many objects has enough occlusions of its own."""


def apply_effects(
    episode: Episode, sprites: Sequence[Sprite], other_images: Sequence[Pixels], random: Generator
) -> None:
    """Apply a random choice of effects, with `sprites` and `other_images` from other episodes."""
    if episode.boxes.shape[1] >= CROWDED_OBJECT_COUNT:
        if random.random() < 0.5:
            _crop_frames(episode, random)
    else:
        index = int(episode.visibility[0].argmax())
        choice = random.random()
        if choice < 0.17:
            _add_obstacle(episode, index, sample_element(other_images, random), random)
        elif choice < 0.4 and (choices := [*extract_sprites(episode), *sprites[-2:]]):
            _add_passing_object(episode, index, sample_element(choices, random), random)
        elif choice < 0.54:
            _pan_away(episode, index, random)
        elif choice < 0.6:
            _insert_cut(episode, sample_element(other_images, random), random)
        if random.random() < 0.25:
            _shake_camera(episode, random)
        if random.random() < 0.3:
            _vary_illumination(episode, random)
        if random.random() < 0.15:
            _vary_focus(episode, random)
        if random.random() < 0.1:
            _rotate_camera(episode, index, random)
    if random.random() < 0.1:
        gray_matrix = np.full((3, 3), 1 / 3)
        episode.images = [np.asarray(cv2.transform(image, gray_matrix)) for image in episode.images]


def sample_element[T](elements: Sequence[T], random: Generator) -> T:
    """Return one of `elements`, which `Generator.choice` would convert to an array."""
    return elements[int(random.integers(len(elements)))]


def _sample_phases(episode: Episode, random: Generator) -> Array:
    """Return (T,) phases that pass from -1 to 1 during an event, and rest at 0 for a part of it."""
    frame_count = len(episode.images)
    half_length = random.uniform(0.12, 0.36) * frame_count
    phases = (np.arange(frame_count) - random.uniform(0.42, 0.55) * frame_count) / half_length
    rest = random.uniform(0, 0.6) * (random.random() < 0.6)
    return np.asarray(np.sign(phases) * np.maximum(np.abs(phases) - rest, 0) / (1 - rest))


def _compute_smooth_boxes(episode: Episode, index: int) -> Array:
    """Return the object's (T, 4) boxes, interpolated where it is absent and without jitter."""
    boxes = episode.boxes[:, index]
    (labelled,) = np.nonzero(~np.isnan(boxes[:, 0]))
    columns = [np.interp(np.arange(len(boxes)), labelled, column) for column in boxes[labelled].T]
    return np.asarray(cv2.blur(np.column_stack(columns), (1, 7), borderType=cv2.BORDER_REPLICATE))


def _build_crossing_boxes(
    episode: Episode, index: int, relative_size: Array, random: Generator
) -> Array:
    """Return the (T, 4) boxes of something that passes in front of the object at `index`."""
    centers, sizes = np.split(_compute_smooth_boxes(episode, index), 2, 1)
    direction = np.array([random.choice([-1, 1]), random.normal(0, 0.2)])
    if random.random() < 0.2:
        direction = direction[::-1]
    offsets = _sample_phases(episode, random)[:, None] * direction * (1 + relative_size) * 0.6
    offsets += random.normal(0, 0.12, 2)
    return np.column_stack([centers + offsets * sizes, relative_size * sizes])


def _add_obstacle(episode: Episode, index: int, image: Pixels, random: Generator) -> None:
    height, width = image.shape[:2]
    left, top = random.integers([width // 2, height // 2])
    sprite = Sprite([image[top : top + height // 2, left : left + width // 3]])
    boxes = _build_crossing_boxes(episode, index, random.uniform(0.7, 1.9, 2), random)
    paste_sprite(episode, sprite, boxes, is_rounded=random.random() < 0.3)
    episode.boxes = episode.boxes[:, :-1]
    episode.visibility = episode.visibility[:, :-1]


def _add_passing_object(episode: Episode, index: int, sprite: Sprite, random: Generator) -> None:
    """Move a tinted mirror image of `sprite`, which may be of the object itself, across it."""
    tint = np.diag(random.uniform(0.7, 1.2) * random.uniform(0.88, 1.12, 3))
    patches = [
        np.asarray(cv2.transform(cv2.flip(patch, 1), tint), np.uint8) for patch in sprite.patches
    ]
    boxes = _build_crossing_boxes(episode, index, np.full(2, random.uniform(0.9, 1.4)), random)
    paste_sprite(episode, Sprite(patches[::-1]), boxes)


def _translate_frames(episode: Episode, shifts: Array) -> None:
    """Move each image and its boxes by a row of the (T, 2) `shifts`."""
    shifts = shifts.round()
    for frame_index in np.flatnonzero(shifts.any(1)):
        image = cv2.warpAffine(
            episode.images[frame_index],
            np.column_stack([np.eye(2), shifts[frame_index]]),
            episode.frame_size.tolist(),
            flags=cv2.INTER_NEAREST,
            borderMode=cv2.BORDER_REPLICATE,
        )
        episode.images[frame_index] = np.asarray(image)
    episode.boxes[..., :2] += shifts[:, None]


def _pan_away(episode: Episode, index: int, random: Generator) -> None:
    """Pan until the object at `index` has left the frame, and back."""
    boxes = _compute_smooth_boxes(episode, index)
    axis = int(random.random() < 0.25)
    margins = 0.9 * boxes[:, 2 + axis]
    positions = -margins if random.random() < 0.5 else episode.frame_size[axis] + margins
    fractions = (1.3 * (1 - np.abs(_sample_phases(episode, random)))).clip(0, 1)
    shifts = np.zeros((len(boxes), 2))
    shifts[:, axis] = fractions * (positions - boxes[:, axis])
    _translate_frames(episode, shifts)


def _insert_cut(episode: Episode, image: Pixels, random: Generator) -> None:
    """Show `image` for a while, and then continue with a displaced view."""
    phases = _sample_phases(episode, random)
    shift = random.uniform(-0.25, 0.25, 2) * episode.frame_size
    _translate_frames(episode, (phases > 0)[:, None] * shift)
    image = np.asarray(cv2.resize(image, episode.frame_size.tolist()))
    for frame_index in np.flatnonzero(np.abs(phases) < 0.4):
        episode.images[frame_index] = image
        episode.boxes[frame_index] = np.nan
        episode.visibility[frame_index] = 0


def _shake_camera(episode: Episode, random: Generator) -> None:
    """Add erratic motion of up to about one object size for each frame, and its motion blur."""
    scale = np.nanmedian(episode.boxes[..., 2:]) * random.uniform(0.2, 1.2)
    noise = random.normal(0, min(scale, episode.frame_size.min() / 8), (len(episode.images), 2))
    shifts = np.asarray(cv2.blur(noise, (1, 3)))
    _translate_frames(episode, shifts)
    lengths = np.abs(np.diff(shifts, axis=0)) * random.uniform(0, 0.5)
    for frame_index, kernel_size in enumerate((lengths // 2 * 2 + 1).astype(int).tolist(), 1):
        episode.images[frame_index] = np.asarray(cv2.blur(episode.images[frame_index], kernel_size))


def _vary_illumination(episode: Episode, random: Generator) -> None:
    """Multiply the channels by gains that drift, and sometimes jump."""
    frame_count = len(episode.images)
    cast_sigma = random.choice([0.004, 0.004, 0.015])
    steps = random.normal(0, 0.04, (frame_count, 1)) + random.normal(
        0, cast_sigma, (frame_count, 3)
    )
    steps *= np.where(random.random((frame_count, 1)) < 0.05, 7, 1)
    episode.images = [
        np.asarray(cv2.transform(image, np.diag(gains)))
        for image, gains in zip(
            episode.images, np.exp(steps.cumsum(0).clip(-1.2, 0.6)), strict=True
        )
    ]


def _vary_focus(episode: Episode, random: Generator) -> None:
    """Blur and fog the images for a while, through which the objects stay present."""
    strengths = (1 - np.abs(_sample_phases(episode, random))).clip(0, 1)
    max_radius = np.nanmedian(episode.boxes[..., 2:]) * random.uniform(0, 0.2, 2)
    max_fog = random.uniform(0, 0.7)
    fog_level = random.uniform(0, 255)
    for frame_index in np.flatnonzero(strengths):
        strength = strengths[frame_index]
        kernel_size = (2 * (strength * max_radius).astype(int) + 1).tolist()
        image = cv2.blur(episode.images[frame_index], kernel_size)
        fog = strength * max_fog
        image = cv2.convertScaleAbs(image, alpha=1 - fog, beta=fog * fog_level)
        episode.images[frame_index] = np.asarray(image)


def _rotate_camera(episode: Episode, index: int, random: Generator) -> None:
    """Turn the images about the object at `index`, and fit the boxes to that."""
    centers = _compute_smooth_boxes(episode, index)[:, :2]
    angles = random.normal(0, 4) * np.arange(len(centers))
    for frame_index, (center, angle) in enumerate(zip(centers, angles, strict=True)):
        matrix = cv2.getRotationMatrix2D(center.tolist(), angle, 1)
        image = cv2.warpAffine(episode.images[frame_index], matrix, episode.frame_size.tolist())
        episode.images[frame_index] = np.asarray(image)
        boxes = episode.boxes[frame_index]
        boxes[:, :2] = boxes[:, :2] @ matrix[:, :2].T + matrix[:, 2]
        boxes[:, 2:] = np.sqrt(boxes[:, 2:] ** 2 @ matrix[:, :2].T ** 2)


def _crop_frames(episode: Episode, random: Generator) -> None:
    """Keep a vertical band of the frame, so that more objects enter and leave."""
    width = episode.frame_size[0]
    kept_width = round(width * random.uniform(0.45, 0.7))
    left = random.integers(width - kept_width)
    episode.images = [image[:, left : left + kept_width].copy() for image in episode.images]
    episode.boxes[..., 0] -= left
