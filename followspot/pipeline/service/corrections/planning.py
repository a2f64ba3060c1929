"""Computing what a correction changes. It reads the store and blocks, so run it on a thread."""

from bisect import bisect_right
from collections.abc import Sequence
from contextlib import closing

from followspot.errors import ConflictError
from followspot.io.keyframes import Keyframe
from followspot.operators.analytics.line import Line
from followspot.operators.analytics.zone import Zone
from followspot.operators.base import Analytic
from followspot.pipeline.config.task import Task
from followspot.pipeline.distributed import recording_tasks
from followspot.pipeline.service.corrections import track_edits
from followspot.pipeline.service.corrections.event_replay import EventChange, replay_edit
from followspot.pipeline.service.corrections.plugin_events import replay_plugins
from followspot.pipeline.service.corrections.retracking import KeyframeEditor, RecordingWorker
from followspot.pipeline.service.corrections.stored_track import EPSILON_SECONDS, StoredTrack
from followspot.pipeline.service.corrections.validation import check_names, check_position
from followspot.pipeline.store import frames, revisions
from followspot.pipeline.store.corrections import CorrectionRequest
from followspot.pipeline.store.database import Store
from followspot.pipeline.store.edits import ResultChange, TrackEdit
from followspot.pipeline.store.sources import SourceRecord
from followspot.types import Box, Event


class CorrectionPlanner:
    """Plans corrections of a source that has ended. `worker` is None without its recording."""

    def __init__(
        self, store: Store, source: SourceRecord, task: Task, worker: RecordingWorker | None
    ) -> None:
        self._store = store
        self._source = source
        self._task = task
        self._worker = worker

    def plan_change(self, request: CorrectionRequest) -> ResultChange:
        """Return the change for `request`, or raise InputError."""
        check_position(self._source, request)
        check_names(self._store, self._source, request)
        change = ResultChange()
        if request.type == "rename":
            return change
        is_downsampled = self._store.run_query_blocking(frames.is_downsampled, self._source.id)
        if is_downsampled and request.type != "delete":
            raise ConflictError(
                "this source's rows have been downsampled, so its events cannot be derived again; "
                "targets can only be renamed or deleted",
                "source",
            )
        self._plan_edits(request, change)
        for removed, added in self._replay_events(change.edits):
            change.removed_event_ids += (record.key.id for record in removed)
            change.added_events += added
        change.removed_event_ids = sorted(set(change.removed_event_ids))
        change.added_events.sort(key=lambda event: event.frame)
        change.added_events = self._attach_thumbnails(change.added_events, change.edits)
        return change

    def _plan_edits(self, request: CorrectionRequest, change: ResultChange) -> None:
        track = self._open_track(request.target)
        keyframes = self._list_keyframes(request.target)
        frame_index = request.frame or 0
        match request.type:
            case "keyframe":
                keyframe = Keyframe(request.target, request.box, frame_index)
                editor = KeyframeEditor(track, keyframes, keyframe)
                if start := keyframe.start:
                    assert self._worker
                    change.edits = [editor.track_box(start, self._worker, request.tracks_backward)]
                else:
                    change.edits = [editor.mark_absent()]
                change.tracked_frame_count = editor.tracked_frame_count
            case "split":
                new_name = str(request.name)
                change.edits = track_edits.split_track(track, keyframes, frame_index, new_name)
            case "merge":
                other = self._open_track(str(request.other))
                other_keyframes = self._list_keyframes(other.name)
                change.edits = track_edits.merge_tracks(track, keyframes, other, other_keyframes)
            case _:
                change.edits = [track_edits.delete_track(track)]

    def _replay_events(self, edits: Sequence[TrackEdit]) -> list[EventChange]:
        analytics = [item for item in self._task.operators if isinstance(item, Analytic)]
        # A plugin's subclass of these may read pixels or other targets.
        shapes = [item for item in analytics if type(item) is Line or type(item) is Zone]
        plugins = [item for item in analytics if item not in shapes]
        changes = []
        for edit in edits:
            track = self._open_track(edit.target)
            is_removed = not edit.rows and track.find_last_row(edit.since) is None
            if is_removed and not edit.keyframes:
                changes.append(EventChange(track.events, []))
            else:
                changes.append(replay_edit(track, edit, shapes))
        if plugins and self._worker:
            with closing(self._worker(recording_tasks.read_frames)) as decoded_frames:
                changes.append(
                    replay_plugins(self._store, self._source, plugins, edits, decoded_frames)
                )
        return changes

    def _attach_thumbnails(self, events: list[Event], edits: Sequence[TrackEdit]) -> list[Event]:
        """Return `events`, which are in frame order, with an image of each one's target."""
        if self._worker is None:
            return events
        edits_by_target = {edit.target: edit for edit in edits}
        boxes = {
            index: (event.frame, box)
            for index, event in enumerate(events)
            if (box := self._find_last_box(event, edits_by_target.get(event.target or "")))
        }
        if not boxes:
            return events
        thumbnails = self._worker(recording_tasks.encode_thumbnails, list(boxes.values()))
        thumbnails_by_index = dict(zip(boxes, thumbnails, strict=True))
        return [
            event._replace(picture=thumbnails_by_index.get(index))
            for index, event in enumerate(events)
        ]

    def _find_last_box(self, event: Event, edit: TrackEdit | None) -> Box | None:
        """Return the latest box of the event's target, up to the event, as of after `edit`."""
        if event.target is None:
            return None
        track = self._open_track(event.target)
        stored_row = track.find_last_row(event.time + EPSILON_SECONDS, needs_box=True)
        if edit and event.time >= edit.since and not (stored_row and stored_row.time > edit.until):
            end = bisect_right(edit.rows, event.frame, key=lambda row: row.frame)
            boxes = (edit.rows[index].box for index in reversed(range(end)))
            if box := next(filter(None, boxes), None):
                return box
            stored_row = track.find_last_row(edit.since, needs_box=True)
        return stored_row.box if stored_row else None

    def _open_track(self, name: str) -> StoredTrack:
        return StoredTrack(self._store, self._source, name)

    def _list_keyframes(self, name: str) -> list[Keyframe]:
        planned = self._task.all_keyframes
        return self._store.run_query_blocking(
            revisions.list_keyframes, self._source.id, planned, name
        )
