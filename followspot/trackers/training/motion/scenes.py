"""Composes training samples: moving objects on a background, with their boxes."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from followspot.frame import Floats, Pixels
from followspot.trackers.training.motion.assets import BACKGROUND_SIDE, Assets
from followspot.trackers.training.motion.canvas import (
    SIDE,
    Canvas,
    Placement,
    blur_image,
    composite_layer,
    expand_channels,
    sample_log_uniform,
)
from followspot.trackers.training.motion.nuisances import add_camera_nuisances, add_scene_nuisances

_CHROMA_OFFSET = np.array([0, 128, 128], np.float32)
_OBJECT_COUNTS = (0, 1, 1, 2, 2, 3, 3, 4, 5, 6)


class Sample(NamedTuple):
    images: Floats
    """(SIDE, SIDE, 9): the images of a `Canvas`."""
    boxes: Floats
    """(N, 4): left, top, right and bottom, clipped to the image but including occluded parts."""
    visibility: Floats
    """(N,): the fraction of each object in the image that is not occluded."""
    foreground: Floats
    """(SIDE, SIDE): the objects' alpha."""


def generate_sample(assets: Assets, rng: Generator) -> Sample:
    """Return a random scene."""
    scenery = _sample_scenery(assets, rng)
    canvas = Canvas(scenery.copy(), scenery.copy(), scenery.copy())
    placements = _sample_placements(assets, rng, int(rng.choice(_OBJECT_COUNTS)))
    if rng.random() < 0.35:
        _add_ghosts(canvas, assets, rng)
    add_scene_nuisances(canvas, rng)
    previous_placements = _sample_previous_placements(placements, rng)
    if rng.random() < 0.3:
        _add_trails(canvas.background, placements, rng)
    if rng.random() < 0.5:
        _add_shadows(canvas, placements, previous_placements, rng)
    occluder = _sample_occluder(rng)
    for placement in previous_placements:
        layer = placement.render_layer()
        layer[occluder] = 0
        composite_layer(canvas.previous, layer)
    boxes, visibility, foreground = _draw_objects(canvas.current, placements, occluder)
    add_camera_nuisances(canvas, rng)
    return Sample(np.asarray(cv2.merge(canvas)), boxes, visibility, foreground)


def _sample_scenery(assets: Assets, rng: Generator) -> Floats:
    image = assets.backgrounds[rng.integers(len(assets.backgrounds))]
    side = round(sample_log_uniform(rng, 0.8 * SIDE, BACKGROUND_SIDE))
    left, top = rng.integers(0, BACKGROUND_SIDE - side + 1, 2)
    tile = cv2.resize(image[top : top + side, left : left + side], (SIDE, SIDE))
    scenery = np.asarray(tile - _CHROMA_OFFSET, np.float32)
    if rng.random() < 0.12:
        # A plain floor or road.
        color = np.array([rng.uniform(10, 245), *rng.normal(0, 8, 2)], np.float32)
        scenery = color + rng.uniform(0, 0.15) * (scenery - scenery.mean((0, 1)))
    return scenery


def _sample_placements(assets: Assets, rng: Generator, count: int) -> list[Placement]:
    """Return objects from back to front. Most have one kind and size, and many form groups."""
    is_pedestrian_scene = rng.random() < 0.56
    is_large = rng.random() < 0.19
    typical_side = sample_log_uniform(rng, 65, 260) if is_large else rng.triangular(8, 40, 62)
    placements: list[Placement] = []
    for _ in range(min(count, 2) if is_large else count):
        is_upright = rng.random() < (0.93 if is_pedestrian_scene else 0.1)
        longer_side = max(typical_side * rng.lognormal(0, 0.12 if rng.random() < 0.7 else 0.45), 7)
        sprite = _sample_sprite(assets, rng, is_upright, longer_side)
        height, width = sprite.shape[:2]
        center_x, center_y = rng.uniform(-0.2, 0.2, 2) * (width, height) + rng.uniform(0, SIDE, 2)
        if placements and rng.random() < 0.55:
            neighbor = placements[rng.integers(len(placements))]
            neighbor_height, neighbor_width = neighbor.sprite.shape[:2]
            spacing = rng.choice([-1, 1]) * rng.uniform(0.4 if is_upright else 0.7, 1.3)
            center_x = neighbor.left + neighbor_width / 2 + spacing * (width + neighbor_width) / 2
            y_spread = 0.13 if is_upright and rng.random() < 0.7 else 0.5
            center_y = neighbor.top + neighbor_height * rng.normal(0.5, y_spread)
        placements.append(Placement(sprite, center_x - width / 2, center_y - height / 2))
    return sorted(placements, key=lambda placement: placement.top + len(placement.sprite))


def _sample_sprite(assets: Assets, rng: Generator, is_upright: bool, longer_side: float) -> Floats:
    """Return a premultiplied sprite in random colors."""
    pool = assets.compact_sprites if rng.random() < 0.6 else assets.all_sprites
    if is_upright:
        pool = assets.upright_sprites
    source: Pixels = pool[rng.integers(len(pool))]
    if not is_upright and rng.random() < 0.25:
        source = np.rot90(source)
    if rng.random() < 0.5:
        source = source[:, ::-1]
    size = np.array(source.shape[1::-1]) * (rng.lognormal(0, 0.1 if is_upright else 0.2), 1)
    width, height = np.maximum(np.round(size * longer_side / size.max()), 3).astype(int).tolist()
    resized = cv2.resize(source, (width, height), interpolation=cv2.INTER_AREA).astype(np.float32)
    color = resized[..., :3] - _CHROMA_OFFSET
    alpha = resized[..., 3:] / 255
    color[..., 1:] *= rng.uniform(-1, 1.2, 2).astype(np.float32)
    color *= sample_log_uniform(rng, 0.35, 1.3)
    if not is_upright:
        if rng.random() < 0.15:
            alpha[:] = 1
        if rng.random() < 0.5:
            color += min(rng.uniform(0.5, 1.3), 1) * (_draw_panels(width, height, rng) - color)
    return np.concatenate([color * alpha, alpha], axis=2)


def _draw_panels(width: int, height: int, rng: Generator) -> Floats:
    """Return a surface like a vehicle's: one color, with windows, wheels and signs in others."""
    image = np.empty((height, width, 3), np.float32)
    for index in range(rng.integers(1, 9)):
        chroma_sigma = rng.choice([4, 15, 40] if index == 0 else [3, 6, 25])
        color = (255 * rng.beta(0.8, 0.8), *rng.normal(0, chroma_sigma, 2))
        center = tuple(rng.uniform(0, 1, 2) * (width, height))
        size = tuple(rng.uniform(0.1, 0.6, 2) * (width, height))
        if index == 0:
            cv2.rectangle(image, (0, 0), (width, height), color, cv2.FILLED)
        elif rng.random() < 0.3:
            cv2.ellipse(image, (center, size, 0), color, cv2.FILLED)
        else:
            corners = cv2.boxPoints((center, size, rng.normal(0, 5)))
            cv2.fillConvexPoly(image, corners.astype(np.int32), color)
    return blur_image(image, 0.5)


def _sample_previous_placements(placements: list[Placement], rng: Generator) -> list[Placement]:
    """Return where the objects were in the previous frame. Some are stationary."""
    speed = sample_log_uniform(rng, 0.02, 0.3) if rng.random() < 0.85 else rng.uniform(0.3, 1.5)
    velocity = rng.normal(0, speed, 2) * (1, 0.5)
    previous_placements = []
    for placement in placements:
        if rng.random() < 0.5:
            velocity = rng.normal(0, speed, 2) * (1, 0.5)
        if rng.random() < 0.15:
            previous_placements.append(placement)
            continue
        height, width = placement.sprite.shape[:2]
        dx, dy = velocity * (width * height) ** 0.5
        # The shear approximates a stride: the feet move relative to the head.
        shear = rng.normal(0, 0.07) if height > 2 * width else 0
        previous_placements.append(
            replace(placement, shear=shear).shift_position(dx - shear * height, dy)
        )
    return previous_placements


def _add_ghosts(canvas: Canvas, assets: Assets, rng: Generator) -> None:
    """Add objects that have left to the background model, or stationary ones to all images."""
    images = canvas if rng.random() < 0.2 else (canvas.background,)
    for placement in _sample_placements(assets, rng, int(rng.integers(1, 4))):
        layer = placement.render_layer()
        opacity = min(rng.uniform(0.2, 1.6), 1)
        for image in images:
            composite_layer(image, layer, opacity)


def _add_trails(background: Floats, placements: list[Placement], rng: Generator) -> None:
    """Add the objects to the background model, near where they are, as in a video's start."""
    for placement in placements:
        height, width = placement.sprite.shape[:2]
        dx = rng.choice([-1, 1]) * sample_log_uniform(rng, 0.15, 1.3) * width
        layer = placement.shift_position(dx, rng.normal(0, 0.05) * height).render_layer()
        opacity = min(rng.uniform(0.2, 1.3), 1)
        if rng.random() < 0.5:
            layer = np.asarray(cv2.blur(layer, (int(rng.integers(2, width + 2)), 1)))
        composite_layer(background, layer, opacity)


def _add_shadows(
    canvas: Canvas,
    placements: list[Placement],
    previous_placements: list[Placement],
    rng: Generator,
) -> None:
    """Add each object's cast shadow, or its reflection in the floor."""
    is_reflection = rng.random() < 0.2
    shear = 0 if is_reflection else rng.normal(0, 0.7)
    y_scale = -1 if is_reflection else rng.choice([-1, 1]) * rng.uniform(0.1, 0.6)
    strength = rng.uniform(0.1, 0.4 if is_reflection else 0.7)
    sigma = rng.uniform(1 if is_reflection else 0.4, 2.5)
    for image, items in ((canvas.current, placements), (canvas.previous, previous_placements)):
        layer = np.zeros((SIDE, SIDE, 4), np.float32)
        for placement in items:
            projected = replace(placement, shear=shear, y_scale=y_scale).shift_position(0, -1)
            layer += projected.render_layer()
        if is_reflection:
            composite_layer(image, blur_image(layer, sigma), strength)
        else:
            shade = blur_image(np.minimum(layer[..., 3], 1), sigma)
            image *= expand_channels(1 - strength * shade)


def _sample_occluder(rng: Generator) -> tuple[slice, slice]:
    """Return the region of a post or a rail in front of the objects. It is usually empty."""
    start = int(rng.integers(SIDE))
    span = slice(start, start + (int(rng.integers(1, 8)) if rng.random() < 0.2 else 0))
    return (slice(None), span) if rng.random() < 0.7 else (span, slice(None))


def _draw_objects(
    image: Floats, placements: list[Placement], occluder: tuple[slice, slice]
) -> tuple[Floats, Floats, Floats]:
    """Draw `placements`, and return the boxes, visibility and foreground of a `Sample`."""
    boxes = []
    alphas = []
    for placement in placements:
        layer = placement.render_layer()
        x, y, width, height = cv2.boundingRect((layer[..., 3] > 0.4).view(np.uint8))
        layer[occluder] = 0
        composite_layer(image, layer)
        if width:
            boxes.append((x, y, x + width, y + height))
            alphas.append(layer[..., 3].copy())
    foreground = np.zeros((SIDE, SIDE), np.float32)
    visibility = []
    for alpha in reversed(alphas):
        visible_alpha = alpha * (1 - foreground)
        visibility.append(visible_alpha.sum() / (alpha.sum() + 1))
        foreground += visible_alpha
    return (
        np.array(boxes, np.float32).reshape(-1, 4),
        np.array(visibility[::-1], np.float32),
        foreground,
    )
