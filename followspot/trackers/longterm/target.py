"""A `longterm` target: the `Target` interface to one row of a `TargetTable`."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from followspot.checkpoint import saved
from followspot.frame import Frame, Pixels
from followspot.trackers.base import Scene
from followspot.trackers.common.redetection import RedetectableTarget
from followspot.trackers.gap_reference import GapReference
from followspot.trackers.longterm import upgrades
from followspot.trackers.longterm.appearance import revert_to_long_term
from followspot.trackers.longterm.departure import DepartureDetector
from followspot.trackers.longterm.motion import predict_boxes
from followspot.trackers.longterm.table import ANCHOR, CURRENT, Array, TargetTable
from followspot.types import Box

_TRACKING_FLAGS = ("is_reported", "is_certain", "is_steady", "is_static", "has_patch", "has_hint")


def _create_property(field_name: str, *index: int) -> Any:
    """Return a property for a scalar of the target's row of `tracks`."""

    def get_value(target: "LongTermTarget") -> Any:
        return target.table.tracks[field_name].item(target.row, *index)

    def set_value(target: "LongTermTarget", value: float) -> None:
        target.table.tracks[field_name][target.row, *index] = value

    return property(get_value, set_value)


@saved("longterm.target", upgrades.upgrade_target_version_1, upgrades.upgrade_target_version_2)
class LongTermTarget(RedetectableTarget):
    """It may move freely between scenes: each step first gathers its targets in one table."""

    _fields = (
        *("name", "object_id", "reference_luma", "gap_reference"),
        *("patch", "departure_detector", "columns"),
    )
    """What a checkpoint stores."""

    x = _create_property("boxes", CURRENT, 0)
    y = _create_property("boxes", CURRENT, 1)
    w = _create_property("boxes", CURRENT, 2)
    h = _create_property("boxes", CURRENT, 3)
    seen_at = _create_property("times", CURRENT)
    start_time = _create_property("start_time")
    rank = _create_property("rank")
    score = _create_property("score")
    last_search_time = _create_property("last_search_time")

    def __init__(
        self,
        *,
        name: str,
        object_id: str,
        reference_luma: Pixels,
        columns: dict[str, Any],
        gap_reference: GapReference | None = None,
        patch: Pixels | None = None,
        departure_detector: DepartureDetector | None = None,
    ) -> None:
        """Create a target with a table of its own, whose row has the values in `columns`."""
        self.name = name
        self.gap_reference = gap_reference
        self.object_id = object_id
        """Equal for targets that were started on the same object."""
        self.reference_luma = reference_luma
        """The downsampled frame at the anchor."""
        self.patch = patch
        """Its pixels in the last frame, for template matching."""
        self.departure_detector = departure_detector
        """Until it is clear that the tracker has not stayed on the first box's background."""
        self.table = TargetTable.from_row_count(1)
        self.row = 0
        for array in self.table:
            for field_name in columns.keys() & (array.dtype.names or ()):
                array[field_name] = columns[field_name]

    @property
    def columns(self) -> dict[str, Array]:
        """Its row's values, by field name."""
        records = [np.asarray(array.take([self.row])) for array in self.table]
        return {name: record[name][0] for record in records for name in record.dtype.names or ()}

    @property
    def lost(self) -> bool:
        return bool(self.table.tracks["lost"][self.row])

    @lost.setter
    def lost(self, is_lost: bool) -> None:
        self._set_fields(lost=is_lost)
        if is_lost:
            self._set_fields(**dict.fromkeys(_TRACKING_FLAGS, False))

    @property
    def gap_time(self) -> float | None:
        time: float = self.table.tracks["gap_time"].item(self.row)
        return None if math.isnan(time) else time

    @gap_time.setter
    def gap_time(self, time: float | None) -> None:
        self._set_fields(gap_time=math.nan if time is None else time)

    @property
    def query(self) -> Array:  # type: ignore[override]
        return np.asarray(self.table.memories["query"][self.row])

    def reported(self) -> Box | None:
        tracks = self.table.tracks
        row = self.row
        if not tracks["is_reported"][row]:
            return None
        x, y, w, h = tracks["output_box"][row].tolist()
        scale_x, scale_y = tracks["output_scale"][row].tolist()
        return Box.around(x, y, w * scale_x, h * scale_y)

    def heading(self, frame: Frame) -> tuple[float, float]:
        track = self.table.tracks.take([self.row])
        track["frame_interval"] = frame.time - track["time"]
        track["time"] = frame.time
        x, y = predict_boxes(track)[0, CURRENT, :2].tolist()
        return min(max(x, 0), frame.width), min(max(y, 0), frame.height)

    def may_be_in_region(self, region: Box, scene: Scene[Any], frame: Frame) -> bool:
        # Away from its anchor, `constraints` rejects a return on pixels that have not changed.
        anchor_box = Box.around(*self.table.tracks["boxes"][self.row, ANCHOR].tolist())
        return bool(region.overlap(anchor_box)) or not scene.change_detector.is_region_static(
            self.reference_luma, region, frame, anchor_box
        )

    def correct(self, frame: Frame, box: Box) -> None:
        tracks = self.table.tracks
        scale_x, scale_y = tracks["output_scale"][self.row].tolist()
        self.departure_detector = None
        super().correct(frame, Box.around(*box.centre, box.w / scale_x, box.h / scale_y))
        for field_name in ("boxes", "times"):
            tracks[field_name][self.row, ANCHOR] = tracks[field_name][self.row, CURRENT]
        self._set_fields(
            output_box=tracks["boxes"][self.row, CURRENT],
            initial_shape=(self.w / self.size, self.h / self.size),
            is_reported=True,
            is_certain=True,
            is_static=False,
            has_patch=False,
            has_hint=False,
        )

    def mark_gap(self, frame: Frame) -> None:
        if not self.lost:
            track = self.table.tracks[self.row : self.row + 1]
            revert_to_long_term(track, self.table.memories, np.array([self.row]))
        super().mark_gap(frame)
        self.departure_detector = None
        self._set_fields(velocities=0)

    def _set_fields(self, **values: Any) -> None:
        for field_name, value in values.items():
            self.table.tracks[field_name][self.row] = value


def gather_targets(targets: Sequence[LongTermTarget], like: Array = None) -> TargetTable:
    """Return the table whose rows are `targets`, in order. If there is none, move them to one.

    It is on the device of the array `like`, or on the host if that is None.
    """
    table = targets[0].table
    if (
        len(table.tracks) == len(targets)
        and table.is_on_host == (like is None)
        and all(target.table is table and target.row == row for row, target in enumerate(targets))
    ):
        return table
    table = TargetTable.from_rows([(target.table, target.row) for target in targets], like)
    for row, target in enumerate(targets):
        target.table = table
        target.row = row
    return table
