"""A decoded frame in its original planes, and the color conversion of those planes."""

from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
Floats = NDArray[np.float32]


@dataclass(frozen=True, slots=True)
class Yuv:
    """A YUV encoding: the weights of red and blue in luma, and the range of its values."""

    red: float
    blue: float
    full_range: bool


@cache
def get_rgb_matrix(encoding: Yuv | None) -> Floats:
    """Return the (3, 4) affine map from a frame's channels to RGB. None stands for BGR."""
    if encoding is None:
        return np.eye(4, dtype=np.float32)[[2, 1, 0]]
    red = encoding.red
    blue = encoding.blue
    luma = np.array([red, 1 - red - blue, blue])
    rgb_to_yuv = np.array(
        [luma, ([0, 0, 1] - luma) / (2 - 2 * blue), ([1, 0, 0] - luma) / (2 - 2 * red)]
    )
    black_level = 0 if encoding.full_range else 16
    if not encoding.full_range:
        rgb_to_yuv *= np.array([[219], [224], [224]]) / 255
    yuv_to_rgb = np.linalg.inv(rgb_to_yuv)
    return np.column_stack([yuv_to_rgb, -yuv_to_rgb @ [black_level, 128, 128]]).astype(np.float32)


@lru_cache(1024)
def convert_rgb_to_channels(encoding: Yuv | None, rgb: tuple[int, int, int]) -> tuple[int, ...]:
    """Return the values of a frame's three channels that represent the color `rgb`."""
    matrix = get_rgb_matrix(encoding)
    return tuple(round(value) for value in np.linalg.solve(matrix[:, :3], rgb - matrix[:, 3]))


@dataclass(frozen=True, eq=False)
class Frame:
    """Three YUV planes, whose chroma may be subsampled, or one BGR array with no `encoding`."""

    index: int
    time: float
    planes: tuple[Pixels, ...]
    encoding: Yuv | None = None
    utc: float | None = None
    """POSIX seconds, where the source knows them."""

    @property
    def width(self) -> int:
        return int(self.planes[0].shape[1])

    @property
    def height(self) -> int:
        return int(self.planes[0].shape[0])

    def subsampling(self, plane: Pixels) -> tuple[int, int]:
        """Return how many frame pixels one sample of `plane` spans, in x and in y."""
        return round(self.width / plane.shape[1]), round(self.height / plane.shape[0])
