"""Merging a source's frames, its events and its commands into one sequence of inputs."""

import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from itertools import islice

from followspot.frame import Frame
from followspot.operators.imaging.jpeg import encode_thumbnail
from followspot.operators.sources.base import SourceReader
from followspot.pipeline.config.commit_policy import CommitPolicy
from followspot.pipeline.config.task import Task
from followspot.pipeline.stream.checkpoint_format import StreamCursor
from followspot.pipeline.stream.command_queue import CommandQueue, ReadHead
from followspot.pipeline.stream.messages import (
    BackfillInput,
    EndInput,
    FrameInput,
    IdleInput,
    OperatorEditInput,
    StreamInput,
)
from followspot.trackers.crop import Window
from followspot.types import Event, Start

COMMAND_INPUTS_PER_FRAME = 12
"""The maximum number of backfill and command inputs between two items of the source."""
LAGGING_COMMAND_INPUTS_PER_FRAME = 4
"""The same while a camera lags. A replayed frame is two inputs, so a backfill still converges."""
LAG_THRESHOLD_SECONDS = 0.2
FIRST_CHECKPOINT_DELAY_SECONDS = 0.05
NO_FRAMES_MESSAGE = "the recording has no frame in the time range, so the result is empty"


class CheckpointTimer:
    """Decides which frames get a periodic checkpoint."""

    def __init__(self, policy: CommitPolicy) -> None:
        self._interval_seconds = policy.checkpoint_interval_seconds
        self._deadline = time.monotonic() + FIRST_CHECKPOINT_DELAY_SECONDS
        if policy.commits_each_frame:
            # Rows must never be committed without a checkpoint to resume from.
            self._deadline = float("-inf")

    def poll_deadline(self) -> bool:
        """Return whether a checkpoint is due, and if so restart the interval."""
        if self._interval_seconds is None or time.monotonic() <= self._deadline:
            return False
        self._deadline = time.monotonic() + self._interval_seconds
        return True


class InputReader:
    """Produces a processor's inputs, continuing after `cursor`. It owns the source position."""

    def __init__(self, task: Task, reader: SourceReader, cursor: StreamCursor) -> None:
        self._task = task
        self._reader = reader
        for key, message, is_incomplete in cursor.reader_warnings:
            reader.warnings.add_warning(key, message, is_incomplete=is_incomplete)
        self._head = ReadHead(cursor.position)
        self.commands = CommandQueue(
            reader, self._head, cursor.last_command_number, cursor.backfill_frame
        )
        self.is_stopping = False
        self.pending_edit: OperatorEditInput | None = None
        """If set, it is the next input."""

    @property
    def cursor(self) -> StreamCursor:
        """The cursor after the latest input that `read_inputs` yielded."""
        return StreamCursor(
            self._head.position,
            self.commands.last_command_number,
            self.commands.backfill_frame,
            self._reader.warnings.items,
        )

    def check_start(self, start: Start) -> None:
        """Raise `InputError` if the box is invalid, or if a camera no longer has its frame."""
        if position := self._head.position:
            start.get_validated_box(*position.size)
            if self._task.source.live and start.frame <= position.frame:
                next(self._reader.replay_frames(start.frame), None)

    def read_inputs(self) -> Generator[StreamInput, None, None]:
        """Yield inputs until the source ends or `is_stopping` is set. The last is `EndInput`."""
        timer = CheckpointTimer(self._task.commit_policy)
        with closing(self._merge_inputs()) as messages:
            yield from self._pop_pending_edit()
            for message in messages:
                # Only after a frame: a recording repeats the source events that follow the frame
                # it resumes from.
                if isinstance(message, FrameInput | BackfillInput):
                    message.is_checkpoint_due = timer.poll_deadline()
                yield message
                if not isinstance(message, EndInput):
                    yield from self._pop_pending_edit()

    def _pop_pending_edit(self) -> Iterator[OperatorEditInput]:
        while edit := self.pending_edit:
            self.pending_edit = None
            yield edit

    def _merge_inputs(self) -> Generator[StreamInput, None, None]:
        deferred_events: list[Event] = []
        last_frame_index = None
        with closing(self._reader.read_items()) as items:
            for item in items:
                if isinstance(item, Frame):
                    self._advance_head(item)
                    yield FrameInput(item, self._attach_thumbnail(deferred_events))
                    deferred_events.clear()
                elif item is None:
                    yield IdleInput()
                elif item.type == "disconnected":
                    # No frame may follow, so this event cannot wait for one.
                    yield IdleInput(self._attach_thumbnail([item]))
                else:
                    deferred_events.append(item)
                if self.is_stopping:
                    break
                # A command's box cannot be validated until the frame size is known.
                if self._head.position:
                    yield from islice(self.commands.generate_inputs(), self._get_command_limit())
            else:
                if not self._task.source.live:
                    position = self._head.position
                    last_frame_index = position.frame if position else None
                    self._task.check_last_frame(position.frame if position else -1)
                    if position is None:
                        self._reader.warnings.add_warning("empty_range", NO_FRAMES_MESSAGE)
                    yield from self.commands.generate_inputs()
        yield EndInput(last_frame_index)

    def _get_command_limit(self) -> int:
        """Return how many command inputs may precede the source's next item.

        A camera drops frames if a backfill delays it, whereas a backfill only finishes later.
        """
        arrival_time = self._reader.health.arrival_time
        is_lagging = arrival_time is not None and time.time() - arrival_time > LAG_THRESHOLD_SECONDS
        return LAGGING_COMMAND_INPUTS_PER_FRAME if is_lagging else COMMAND_INPUTS_PER_FRAME

    def _advance_head(self, frame: Frame) -> None:
        """Move the read head to `frame`. The first frame also validates the task's starts."""
        task = self._task
        if self._head.position is None:
            task.check_starts((frame.width, frame.height))
            if not task.source.live:
                task.check_first_frame(frame.index)
        self._head.frame = frame
        self._head.position = self._reader.get_position(frame, task.commit_policy.takes_checkpoints)

    def _attach_thumbnail(self, events: Sequence[Event]) -> tuple[Event, ...]:
        """Return the source's `events`, with the whole latest frame as their thumbnail."""
        frame = self._head.frame
        thumbnail = None
        if events and frame and self._task.needs_thumbnails:
            side = max(frame.width, frame.height)
            thumbnail = encode_thumbnail(Window(frame, frame.width / 2, frame.height / 2, side))
        return tuple(event._replace(picture=thumbnail) for event in events)
