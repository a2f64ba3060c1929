"""Changes of an image that are not objects: weather, light, foliage, and the camera's own."""

from functools import cache

import cv2
import numpy as np
from numpy.random import Generator

from followspot.frame import Floats
from followspot.trackers.training.motion.canvas import (
    SIDE,
    Canvas,
    blur_image,
    expand_channels,
    sample_log_uniform,
    sample_smooth_field,
)

_PIXEL_GRID = np.dstack(np.meshgrid(np.arange(SIDE), np.arange(SIDE))).astype(np.float32)
_LUMA_ONLY = np.tile(np.array([1, 0, 0], np.float32), (SIDE, SIDE, 1))


def add_scene_nuisances(canvas: Canvas, rng: Generator) -> None:
    """Add what lies behind the objects: moving light and shade, and foliage."""
    if rng.random() < 0.25:
        _add_light_patch(canvas, rng)
    if rng.random() < 0.2:
        gain = 1 + rng.uniform(0.03, 0.2) * sample_smooth_field(rng, int(rng.integers(2, 7)))
        canvas.background[:] *= expand_channels(gain)
    if rng.random() < 0.15:
        _add_foliage_motion(canvas, rng)
    if rng.random() < 0.15:
        # A background model is out of date wherever a target stood for a long time.
        left, top = rng.integers(0, SIDE - 10, 2)
        width, height = rng.integers(10, 60, 2)
        canvas.background[top : top + height, left : left + width] *= rng.uniform(0.7, 1.3)


def add_camera_nuisances(canvas: Canvas, rng: Generator) -> None:
    """Add what affects objects too: weather, exposure, misalignment, blur and noise."""
    exposure = sample_log_uniform(rng, 0.2, 1) if rng.random() < 0.3 else rng.uniform(0.8, 1.2)
    saturation = 0 if rng.random() < 0.15 else rng.uniform(0.5, 1.2)
    color_matrix = exposure * np.diag([1, saturation, saturation])
    for image in canvas:
        image[:] = cv2.transform(image, color_matrix)
    if rng.random() < 0.2:
        _add_precipitation(canvas, rng)
    blur_sigma = rng.uniform(0.4, 0.9) if rng.random() < 0.5 else 0
    noise_sigma = sample_log_uniform(rng, 0.4, 7)
    misalignment = sample_log_uniform(rng, 0.1, 0.9) if rng.random() < 0.35 else 0
    tone_error = sample_log_uniform(rng, 0.005, 0.08)
    for image in canvas:
        if blur_sigma:
            image[:] = blur_image(image, blur_sigma)
        if image is not canvas.current:
            _perturb_reference(image, misalignment, tone_error, rng)
        left, top = rng.integers(0, 3 * SIDE, 2)
        noise = _create_noise_bank()[top : top + SIDE, left : left + SIDE]
        image += (0.4 * noise_sigma if image is canvas.background else noise_sigma) * noise
        np.minimum(image, 255, out=image)


def _perturb_reference(
    image: Floats, misalignment: float, tone_error: float, rng: Generator
) -> None:
    """Add the errors that remain after `image` is aligned and matched to the current one."""
    if misalignment:
        matrix = np.column_stack([np.eye(2), rng.normal(0, misalignment, 2)])
        image[:] = cv2.warpAffine(image, matrix, (SIDE, SIDE), borderMode=cv2.BORDER_REPLICATE)
    gains = np.diag(1 + rng.normal(0, tone_error, 3))
    offsets = rng.normal(0, tone_error, 3) * (60, 25, 25)
    image[:] = cv2.transform(image, np.column_stack([gains, offsets]))


@cache
def _create_noise_bank() -> Floats:
    """Return slightly correlated noise, with a standard deviation of 1 in luma."""
    noise = np.random.default_rng(0).standard_normal((4 * SIDE, 4 * SIDE, 3), np.float32)
    noise = blur_image(noise, 0.5)
    return np.asarray(noise / noise.std() * (1, 0.4, 0.4), np.float32)


def _add_light_patch(canvas: Canvas, rng: Generator) -> None:
    """Add a moving pool of light, as from headlights, or the shadow of something out of view."""
    center = rng.uniform(0, SIDE, 2)
    axes = sample_log_uniform(rng, 14, 110) * np.array([1, rng.uniform(0.25, 1)])
    angle = rng.uniform(0, 180)
    is_shadow = rng.random() < 0.3
    gain = rng.uniform(-0.5, -0.15) if is_shadow else sample_log_uniform(rng, 0.2, 2.5)
    glare = 0 if is_shadow or rng.random() < 0.4 else sample_log_uniform(rng, 10, 200)
    tint = np.array([1, *rng.normal(0, 0.06, 2)], np.float32)
    # Light that hides the texture and has a sharp outline would look like a plain object.
    sigma = max(axes[1] * rng.uniform(0.12 if glare > 40 else 0.02, 0.4), 0.6)
    for image in (canvas.current, canvas.previous):
        shape = np.zeros((SIDE // 2, SIDE // 2), np.float32)
        cv2.ellipse(shape, (tuple(center / 2), tuple(axes / 2), angle), 1, cv2.FILLED)
        shape = np.asarray(cv2.resize(blur_image(shape, sigma / 2), (SIDE, SIDE)))
        image += expand_channels(shape) * (gain * image + glare * tint)
        center += rng.normal(0, 6, 2)


def _add_foliage_motion(canvas: Canvas, rng: Generator) -> None:
    weights = np.clip(sample_smooth_field(rng, 4), 0, 1)[..., None] * rng.uniform(0.7, 2.5)
    for image in (canvas.current, canvas.previous):
        coordinates = _PIXEL_GRID + weights * sample_smooth_field(rng, 16, 2)
        image[:] = cv2.remap(
            image,
            coordinates[..., 0],
            coordinates[..., 1],
            cv2.INTER_LINEAR,
            borderMode=cv2.BORDER_REPLICATE,
        )


def _add_precipitation(canvas: Canvas, rng: Generator) -> None:
    """Add streaks of rain or flakes of snow, at independent positions in the two frames."""
    is_snow = rng.random() < 0.4
    count = round(sample_log_uniform(rng, 1, 40))
    length = rng.uniform(0, 4) if is_snow else sample_log_uniform(rng, 6, 55)
    direction = np.array([rng.normal(0, 0.35), 1])
    max_thickness = int(rng.integers(3, 14) if is_snow else rng.integers(2, 6))
    opacity = rng.uniform(0.3, 1)
    color = rng.uniform(150, 255) * _LUMA_ONLY
    for image in (canvas.current, canvas.previous):
        # Drawn at twice the resolution, for thicknesses of half a pixel.
        shape = np.zeros((2 * SIDE, 2 * SIDE), np.uint8)
        starts = rng.uniform(-length, 2 * SIDE, (count, 2))
        ends = starts + 2 * length * rng.uniform(0.5, 1.2, (count, 1)) * direction
        thicknesses = rng.integers(1, max_thickness + 1, count).tolist()
        segments = np.stack([starts, ends], 1).astype(int).tolist()
        for (start, end), thickness in zip(segments, thicknesses, strict=True):
            cv2.line(shape, start, end, 255, thickness)
        alpha = cv2.resize(shape, (SIDE, SIDE)).astype(np.float32) * (opacity / 255)
        image += expand_channels(blur_image(alpha, 0.7 if is_snow else 0.4)) * (color - image)
