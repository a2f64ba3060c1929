"""A heat map of target positions."""

from collections.abc import Sequence

import cv2
import numpy as np

from followspot.io.images import decode_image
from followspot.operators.imaging.jpeg import encode_jpeg

CELLS_PER_LONG_SIDE = 160


class HeatMap:
    """A 2D histogram of points in an image of `width` by `height` pixels."""

    def __init__(self, width: int, height: int) -> None:
        self._cell_size = max(width, height) / CELLS_PER_LONG_SIDE
        row_count = max(1, round(height / self._cell_size))
        column_count = max(1, round(width / self._cell_size))
        self._counts = np.zeros((row_count, column_count), np.float64)

    def add_points(self, points: Sequence[tuple[float, float]]) -> None:
        """Count (x, y) points. One outside the image counts in the nearest cell."""
        if points:
            row_count, column_count = self._counts.shape
            columns, rows = (np.array(points) / self._cell_size).astype(int).T
            cells = rows.clip(0, row_count - 1), columns.clip(0, column_count - 1)
            np.add.at(self._counts, cells, 1)

    def render_overlay(self, background_jpeg: bytes) -> bytes:
        """Return a JPEG of the heat map blended over `background_jpeg`."""
        background = decode_image(background_jpeg, "the background image").astype(np.float32)
        density = cv2.GaussianBlur(self._counts, (0, 0), 1.5)
        # A square-root scale keeps the paths visible beside one parked car.
        intensity = np.sqrt(density / (density.max() or 1)).astype(np.float32)
        size = background.shape[1::-1]
        intensity = cv2.resize(intensity, size, interpolation=cv2.INTER_CUBIC).clip(0, 1)
        colors = cv2.applyColorMap((60 + intensity * 195).astype(np.uint8), cv2.COLORMAP_INFERNO)
        alpha = np.minimum(intensity * 2.5, 0.85)[..., None]
        return encode_jpeg((background * 0.7 * (1 - alpha) + colors * alpha).astype(np.uint8))
