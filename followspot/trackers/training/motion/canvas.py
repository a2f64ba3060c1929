"""The three images of a training sample, and the sprites that are drawn on them."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from followspot.frame import Floats

SIDE = 96
"""The side of a sample, in pixels."""


class Canvas(NamedTuple):
    """Each image is (SIDE, SIDE, 3): luma and zero-centered chroma, in gray levels."""

    current: Floats
    background: Floats
    """What a background model would hold."""
    previous: Floats


@dataclass(frozen=True)
class Placement:
    """A sprite at a position."""

    sprite: Floats
    """(H, W, 4): color as in `Canvas`, and alpha from 0 to 1."""
    left: float
    top: float
    shear: float = 0.0
    """The shift in x for each pixel above the bottom row."""
    y_scale: float = 1.0
    """About the bottom row. A negative value mirrors the sprite below it."""

    def shift_position(self, dx: float, dy: float) -> "Placement":
        return replace(self, left=self.left + dx, top=self.top + dy)

    def render_layer(self) -> Floats:
        """Return the sprite in a transparent (SIDE, SIDE, 4) image, with premultiplied color."""
        height = self.sprite.shape[0]
        matrix = np.array(
            [
                [1, -self.shear, self.left + self.shear * height],
                [0, self.y_scale, self.top + (1 - self.y_scale) * height],
            ]
        )
        return np.asarray(cv2.warpAffine(self.sprite, matrix, (SIDE, SIDE)))


def composite_layer(image: Floats, layer: Floats, opacity: float = 1.0) -> None:
    """Draw the premultiplied `layer` over `image`."""
    color = cv2.cvtColor(layer, cv2.COLOR_RGBA2RGB)
    image += opacity * (color - image * expand_channels(layer[..., 3]))


def expand_channels(plane: Floats) -> Floats:
    """Return `plane` in three channels, which multiplies much faster than a broadcast."""
    return np.asarray(cv2.cvtColor(plane, cv2.COLOR_GRAY2RGB))


def blur_image(image: Floats, sigma: float) -> Floats:
    return np.asarray(cv2.GaussianBlur(image, (0, 0), sigma))


def sample_log_uniform(rng: Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def sample_smooth_field(rng: Generator, cell_count: int, channel_count: int = 1) -> Floats:
    """Return (SIDE, SIDE[, C]) standard normal noise that is interpolated between cells."""
    cells = rng.standard_normal((cell_count, cell_count, channel_count), np.float32)
    return np.asarray(cv2.resize(cells, (SIDE, SIDE), interpolation=cv2.INTER_LINEAR))
