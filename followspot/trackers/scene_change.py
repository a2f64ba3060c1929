"""Frame differencing that detects camera motion and cuts, and recognizes static background."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from followspot.checkpoint import rename_fields, saved
from followspot.frame import Frame, Pixels
from followspot.types import Box

LUMA_WIDTH = 192
LUMA_HEIGHT = 108
THUMBNAIL_SIZE = (16, 9)
REFERENCE_INTERVAL_SECONDS = 0.3
"""The age at which the reference thumbnail is replaced."""
DIFFERENCE_THRESHOLD = 12
"""A sample has changed if it differs by more than this many gray levels."""
SCENE_CHANGE_FRACTION = 0.3
"""The scene has changed if more than this fraction of the thumbnail has."""
STATIC_REGION_FRACTION = 0.15
"""A region is static if less than this fraction of it has changed."""
MIN_REGION_SAMPLES = 3
"""The shortest side, in luma samples, of a region that can be compared."""


def _create_empty_image() -> Pixels:
    return np.zeros((0, 0), np.uint8)


@saved(
    "steadiness",
    rename_fields(
        disturbed_at="last_change_time",
        glimpse="downsampled_luma",
        thumbnail="reference_thumbnail",
        taken_at="reference_time",
    ),
)
@dataclass(eq=False)
class SceneChangeDetector:
    """Compares each frame of one stream with a recent one."""

    last_change_time: float = -1.0
    """The last time at which much of the frame changed, as in a pan or a cut."""
    downsampled_luma: Pixels = field(default_factory=_create_empty_image)
    """Of the latest frame. It is never modified in place, so targets can keep a reference."""
    reference_thumbnail: Pixels = field(default_factory=_create_empty_image)
    reference_time: float = 0.0

    def process_frame(self, frame: Frame) -> None:
        """Record `frame` as the latest, and update `last_change_time`."""
        self.downsampled_luma = downsample_luma(frame)
        resized = cv2.resize(
            self.downsampled_luma[::3, ::3], THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA
        )
        thumbnail = np.asarray(resized, np.uint8)
        has_reference = self.reference_thumbnail.size > 0
        if (
            has_reference
            and _compute_changed_fraction(thumbnail, self.reference_thumbnail)
            > SCENE_CHANGE_FRACTION
        ):
            self.last_change_time = frame.time
        if not has_reference or frame.time - self.reference_time > REFERENCE_INTERVAL_SECONDS:
            self.reference_thumbnail = thumbnail
            self.reference_time = frame.time

    def is_region_static(
        self, earlier_luma: Pixels, box: Box, frame: Frame, object_box: Box | None = None
    ) -> bool:
        """Return whether `box` has the same content as in `earlier_luma`. False for a tiny box.

        With `object_box`, return whether that holds for every part of `box` of that size.
        """
        box = box.inside(frame.width, frame.height)
        _, _, object_w, object_h = object_box or box
        scale_x = LUMA_WIDTH / frame.width
        scale_y = LUMA_HEIGHT / frame.height
        if min(object_w * scale_x, object_h * scale_y) < MIN_REGION_SAMPLES:
            return False
        rows = slice(round(box.y * scale_y), round((box.y + box.h) * scale_y))
        columns = slice(round(box.x * scale_x), round((box.x + box.w) * scale_x))
        changed_fraction = _compute_changed_fraction(
            self.downsampled_luma[rows, columns], earlier_luma[rows, columns]
        )
        area_ratio = min(object_w * object_h / (box.w * box.h), 1)
        return changed_fraction < STATIC_REGION_FRACTION * area_ratio


def downsample_luma(frame: Frame) -> Pixels:
    """Return nearest-neighbor samples of the first plane: luma, or all three channels of BGR."""
    size = (LUMA_WIDTH, LUMA_HEIGHT)
    return np.asarray(cv2.resize(frame.planes[0], size, interpolation=cv2.INTER_NEAREST), np.uint8)


def _compute_changed_fraction(current: Pixels, earlier: Pixels) -> float:
    changed_count = np.count_nonzero(cv2.absdiff(current, earlier) > DIFFERENCE_THRESHOLD)
    return int(changed_count) / current.size
