"""Measures the time that each frame of a source covers."""

from followspot.io.completion_cache import compute_fingerprint
from followspot.operators.analytics.shapes import list_all_series
from followspot.operators.base import Step
from followspot.operators.coverage import CountSetup, CoverageSpan
from followspot.operators.sources.camera import Camera
from followspot.operators.sources.recording import Recording
from followspot.pipeline.config.task import Task
from followspot.pipeline.stream.gaps import GapDetector


def _create_count_setup(task: Task) -> CountSetup:
    """Return the time zone, series and camera of `task`."""
    camera_fingerprint = None
    if isinstance(task.source, Camera):
        camera_fingerprint = compute_fingerprint(
            task.source.address.format_url(with_credentials=False)
        )
    elif isinstance(task.source, Recording) and (camera_key := task.source.get_camera_key()):
        camera_fingerprint = compute_fingerprint(camera_key)
    return CountSetup(task.time_zone, list_all_series(task.operators), camera_fingerprint)


class CoverageMeter:
    """A frame covers the time since the previous one, unless there is a gap between them."""

    def __init__(self, resume_time: float | None) -> None:
        """`resume_time` is that of the last frame that an earlier attempt tracked."""
        self._covered_until = resume_time
        self._gap_detector = GapDetector()
        self._task: Task | None = None
        self._setup = CountSetup()
        self._origin: float | None = None

    def add_coverage(self, step: Step, task: Task, fps: float, is_view_lost: bool = False) -> Step:
        """Return `step` with the span that ends with its frame, if any, unless `is_view_lost`."""
        if not (frame := step.frame):
            return step
        if task is not self._task:
            self._task = task
            self._setup = _create_count_setup(task)
        if frame.utc is None:
            self._origin = None
        elif self._origin is None:
            self._origin = round(frame.utc - frame.time, 6)
        # A camera that drops many frames reports no `gap` event.
        has_stalled = task.source.live and self._gap_detector.measure_gap(frame, is_live=True) > 0
        if is_view_lost:
            self._covered_until = None
            return step
        follows_gap = has_stalled or any(event.type == "gap" for event in step.events)
        start = self._covered_until
        if start is None or follows_gap:
            start = frame.time
        self._covered_until = max(round(frame.time + 1 / fps, 6), start)
        span = CoverageSpan(start, self._covered_until, self._origin, self._setup)
        return step._replace(coverage=(span,))
