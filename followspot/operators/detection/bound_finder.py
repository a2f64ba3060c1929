"""A finder as one source uses it: in step with a recording, or beside a camera."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import Any

from followspot.frame import Frame
from followspot.operators.base import Finder, State
from followspot.operators.detection.association_state import Association, AssociationState
from followspot.operators.detection.detect import Detect
from followspot.operators.detection.detection_batch import DetectionBatch, TrackSummary
from followspot.operators.detection.detector_finder import DetectorFinder
from followspot.operators.detection.duty_cycle import DutyCycleLimiter
from followspot.operators.detection.live_detection import LiveDetection
from followspot.trackers.base import Model
from followspot.types import Box, Event

RECORDING_LABEL_TIMEOUT_SECONDS = 2.5
CAMERA_LABEL_TIMEOUT_SECONDS = 10.0
"""How long a moving object waits for the detector before it is reported without a label."""
MIN_HELD_SECONDS = 2.0
MIN_HELD_HITS = 2


class BoundFinder:
    """A finder, with its operator id and its state for one source."""

    def __init__(self, id: str, operator: Finder, state: State, is_live: bool = False) -> None:
        self.id = id
        self.operator = operator
        self.is_live = is_live
        self._state = state
        self._motion_limiter = DutyCycleLimiter()
        self._detector_finder: DetectorFinder | None = None
        self._live_detection: LiveDetection | None = None
        if isinstance(operator, DetectorFinder) and operator.uses_detector:
            self._detector_finder = operator
            if is_live:
                self._live_detection = LiveDetection(operator, state)

    @property
    def has_detector(self) -> bool:
        return self._detector_finder is not None

    @property
    def excludes_unlabelled(self) -> bool:
        """Whether its motion proposals only guide the detector."""
        return isinstance(self.operator, Detect) and not self.operator.unlabelled

    def wait_for_detector(self) -> None:
        """Give a camera's detector some seconds to load. Call it before the camera connects."""
        if self._live_detection:
            self._live_detection.wait_for_startup()

    def pop_events(self) -> list[Event]:
        """Remove and return the events that the operator has reported since the last call."""
        return list(self.operator.pop_events(self._state))

    def is_awaiting_detector(self, track: AssociationState, age_seconds: float) -> bool:
        """Return whether a motion candidate should stay one, so that it may start with a label."""
        timeout = CAMERA_LABEL_TIMEOUT_SECONDS if self.is_live else RECORDING_LABEL_TIMEOUT_SECONDS
        return self.has_detector and not track.was_examined and age_seconds < timeout

    def may_hold_at_rest(self, track: AssociationState) -> bool:
        """Return whether the track is certain enough for unchanged pixels to outweigh misses."""
        detected_seconds = track.last_match.time - track.start_time
        # `detect` does not run again while nothing changes.
        is_lasting = isinstance(self.operator, Detect) or detected_seconds >= MIN_HELD_SECONDS
        return track.has_moved or (is_lasting and track.confident_hit_count >= MIN_HELD_HITS)

    def find_batches(
        self,
        association: Association,
        model: Model[Any],
        frame: Frame,
        user_boxes: Sequence[Box],
        is_last_frame: bool,
    ) -> Iterator[DetectionBatch]:
        """Yield the finder's results for `frame`. Apply each before asking for the next."""
        if self._live_detection and self._live_detection.is_starting:
            # The loader's imports hold the GIL, for which each array operation would then wait.
            return
        operator = self.operator
        tracks = self._summarize_tracks(association, user_boxes, is_last_frame)
        if self._live_detection:
            target_boxes = {
                name: track.last_seen.box
                for name, track in association.active_tracks.items()
                if track.is_visible
            }
            batch = self._live_detection.poll_batch(model, frame, target_boxes, tracks)
        elif self._detector_finder:
            batch = self._detector_finder.detect_if_due(self._state, frame, tracks)
        elif (detections := operator.find(self._state, frame, tracks.boxes)) is not None:
            is_motion = operator.sees_only_motion
            batch = DetectionBatch(detections=detections, time=frame.time, is_motion=is_motion)
        else:
            batch = None
        if batch:
            yield batch
        if not (isinstance(operator, Detect) and self._motion_limiter.is_ready(frame.time)):
            return
        if batch:
            tracks = self._summarize_tracks(association, user_boxes, is_last_frame)
        # The block includes the caller's association. A recording must not depend on the clock.
        with self._motion_limiter.measure_work(frame.time) if self.is_live else nullcontext():
            if (proposals := operator.find_motion(self._state, frame, tracks)) is not None:
                yield DetectionBatch(detections=proposals, time=frame.time, is_motion=True)

    def _summarize_tracks(
        self, association: Association, user_boxes: Sequence[Box], is_last_frame: bool
    ) -> TrackSummary:
        tracks = association.active_tracks.values()
        shown_tracks = [track for track in tracks if track.is_visible and track.is_supported]
        own_tracks = [track for track in shown_tracks if track.finder_id == self.id]
        return TrackSummary(
            [*user_boxes, *(track.last_seen.box for track in shown_tracks if track.is_confirmed)],
            moving_boxes=[track.last_seen.box for track in own_tracks if _is_moving(track)],
            has_uncertain_track=any(
                _is_uncertain(item) for item in tracks if item.finder_id == self.id
            ),
            depends_on_motion=any(_depends_on_motion(item) for item in tracks if item.is_supported),
            is_last_frame=is_last_frame,
        )


def _is_moving(track: AssociationState) -> bool:
    return not (track.is_confirmed and track.is_resting)


def _depends_on_motion(track: AssociationState) -> bool:
    is_at_edge = track.is_template_truncated or track.is_leaving
    return _is_moving(track) and (track.is_motion_only or is_at_edge or not track.is_visible)


def _is_uncertain(track: AssociationState) -> bool:
    """Return whether a run of the detector would decide something about the track."""
    if track.is_motion_only:
        return not track.was_examined and track.hit_count > 1
    is_newly_lost = not track.is_visible and not track.miss_count
    return not track.is_confirmed or is_newly_lost or (track.miss_count == 1 and _is_moving(track))
