"""The search for lost targets, which any tracker can use and all of a scene's targets share.

In each frame, a few tiles pass once through the re-detection network, whatever the number of lost
targets. Each target's query is compared with the tiles' embeddings, and the best matches become
proposals for its tracker to verify. A scene has a fixed budget of tiles and searches per frame.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from operator import itemgetter
from typing import Any, NamedTuple, Self

import numpy as np

from followspot.frame import Floats, Frame
from followspot.trackers.base import Scene, Target
from followspot.trackers.common.appearance import AppearanceFeatures
from followspot.trackers.common.tiling import build_tile_schedule, compute_pyramid_level
from followspot.trackers.crop import Window
from followspot.trackers.inference.engine import Engine, InferenceRequest
from followspot.trackers.nn.geometry import (
    CROP_SIZE,
    SCAN_STRIDE,
    SCAN_TILE_SIZE,
    compute_pixel_step,
)
from followspot.types import Box

# The budget of one scene in one frame.
MAX_TILES_PER_FRAME = 3
MAX_LOCAL_SEARCHES_PER_FRAME = 3
"""Searches for lost targets near their last positions."""
MAX_PROPOSALS_PER_FRAME = 2

FRAMES_PER_SWEEP = 9
"""A small frame gets only as many tiles as cover it in this many frames."""
SCAN_DOWNSCALE = 1.5
"""A target is this many times smaller in a tile than in a search crop."""
MIN_SCAN_PIXEL_STEP = 0.5
PROPOSAL_THRESHOLD = 0.45
"""The cosine similarity above which a tile's best cell becomes a proposal."""

RENAMED_TARGET_FIELDS = {"on_trial_until": "probation_end_time", "sought_at": "last_search_time"}
"""Version-1 field names of `RedetectableTarget`, for the upgrade of each `@saved` subclass."""


@dataclass(eq=False)
class RedetectableTarget(Target):
    """A target with the state that re-detection needs."""

    query: Floats = field(default_factory=lambda: np.zeros(0, np.float32), kw_only=True)
    """The embedding that is compared with those of the tiles."""
    last_search_time: float = field(default=0.0, kw_only=True)
    """The time of the last local search while it was lost."""

    def may_be_in_region(self, region: Box, scene: Scene[Any], frame: Frame) -> bool:
        """Return False if a scan of `region` could give no candidate that would be accepted."""
        return True


class Proposal[T: RedetectableTarget](NamedTuple):
    """A position at which re-detection matched `target`, in frame pixels."""

    target: T
    frame: Frame
    x: float
    y: float
    zoom: float
    """The estimated size of the match, relative to the target's last size."""


def extract_appearance_features(
    engine: Engine, frame: Frame, targets: Sequence[Target]
) -> list[AppearanceFeatures]:
    """Return the features of each target's box. `engine` must run the `longterm` network."""
    windows = []
    crop_boxes = []
    for target in targets:
        pixel_step = compute_pixel_step(target.w, target.h)
        windows.append(Window(frame, target.x, target.y, pixel_step * CROP_SIZE))
        crop_boxes.append(
            [[CROP_SIZE / 2, CROP_SIZE / 2, target.w / pixel_step, target.h / pixel_step]]
        )
    # Older weights files have one more output, after the first.
    templates, *_, descriptors, queries = engine.run_on_windows(
        "describe_boxes", windows, CROP_SIZE, np.array(crop_boxes, np.float32)
    )
    return list(map(AppearanceFeatures, templates[:, 0], descriptors[:, 0], queries[:, 0]))


def select_local_search_targets[T: RedetectableTarget](scene: Scene[T], frame: Frame) -> list[T]:
    """Return every tracked target, and the lost ones that are scheduled for a search in `frame`."""
    tracked_targets = [target for target in scene.targets.values() if not target.lost]
    lost_targets = [target for target in scene.targets.values() if target.lost]
    return tracked_targets + schedule_lost_targets(lost_targets, frame)


def schedule_lost_targets[T: RedetectableTarget](targets: Sequence[T], frame: Frame) -> list[T]:
    """Return those of a scene's lost `targets` that get a local search in `frame`."""

    def compute_priority(target: T) -> float:
        # It grows with the time since the last search, and faster for a recently lost target.
        return (frame.time - target.last_search_time) / (frame.time - target.seen_at + 0.5) ** 2

    # After a gap every target is lost, so each one's first search is outside the budget.
    scheduled_targets = [
        target
        for index, target in enumerate(sorted(targets, key=compute_priority, reverse=True))
        if index < MAX_LOCAL_SEARCHES_PER_FRAME
        or (target.gap_time is not None and target.last_search_time < target.gap_time)
    ]
    for target in scheduled_targets:
        target.last_search_time = frame.time
    return scheduled_targets


class ScanTask[T: RedetectableTarget](NamedTuple):
    """The targets of `scene` for which to scan `frame`."""

    scene: Scene[T]
    frame: Frame
    targets: list[T]


class _SceneScan[T: RedetectableTarget](NamedTuple):
    targets: list[T]
    windows: list[Window]


class TileScan[T: RedetectableTarget]:
    """One frame of re-detection for a batch of scenes. Creating it advances their schedules.

    The caller runs `requests`, which holds one request or none, and passes the outputs to
    `select_proposals`. It can thus add requests of its own to the same GPU synchronization.
    """

    def __init__(self, tasks: Iterable[ScanTask[T]]) -> None:
        self._scans = [_SceneScan(task.targets, _take_next_tiles(*task)) for task in tasks]
        windows = [window for scan in self._scans for window in scan.windows]
        self.requests = [InferenceRequest("scan_tiles", windows, SCAN_TILE_SIZE)] if windows else []

    @classmethod
    def from_batch(cls, batch: Sequence[tuple[Scene[T], Frame]]) -> Self:
        """Return the scan for every lost target. A scene that has none restarts its schedule."""
        tasks = []
        for scene, frame in batch:
            if targets := [target for target in scene.targets.values() if target.lost]:
                tasks.append(ScanTask(scene, frame, targets))
            else:
                scene.scanned_tile_count = 0
        return cls(tasks)

    def select_proposals(self, outputs: list[list[Floats]]) -> list[Proposal[T]]:
        """Return each scene's best proposals, given the `outputs` of `requests`."""
        tile_embeddings = (tile for (embeddings,) in outputs for tile in embeddings)
        proposals: list[Proposal[T]] = []
        for scan in self._scans:
            scene_embeddings = list(islice(tile_embeddings, len(scan.windows)))
            matches = sorted(_match_tiles(scan, scene_embeddings), key=itemgetter(0), reverse=True)
            proposals += [proposal for _, proposal in matches[:MAX_PROPOSALS_PER_FRAME]]
        return proposals


def _take_next_tiles[T: RedetectableTarget](
    scene: Scene[T], frame: Frame, targets: list[T]
) -> list[Window]:
    """Return the windows to scan in `frame`, and advance the scene's position in its schedule."""
    levels = frozenset(compute_pyramid_level(_compute_scan_step(target)) for target in targets)
    schedule = build_tile_schedule(frame.width, frame.height, levels)
    tile_count = min(MAX_TILES_PER_FRAME, math.ceil(schedule.sweep_length / FRAMES_PER_SWEEP))
    indices = range(scene.scanned_tile_count, scene.scanned_tile_count + tile_count)
    scene.scanned_tile_count += tile_count
    tiles = [schedule.tiles[index % len(schedule.tiles)] for index in indices]
    return [
        Window(frame, x, y, side)
        for x, y, side in tiles
        if any(
            item.may_be_in_region(Box.around(x, y, side, side), scene, frame) for item in targets
        )
    ]


def _compute_scan_step(target: Target) -> float:
    """Return the frame pixels per tile pixel at which `target` is best re-detected."""
    return max(SCAN_DOWNSCALE * compute_pixel_step(target.w, target.h), MIN_SCAN_PIXEL_STEP)


def _match_tiles[T: RedetectableTarget](
    scan: _SceneScan[T], tile_embeddings: list[Floats]
) -> Iterator[tuple[float, Proposal[T]]]:
    """Yield the similarity and the proposal of each target's best cell in each tile."""
    queries = np.stack([target.query for target in scan.targets])
    for window, embeddings in zip(scan.windows, tile_embeddings, strict=True):
        pixel_step = window.side / SCAN_TILE_SIZE
        for target, similarities in zip(scan.targets, queries @ embeddings.T, strict=True):
            cell_index = int(similarities.argmax())
            scale_ratio = pixel_step / _compute_scan_step(target)
            # A tile that was scheduled for a target of a very different size does not count.
            if similarities[cell_index] > PROPOSAL_THRESHOLD and 0.5 < scale_ratio < 3:
                row, column = divmod(cell_index, SCAN_TILE_SIZE // SCAN_STRIDE)
                x = window.x + (column * SCAN_STRIDE - SCAN_TILE_SIZE / 2) * pixel_step
                y = window.y + (row * SCAN_STRIDE - SCAN_TILE_SIZE / 2) * pixel_step
                zoom = 1 if 0.8 < scale_ratio < 1.25 else scale_ratio**0.7
                yield float(similarities[cell_index]), Proposal(target, window.frame, x, y, zoom)
