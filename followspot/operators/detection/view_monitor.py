"""Decides when a camera no longer shows its background, and when it can be used again."""

from dataclasses import dataclass, field
from typing import Any, Literal

import cv2
import numpy as np

from followspot.checkpoint import saved
from followspot.frame import Floats, Frame
from followspot.operators.detection.background import Background, Comparison
from followspot.operators.detection.registration import compute_detail, register_images
from followspot.trackers.common.numerics import compute_ema_alpha
from followspot.types import Event

type Fault = Literal["moved", "covered", "overexposed"]

# The view is lost if few of its corners are recognizable, and either of the others holds.
MIN_MATCHED_FRACTION = 0.2
MAX_CHANGED_CELL_FRACTION = 0.6
MIN_DETAIL_RATIO = 0.25
MAX_PLAIN_FOREGROUND_FRACTION = 0.9
"""The limit for a background that has no corners."""
SATURATED_LUMA = 245
MAX_SATURATED_FRACTION = 0.5
"""Of the image, not counting what is as bright in the background."""
MAX_RELIT_FRACTION = 0.4
"""The scene is lit anew if this fraction of the recognizable corners is foreground."""

MAX_MEAN_SHIFT_FRACTION = 0.015
"""Of the longer side. Shake averages out, but a lasting shift misplaces lines and zones."""
SHIFT_TIME_CONSTANT_SECONDS = 1.5
REPORT_DELAY_SECONDS = 0.45
"""A shorter fault, such as a flash, has no events."""
MOVED_STABLE_SECONDS = 1.0
OVEREXPOSED_STABLE_SECONDS = 10.0
"""A view that has detail and is stable for this long becomes the new background."""
MAX_STABLE_SHIFT_PIXELS = 3.0
MIN_STABLE_MATCHED_FRACTION = 0.4


@saved("motion.view")
@dataclass(eq=False)
class ViewMonitor:
    """The state of one camera's view."""

    mean_shifts: Floats = field(default_factory=lambda: np.zeros((2, 2), np.float32))
    """A moving average of `Registration.compute_corner_shifts`."""
    update_time: float = 0.0
    fault_time: float | None = None
    """When the current fault began. None while there is none."""
    is_reported: bool = False
    reference_luma: Floats | None = None
    """During a fault, a recent image, by which stability is judged."""
    reference_time: float = 0.0
    events: list[tuple[Any, ...]] = field(default_factory=list)
    """The fields of each `Event` that has not been collected."""

    def diagnose_view(
        self, comparison: Comparison, background: Background, time: float
    ) -> Fault | None:
        """Return why the compared image cannot be used, or None if it can."""
        _, height, width = comparison.image.shape
        registration = comparison.registration
        shifts = registration.compute_corner_shifts(width, height) if registration else 0
        alpha = compute_ema_alpha(time - self.update_time, SHIFT_TIME_CONSTANT_SECONDS)
        self.mean_shifts += alpha * (shifts - self.mean_shifts)
        self.update_time = time
        if registration is None:
            return None
        if fault := _diagnose_image(comparison, background):
            return fault
        mean_shift = np.linalg.norm(self.mean_shifts, axis=1).max()
        return "moved" if mean_shift > MAX_MEAN_SHIFT_FRACTION * max(width, height) else None

    def record_fault(self, fault: Fault, frame: Frame) -> None:
        if self.fault_time is None:
            self.fault_time = frame.time
        if not self.is_reported and frame.time - self.fault_time > REPORT_DELAY_SECONDS:
            self.is_reported = True
            self._add_event("view_lost", frame, fault)

    def end_report(self, frame: Frame) -> None:
        """Stop timing the fault, and add `view_restored` if it was reported."""
        if self.is_reported:
            self._add_event("view_restored", frame, None)
        self.fault_time = None
        self.is_reported = False

    def clear_fault(self, frame: Frame) -> None:
        self.end_report(frame)
        self.reference_luma = None

    def accept_new_view(self, fault: Fault, luma: Floats, time: float) -> bool:
        """Return whether the view has been stable for long enough to replace the background."""
        if fault == "covered":
            self.reference_luma = None
            return False
        if self.reference_luma is not None:
            seconds = MOVED_STABLE_SECONDS if fault == "moved" else OVEREXPOSED_STABLE_SECONDS
            if time - self.reference_time < seconds:
                return False
            if _is_stable(luma, self.reference_luma, may_be_plain=fault == "moved"):
                self.mean_shifts[:] = 0
                return True
        self.reference_luma = luma.copy()
        self.reference_time = time
        return False

    def pop_events(self) -> list[Event]:
        events = [Event(*values) for values in self.events]
        self.events.clear()
        return events

    def _add_event(self, event_type: str, frame: Frame, detail: str | None) -> None:
        assert self.fault_time is not None
        seconds = frame.time - self.fault_time
        event = Event(
            event_type, frame.index, frame.time, frame.utc, detail=detail, seconds=seconds
        )
        self.events.append(tuple(event))


def is_scene_relit(comparison: Comparison) -> bool:
    """Return whether the structure is unchanged but the colors are not, as with infrared light."""
    registration = comparison.registration
    if registration is None or (registration.matched_fraction or 0) < MIN_STABLE_MATCHED_FRACTION:
        return False
    columns, rows = registration.matched_corners.T
    local_fractions = cv2.blur(comparison.foreground_mask * np.uint8(255), (11, 11))[rows, columns]
    return bool((local_fractions > 255 / 3).mean() > MAX_RELIT_FRACTION)


def _diagnose_image(comparison: Comparison, background: Background) -> Fault | None:
    luma = comparison.image[0]
    background_luma = background.mean[0]
    is_saturated = luma > SATURATED_LUMA
    is_newly_saturated = is_saturated & (background_luma < 0.9 * SATURATED_LUMA)
    if np.count_nonzero(is_newly_saturated) > MAX_SATURATED_FRACTION * luma.size:
        return "overexposed"
    assert comparison.registration is not None
    matched_fraction = comparison.registration.matched_fraction
    mask = comparison.foreground_mask
    if matched_fraction is None:
        is_replaced = np.count_nonzero(mask) > MAX_PLAIN_FOREGROUND_FRACTION * mask.size
        return "moved" if is_replaced else None
    if matched_fraction >= MIN_MATCHED_FRACTION:
        return None
    if compute_detail(luma) < MIN_DETAIL_RATIO * compute_detail(background_luma):
        return "overexposed" if is_saturated.mean() > MAX_SATURATED_FRACTION else "covered"
    cell_fractions = cv2.resize(mask.astype(np.float32), (8, 6), interpolation=cv2.INTER_AREA)
    return "moved" if (cell_fractions > 0.02).mean() > MAX_CHANGED_CELL_FRACTION else None


def _is_stable(luma: Floats, earlier_luma: Floats, may_be_plain: bool) -> bool:
    registration = register_images(luma, earlier_luma)
    if registration.matched_fraction is None:
        return may_be_plain
    height, width = luma.shape
    shift = np.linalg.norm(registration.compute_corner_shifts(width, height), axis=1).max()
    return bool(
        registration.matched_fraction > MIN_STABLE_MATCHED_FRACTION
        and shift < MAX_STABLE_SHIFT_PIXELS
    )
