"""Turning queued commands into inputs, with a backfill for each target that starts in the past."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from followspot.errors import InputError
from followspot.frame import Frame
from followspot.operators.sources.base import SourcePosition, SourceReader
from followspot.pipeline.stream.commands import TargetCommand
from followspot.pipeline.stream.messages import BackfillInput, CommandInput, IdleInput, StreamInput
from followspot.types import Start


@dataclass
class ReadHead:
    """The latest frame that was read. After a resume there is a position but no frame yet."""

    position: SourcePosition | None
    frame: Frame | None = None


class CommandQueue:
    """Issues commands in order, each once. It owns the command number and the backfill frame."""

    def __init__(
        self,
        reader: SourceReader,
        head: ReadHead,
        last_command_number: int,
        backfill_frame: int | None,
    ) -> None:
        self.last_command_number = last_command_number
        self.backfill_frame = backfill_frame
        self._reader = reader
        self._head = head
        self._commands: deque[TargetCommand] = deque()
        self._current_inputs: Iterator[StreamInput] | None = None

    def add_command(self, command: TargetCommand) -> None:
        """Queue `command`, unless it is a repeat. A supervisor resends it until a checkpoint."""
        newest_number = self._commands[-1].number if self._commands else self.last_command_number
        if command.number > newest_number:
            self._commands.append(command)

    def generate_inputs(self) -> Iterator[StreamInput]:
        """Yield the queued commands' inputs. If the caller stops early, the next call continues."""
        while self._commands:
            if self._current_inputs is None:
                self._current_inputs = self._generate_command_inputs(self._commands[0])
            message = next(self._current_inputs)
            if isinstance(message, CommandInput):
                self.last_command_number = self._commands.popleft().number
                self.backfill_frame = None
                self._current_inputs = None
            yield message

    def _generate_command_inputs(self, command: TargetCommand) -> Iterator[StreamInput]:
        """Yield any backfill that `command` needs, and then exactly one `CommandInput`."""
        refusal_reason = None
        try:
            if (start := command.start) and (position := self._head.position):
                start.get_validated_box(*position.size)
                if start.frame <= position.frame:
                    yield from self._backfill_target(start, is_reported=not command.is_keyframe)
        except InputError as error:
            # A target that already has rows is kept, although its backfill is incomplete.
            if self.backfill_frame is None or command.is_keyframe:
                refusal_reason = str(error)
            else:
                self._reader.warnings.add_warning(
                    f"backfill:{command.target}",
                    f"target {command.target!r} has no rows from frame {self.backfill_frame + 1} "
                    f"to frame {self._get_head_index()}: {error}",
                )
        yield CommandInput(command, self._head.position, refusal_reason)

    def _backfill_target(self, start: Start, *, is_reported: bool) -> Iterator[StreamInput]:
        """Replay frames from `start` up to the read head, which advances between the inputs."""
        while self.backfill_frame is None or self.backfill_frame < self._get_head_index():
            previous_backfill_frame = self.backfill_frame
            for frame in self._replay_frames(start):
                if frame is None:
                    yield IdleInput()
                elif frame.index > self._get_head_index():
                    return
                elif self.backfill_frame is None:
                    self.backfill_frame = frame.index
                    yield BackfillInput(frame, start, is_reported=is_reported)
                elif frame.index > self.backfill_frame:
                    self.backfill_frame = frame.index
                    yield BackfillInput(frame, None, is_reported=is_reported)
            if self.backfill_frame == previous_backfill_frame:
                return

    def _replay_frames(self, start: Start) -> Iterable[Frame | None]:
        """Return the frames from where the backfill of `start` has reached."""
        if self.backfill_frame is not None:
            return self._reader.replay_frames(max(start.frame, self.backfill_frame))
        if self._head.frame and self._head.frame.index == start.frame:
            return [self._head.frame]
        return self._reader.replay_frames(start.frame)

    def _get_head_index(self) -> int:
        assert self._head.position is not None
        return self._head.position.frame
