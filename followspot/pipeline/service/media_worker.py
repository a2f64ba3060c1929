"""The actor that opens users' videos, so that a decoder crash cannot kill the server."""

import math
import time
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from followspot.errors import InputError
from followspot.frame import Frame
from followspot.io.temporary import TemporaryDirectory
from followspot.operators.base import View
from followspot.operators.clips.rendering import ClipSpec, write_clip
from followspot.operators.imaging.annotation import Annotator
from followspot.operators.imaging.conversion import downscale_frame
from followspot.operators.imaging.encoding import open_mp4_writer
from followspot.operators.sources.base import Source, SourceItem, SourceReader
from followspot.operators.sources.duration import measure_duration
from followspot.operators.sources.recording import Recording, RecordingReader
from followspot.operators.sources.time_bound import TimeBound
from followspot.pipeline.config.plan import Plan
from followspot.pipeline.config.task import Task
from followspot.pipeline.distributed.worker_setup import prepare_process
from followspot.pipeline.service.recording_identity import matches_first_frame
from followspot.pipeline.stream.results import Snapshot
from followspot.types import Box, Observation

CAMERA_FRAME_TIMEOUT_SECONDS = 20.0
MAX_CLIP_SIDE = 1280
"""In pixels."""


class Preview(NamedTuple):
    """One frame of a source, with the source's frame rate and estimated length."""

    snapshot: Snapshot
    fps: float
    frame_count: int | None


class MediaWorker:
    """A stateless Ray actor. Call it through MediaClient."""

    def __init__(self, home: str | None) -> None:
        prepare_process(home)

    def confirm_ready(self) -> None:
        """Return once the process has started."""

    def check_plan(self, plan: Plan) -> None:
        plan.check_inputs()

    def check_task(self, task: Task) -> None:
        task.open_source()

    def measure_duration(self, recording: Recording) -> float:
        return measure_duration(recording)

    def matches_first_frame(self, recording: Source, view: View) -> bool:
        return matches_first_frame(recording, view)

    def read_preview(
        self, source: Source, frame_index: int, start_seconds: float, max_side: int | None
    ) -> Preview:
        if isinstance(source, Recording):
            source = replace(
                source, since=TimeBound(start_seconds), until=TimeBound(math.inf), skip_still=False
            )
        reader = source.open()
        deadline = time.monotonic() + CAMERA_FRAME_TIMEOUT_SECONDS
        with closing(_read_from_position(reader, frame_index)) as items:
            for item in items:
                if isinstance(item, Frame):
                    return Preview(
                        Snapshot.from_frame(item, max_side),
                        reader.fps,
                        reader.estimated_frame_count,
                    )
                if source.live and (reader.health.error_message or time.monotonic() > deadline):
                    raise InputError(f"{source}: {reader.health.error_message or 'sent no frame'}")
        raise InputError(f"the recording ends before {start_seconds:g} s")

    def render_clip(
        self,
        recording: Recording,
        start_seconds: float,
        end_seconds: float,
        observations: Sequence[Observation],
    ) -> bytes:
        reader = recording.open()
        frames = reader.read_range(start_seconds, end_seconds)
        is_sparse = bool(recording.analysis_fps or recording.skip_still)
        with TemporaryDirectory() as directory:
            path = directory / "clip.mp4"
            path.touch()
            with open_mp4_writer(path, reader.fps) as write_frame:
                for frame in _annotate_frames(frames, observations, start_seconds, is_sparse):
                    write_frame(frame)
            video = path.read_bytes()
        if not video:
            raise InputError(
                f"the recording has no frame from {start_seconds:g} to {end_seconds:g} s"
            )
        return video

    def write_clip(self, spec: ClipSpec, path: Path, stream_path: Path) -> float:
        return write_clip(spec, path, stream_path)


def _read_from_position(reader: SourceReader, frame_index: int) -> Generator[SourceItem]:
    """Return the items from a nonzero `frame_index`, or else from the start of the time range."""
    if frame_index:
        return reader.replay_frames(frame_index)
    return reader.read_items_near(0) if isinstance(reader, RecordingReader) else reader.read_items()


def _annotate_frames(
    frames: Iterator[Frame],
    observations: Sequence[Observation],
    start_seconds: float,
    is_sparse: bool,
) -> Iterator[Frame]:
    """Yield downscaled frames with their boxes drawn, and with times from `start_seconds`.

    If `is_sparse`, a frame without observations was not analyzed, and keeps the previous boxes.
    """
    observations_by_frame = defaultdict(list)
    for observation in observations:
        observations_by_frame[observation.frame].append(observation)
    annotator = Annotator()
    current_observations: list[Observation] = []
    for frame in frames:
        fallback = current_observations if is_sparse else []
        current_observations = observations_by_frame.get(frame.index, fallback)
        downscaled = replace(downscale_frame(frame, MAX_CLIP_SIDE), time=frame.time - start_seconds)
        scale = downscaled.width / frame.width
        scaled_observations = [_scale_box(row, scale) for row in current_observations]
        yield annotator.annotate_frame(downscaled, scaled_observations)


def _scale_box(observation: Observation, scale: float) -> Observation:
    if observation.box is None:
        return observation
    return observation._replace(box=Box(*(value * scale for value in observation.box)))
