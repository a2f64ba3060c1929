"""The decoder's side of the split placement: sending inputs to a tracker actor."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import ray

from followspot.errors import WorkerLostError
from followspot.operators.sources.camera import WaitContext
from followspot.pipeline.distributed.worker_errors import translate_ray_errors
from followspot.pipeline.stream.backend import TrackedSteps, TrackingBackend
from followspot.pipeline.stream.messages import (
    BackfillInput,
    FrameInput,
    StreamConfig,
    StreamInput,
)
from followspot.trackers.settings import Settings

MAX_CHUNK_BYTES = 16 * 2**20
MAX_CHUNK_LENGTH = 16
MAX_CHUNKS_IN_FLIGHT = 2
"""Ray's call queues are unbounded, so the sender limits them."""


def create_remote_backend(
    tracker: Any, settings: Settings, wait_context: WaitContext = nullcontext
) -> TrackingBackend:
    """Return a backend that tracks in the `TrackerWorker` whose handle is `tracker`.

    `wait_context` is entered for each wait for that actor.
    """

    def get_reply(reference: Any) -> Any:
        with translate_ray_errors(), wait_context():
            return ray.get(reference)

    def track_stream(config: StreamConfig, messages: Iterable[StreamInput]) -> TrackedSteps:
        # Reading ahead of a camera would delay each frame until the next one arrives.
        reads_ahead = not config.commit_policy.commits_each_frame
        max_in_flight = MAX_CHUNKS_IN_FLIGHT if reads_ahead else 1
        chunks = enumerate(_group_into_chunks(messages, MAX_CHUNK_LENGTH if reads_ahead else 1))
        in_flight: deque[tuple[list[StreamInput], Any]] = deque()
        session_id = get_reply(tracker.open_session.remote(settings, config))
        try:
            while True:
                for chunk_index, chunk in islice(chunks, max_in_flight - len(in_flight)):
                    reference = tracker.track_chunk.remote(session_id, chunk_index, chunk)
                    in_flight.append((chunk, reference))
                if not in_flight:
                    return
                chunk, reference = in_flight.popleft()
                if (outputs := get_reply(reference)) is None:
                    raise WorkerLostError("the tracker actor no longer has this session")
                yield from zip(chunk, outputs, strict=True)
        finally:
            tracker.close_session.remote(session_id)

    return track_stream


def _group_into_chunks(
    messages: Iterable[StreamInput], max_length: int
) -> Iterator[list[StreamInput]]:
    """Group `messages`, because the cost of a transfer is mostly per call."""
    chunk: list[StreamInput] = []
    chunk_bytes = 0
    for message in messages:
        frame_bytes = 0
        if isinstance(message, FrameInput | BackfillInput):
            # Only contiguous arrays reach the other actor through shared memory without a copy.
            planes = tuple(map(np.ascontiguousarray, message.frame.planes))
            message = replace(message, frame=replace(message.frame, planes=planes))
            frame_bytes = sum(plane.nbytes for plane in planes)
        chunk.append(message)
        chunk_bytes += frame_bytes
        # The next frame is assumed to be the same size as this one.
        if len(chunk) == max_length or chunk_bytes + frame_bytes > MAX_CHUNK_BYTES:
            yield chunk
            chunk = []
            chunk_bytes = 0
    if chunk:
        yield chunk
