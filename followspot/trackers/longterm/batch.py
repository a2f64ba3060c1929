"""The targets of all the scenes in one step, as one table."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from followspot.frame import Frame
from followspot.trackers.base import Scene
from followspot.trackers.longterm.table import Array, Indices, TargetTable
from followspot.trackers.longterm.target import LongTermTarget, gather_targets

MIN_DEVICE_TARGET_COUNT = 512
"""On a CPU, torch's fixed cost for a step's operations equals NumPy's for about this many."""


class TargetBatch(NamedTuple):
    """`targets`, `frames` and `scene_indices` have one element for each row of `table`."""

    table: TargetTable
    targets: list[LongTermTarget]
    frames: list[Frame]
    scene_indices: Indices
    scenes: list[Scene[LongTermTarget]]

    @classmethod
    def from_scenes(
        cls, batch: Sequence[tuple[Scene[LongTermTarget], Frame]], array_prototype: Array
    ) -> Self:
        """Gather the scenes' targets, and record each one's current frame in its row.

        The table of a large batch is on the device of `array_prototype`.
        """
        targets = [target for scene, _ in batch for target in scene.targets.values()]
        frames = [frame for scene, frame in batch for _ in scene.targets]
        scene_indices = np.array(
            [index for index, (scene, _) in enumerate(batch) for _ in scene.targets]
        )
        is_large = len(targets) >= MIN_DEVICE_TARGET_COUNT
        table = gather_targets(targets, array_prototype if is_large else None)
        values = np.array([(frame.time, frame.width, frame.height) for _, frame in batch])
        values = values.take(scene_indices, 0)
        table.tracks["frame_interval"] = values[:, 0] - table.tracks["time"]
        table.tracks["time"] = values[:, 0]
        table.tracks["frame_size"] = values[:, 1:]
        return cls(table, targets, frames, scene_indices, [scene for scene, _ in batch])

    def detect_scene_changes(self, is_needed: Array) -> None:
        """Give its frame to the change detector of each scene that has a row in `is_needed`.

        The other scenes' targets all matched their own pixels, so there was no cut.
        """
        (rows,) = is_needed.nonzero()
        change_times = np.zeros(len(self.scenes))
        scene_rows = dict(zip(self.scene_indices[rows].tolist(), rows.tolist(), strict=True))
        for scene_index, row in scene_rows.items():
            change_detector = self.scenes[scene_index].change_detector
            change_detector.process_frame(self.frames[row])
            change_times[scene_index] = change_detector.last_change_time
        self.table.tracks["camera_change_time"][rows] = change_times[self.scene_indices[rows]]

    @property
    def has_neighbors(self) -> bool:
        """Whether any scene has several targets."""
        return len(self.targets) > len(self.scenes)

    def get_scene(self, row: int) -> Scene[LongTermTarget]:
        """Return the scene of the target in `row`."""
        scene: Scene[LongTermTarget] = self.scenes[self.scene_indices[row]]
        return scene
