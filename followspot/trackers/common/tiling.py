"""The order in which re-detection scans a frame: overlapping square tiles of an image pyramid."""

import math
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from followspot.trackers.nn.geometry import SCAN_TILE_SIZE

LEVEL_RATIO = 1.5
"""At pyramid level n, a tile pixel covers LEVEL_RATIO**n frame pixels."""
TILE_OVERLAP = 16
"""In tile pixels."""
TILE_COUNT_TOLERANCE = 0.05
"""No extra tile is added to cover less than this fraction of a tile stride."""


class Tile(NamedTuple):
    """A square by its center and side, in frame pixels."""

    x: float
    y: float
    side: float


class TileSchedule(NamedTuple):
    """A cycle of sweeps, each of which covers the frame at the targets' last sizes."""

    tiles: list[Tile]
    sweep_length: int
    """The number of tiles in one sweep."""


def compute_pyramid_level(pixel_step: float) -> int:
    """Return the level nearest to `pixel_step`, so that targets of similar size share tiles."""
    return round(math.log(pixel_step, LEVEL_RATIO))


@lru_cache(256)
def build_tile_schedule(width: int, height: int, levels: frozenset[int]) -> TileSchedule:
    """Return the schedule for a `width` x `height` frame and lost targets at `levels`.

    Every sweep has the tiles of those levels, and the few tiles for a target that has grown. The
    many tiles for one that has shrunk are divided among the sweeps.
    """
    regular_levels = levels | {level + 2 for level in levels}
    fine_levels = {level - 1 for level in levels} - regular_levels
    regular_tiles = _build_tiles(width, height, regular_levels)
    fine_tiles = _build_tiles(width, height, fine_levels)
    fine_tiles_per_sweep = math.ceil(len(regular_tiles) / 3)
    tiles: list[Tile] = []
    for start in range(0, len(fine_tiles), fine_tiles_per_sweep):
        tiles += regular_tiles + fine_tiles[start : start + fine_tiles_per_sweep]
    return TileSchedule(tiles, sweep_length=len(regular_tiles) + fine_tiles_per_sweep)


def _build_tiles(width: int, height: int, levels: Iterable[int]) -> list[Tile]:
    """Return the tiles that cover the frame at each of `levels`, finest first."""
    tiles: list[Tile] = []
    for level in sorted(levels):
        pixel_step = LEVEL_RATIO**level
        side = SCAN_TILE_SIZE * pixel_step
        stride = side - TILE_OVERLAP * pixel_step
        tiles += [
            Tile(x, y, side)
            for y in _compute_tile_centers(height, side, stride)
            for x in _compute_tile_centers(width, side, stride)
        ]
    return tiles


def _compute_tile_centers(length: int, side: float, stride: float) -> list[float]:
    """Return the evenly spaced centers of tiles that cover an axis of `length` pixels."""
    count = 1 + math.ceil((length - side) / stride - TILE_COUNT_TOLERANCE)
    if count <= 1:
        return [length / 2]
    return [side / 2 + (length - side) * index / (count - 1) for index in range(count)]
