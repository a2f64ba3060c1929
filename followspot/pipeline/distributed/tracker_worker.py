"""The tracker's side of the split placement: one model batch from the frames of many sources."""

import asyncio
import time
from collections import defaultdict, deque
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

from followspot.pipeline.distributed.worker_setup import get_cached_model, prepare_process
from followspot.pipeline.stream.messages import StreamConfig, StreamInput, StreamOutput
from followspot.pipeline.stream.processor import StreamProcessor
from followspot.trackers.base import Model
from followspot.trackers.settings import Settings

SESSION_TIMEOUT_SECONDS = 600
"""A decoder that was killed never closes its session, so idle sessions expire."""
IDLE_POLL_SECONDS = 0.001


@dataclass(eq=False)
class StreamSession:
    """One source's processor, with its queued inputs and its undelivered outputs."""

    processor: StreamProcessor
    chunks: dict[int, deque[StreamInput]] = field(default_factory=dict)
    """By chunk index, because an async actor's calls may arrive out of order."""
    chunk_index: int = 0
    """Of the chunk that is being processed."""
    outputs: list[StreamOutput] = field(default_factory=list)
    """Those of the current chunk so far."""
    replies: dict[int, list[StreamOutput]] = field(default_factory=dict)
    """The outputs of finished chunks, by chunk index."""
    error: Exception | None = None
    last_call_time: float = field(default_factory=time.monotonic)

    @property
    def is_ready(self) -> bool:
        return self.chunk_index in self.chunks and self.error is None

    def pop_input(self) -> StreamInput:
        """Remove and return the next input. The session must be ready."""
        return self.chunks[self.chunk_index].popleft()

    def add_output(self, output: StreamOutput) -> None:
        """Record the output of the last popped input, and finish its chunk if that is empty."""
        self.outputs.append(output)
        if not self.chunks[self.chunk_index]:
            del self.chunks[self.chunk_index]
            self.replies[self.chunk_index] = self.outputs
            self.outputs = []
            self.chunk_index += 1


class TrackerWorker:
    """Steps the next frame of every ready session, as one batch for each model."""

    def __init__(self, home: str | None) -> None:
        prepare_process(home)
        self._sessions: dict[str, StreamSession] = {}

    async def open_session(self, settings: Settings, config: StreamConfig) -> str:
        """Create a session for one source, and return its id."""
        expiry_time = time.monotonic() - SESSION_TIMEOUT_SECONDS
        self._sessions = {
            session_id: session
            for session_id, session in self._sessions.items()
            if session.last_call_time > expiry_time
        }
        session_id = uuid4().hex
        processor = StreamProcessor(get_cached_model(settings), config)
        self._sessions[session_id] = StreamSession(processor)
        return session_id

    async def close_session(self, session_id: str) -> None:
        """Discard a session, if it still exists."""
        self._sessions.pop(session_id, None)

    async def track_chunk(
        self, session_id: str, chunk_index: int, messages: list[StreamInput]
    ) -> list[StreamOutput] | None:
        """Return one output for each message, or None if the session was closed or lost."""
        session = self._sessions.get(session_id)
        if session is None:
            return None
        session.chunks[chunk_index] = deque(messages)
        session.last_call_time = time.monotonic()
        # Whichever call is running steps all sessions, then yields so that new chunks can arrive.
        while chunk_index not in session.replies:
            if session.error:
                raise session.error
            if session_id not in self._sessions:
                return None
            has_stepped = self._step_ready_sessions()
            await asyncio.sleep(0 if has_stepped else IDLE_POLL_SECONDS)
        return session.replies.pop(chunk_index)

    def _step_ready_sessions(self) -> bool:
        """Process one input of each ready session. Return whether there was any."""
        sessions_by_model = defaultdict(list)
        for session in self._sessions.values():
            if session.is_ready:
                sessions_by_model[session.processor.model].append(session)
        for model, sessions in sessions_by_model.items():
            _step_sessions(model, sessions)
        return bool(sessions_by_model)


def _step_sessions(model: Model[Any], sessions: list[StreamSession]) -> None:
    """Process the next input of each session, with one `model.step` for all their frames."""
    messages = [session.pop_input() for session in sessions]
    try:
        model_inputs = [
            session.processor.prepare_model_input(message)
            for session, message in zip(sessions, messages, strict=True)
        ]
        model_outputs = iter(model.step([item for item in model_inputs if item]))
    except Exception as error:
        # Any scene of the batch may be partly updated, so all its sessions fail.
        for session in sessions:
            session.error = error
        return
    for session, message, model_input in zip(sessions, messages, model_inputs, strict=True):
        try:
            observations = next(model_outputs) if model_input else []
            session.add_output(session.processor.process_input(message, observations))
        except Exception as error:
            session.error = error
