"""Finds the video around a stored event, and the rows, lines and zones that go with it."""

import asyncio
import time
from dataclasses import replace
from typing import NamedTuple

from followspot.errors import NotFoundError
from followspot.operators.clips.cutting import VideoPart
from followspot.operators.clips.effects import MAX_INTERPOLATION_SECONDS, list_shapes
from followspot.operators.clips.recorder import CHUNK_SECONDS, COVERAGE_TOLERANCE_SECONDS
from followspot.operators.clips.rendering import ClipSpec
from followspot.operators.clips.settings import ClipSettings
from followspot.operators.counts.intervals import parse_time_zone
from followspot.operators.sources.ffmpeg import FALLBACK_FPS
from followspot.operators.sources.recording import Recording
from followspot.operators.sources.time_bound import TimeBound
from followspot.pipeline.config.schema import PipelineSpec
from followspot.pipeline.service.clip_storage import ClipStorage
from followspot.pipeline.service.export import iterate_stored_rows
from followspot.pipeline.service.service import Service
from followspot.pipeline.store import clips
from followspot.pipeline.store.clips import ClipConfig
from followspot.pipeline.store.event_lookup import EventContext
from followspot.pipeline.store.rows import RowFilter
from followspot.types import Event

MAX_DISCONNECT_DELAY_SECONDS = 125.0
"""The longest time from a camera's last frame to its `disconnected` event."""
COMPLETION_DELAY_SECONDS = 3 * CHUNK_SECONDS


class Margins(NamedTuple):
    """The seconds to show around an event. None selects the source's setting."""

    before: float | None = None
    after: float | None = None

    def get_range(self, event_time: float, settings: ClipSettings) -> tuple[float, float]:
        before = settings.before_seconds if self.before is None else self.before
        after = settings.after_seconds if self.after is None else self.after
        return event_time - before, event_time + after


class EventClip(NamedTuple):
    """An event's clip, in the style `plain`, and whether it has stopped growing."""

    spec: ClipSpec
    is_complete: bool


class _Excerpt(NamedTuple):
    video: Recording | tuple[VideoPart, ...]
    since: float
    until: float
    is_complete: bool


async def find_event_clip(service: Service, context: EventContext, margins: Margins) -> EventClip:
    """Return the event's clip. Raise NotFoundError or ConflictError with the reason it has none."""
    event = context.record.event
    source = context.source
    if source.width is None or source.height is None:
        raise NotFoundError("this event has no clip, because its source has sent no frame", "id")
    job_spec = await service.get_job_spec(context.job)
    if source.live:
        config = await service.store.run_query(clips.find_config, source.id, event.time)
        if config is None:
            raise NotFoundError("this event has no clip, because its camera's clips are off", "id")
        excerpt = await _find_camera_excerpt(service, context, config.settings, margins)
    else:
        config = _get_recording_config(job_spec, source.name)
        excerpt = await _find_recording_excerpt(service, context, config.settings, margins)

    event_shapes = tuple(shape for shape in config.shapes if shape.name == event.name)
    spec = ClipSpec(
        video=excerpt.video,
        since=excerpt.since,
        until=excerpt.until,
        style="plain",
        size=(source.width, source.height),
        fps=source.fps or FALLBACK_FPS,
        shapes=event_shapes or config.shapes,
        origin=source.origin,
        time_zone=parse_time_zone(job_spec.get_source_entry(source.name).get_time_zone()),
    )
    if event.target is not None:
        since = TimeBound(max(spec.since - MAX_INTERPOLATION_SECONDS, 0))
        until = TimeBound(spec.until + MAX_INTERPOLATION_SECONDS)
        rows = iterate_stored_rows(service.store, source, RowFilter(event.target, since, until))
        spec = replace(spec, observations=await asyncio.to_thread(tuple, rows))
    return EventClip(spec, excerpt.is_complete)


def _get_recording_config(job_spec: PipelineSpec, source_name: str) -> ClipConfig:
    sinks = (sink for sink in job_spec.sinks if isinstance(sink, ClipSettings))
    operators = job_spec.select_operators(source_name).values()
    return ClipConfig(next(sinks, ClipSettings()), list_shapes(operators))


async def _find_recording_excerpt(
    service: Service, context: EventContext, settings: ClipSettings, margins: Margins
) -> _Excerpt:
    source = context.source
    recording = await service.get_tracked_recording(context.job, source)
    assert isinstance(recording, Recording)
    since, until = margins.get_range(context.record.event.time, settings)
    tracked_time = source.time or 0.0
    is_complete = until <= tracked_time or source.state not in ("queued", "running")
    until = min(until, tracked_time)
    return _Excerpt(recording, min(max(since, 0), until), until, is_complete)


async def _find_camera_excerpt(
    service: Service, context: EventContext, settings: ClipSettings, margins: Margins
) -> _Excerpt:
    store = service.store
    source = context.source
    event = context.record.event
    event_time = event.time
    is_after_video = event.type == "disconnected"
    tolerance = MAX_DISCONNECT_DELAY_SECONDS if is_after_video else COVERAGE_TOLERANCE_SECONDS
    latest_start = event_time if is_after_video else event_time + tolerance
    covering_segments = await store.run_query(
        clips.list_segments, source.id, event_time - tolerance, latest_start
    )
    if not covering_segments:
        raise _create_missing_video_error(event, settings)
    if is_after_video:
        event_time = min(event_time, covering_segments[-1].end_time)
    since, until = margins.get_range(event_time, settings)
    storage = ClipStorage(store)
    segments = [
        segment
        for segment in await store.run_query(clips.list_segments, source.id, since, until)
        if storage.get_segment_path(segment).is_file()
    ]
    if not segments:
        raise _create_missing_video_error(event, settings)
    parts = tuple(VideoPart(storage.get_segment_path(item), item.start_time) for item in segments)
    end_time = segments[-1].end_time
    is_complete = (
        end_time > until or time.time() > (source.origin or 0) + until + COMPLETION_DELAY_SECONDS
    )
    return _Excerpt(parts, max(since, segments[0].start_time), min(until, end_time), is_complete)


def _create_missing_video_error(event: Event, settings: ClipSettings) -> NotFoundError:
    if not settings.is_selected(event):
        reason = "its camera keeps clips only of other event types or classes"
    else:
        reason = "clips were off then, or its video has been deleted for age or space"
    return NotFoundError(f"this event has no clip, because {reason}", "id")
