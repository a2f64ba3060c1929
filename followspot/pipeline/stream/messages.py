"""The messages between a source's loop and its processor. They may cross processes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from followspot.frame import Frame
from followspot.operators.base import Operator
from followspot.operators.source_warnings import SourceWarnings
from followspot.operators.sources.base import SourcePosition
from followspot.pipeline.config.commit_policy import CommitPolicy
from followspot.pipeline.stream.commands import TargetCommand
from followspot.pipeline.stream.given_rows import GivenRow
from followspot.types import Event, Observation, Start


class EncodedState(NamedTuple):
    """A processor's serialized state. Decoding it needs the tracker's and operators' classes."""

    tracking: bytes
    """A `StreamState`."""
    operators: dict[str, bytes]
    """Each operator's state, by operator id."""
    warnings: SourceWarnings = ()


@dataclass(frozen=True, kw_only=True)
class StreamConfig:
    """All that is needed to create a `StreamProcessor`, apart from the model."""

    operators: Mapping[str, Operator] = field(default_factory=dict)
    """By operator id, in the order in which they run."""
    starts: Sequence[Start] = ()
    restored_state: EncodedState | None = None
    """If given, it replaces `starts`."""
    commit_policy: CommitPolicy = field(default_factory=CommitPolicy)
    includes_thumbnails: bool = False
    is_live: bool = False
    reads_ahead: bool = False
    """Whether the inputs pass through `read_ahead`."""
    warns_without_targets: bool = False
    """Whether to warn if no target can start, or if none has started by a recording's end."""


class UpcomingFrame(NamedTuple):
    """A frame that has been read ahead."""

    frame: Frame
    follows_gap: bool = False
    """Whether the source reports a gap before it."""
    is_last: bool = False


@dataclass(slots=True)
class FrameInput:
    """The source's next frame, with the source events that preceded it."""

    frame: Frame
    events: tuple[Event, ...] = ()
    is_checkpoint_due: bool = False
    given_rows: tuple[GivenRow, ...] = ()
    """The results that keyframes determine. They replace the tracker's."""
    upcoming_frames: tuple[UpcomingFrame, ...] = ()
    """The frames, from this one on, that have been read ahead since the previous input."""


@dataclass(slots=True)
class BackfillInput:
    """An earlier frame, replayed for the one target that a command is adding."""

    frame: Frame
    start: Start | None
    """The target's start with its first frame, and None with later ones."""
    is_checkpoint_due: bool = False
    is_reported: bool = True
    """False for a keyframe's target, which has rows in this frame already."""


@dataclass(slots=True)
class CommandInput:
    """A command to apply. Any backfill of its target has finished."""

    command: TargetCommand
    position: SourcePosition | None
    refusal_reason: str | None = None
    """If given, the command is only reported as refused."""


@dataclass(slots=True)
class IdleInput:
    """No frame is available yet. It lets the loop report source events, or stop."""

    events: tuple[Event, ...] = ()
    is_checkpoint_due: bool = False


@dataclass(slots=True, kw_only=True)
class OperatorEditInput(IdleInput):
    """The later inputs are for other operators. See `support_operator_edits`."""

    operators: Mapping[str, Operator]
    """By operator id."""
    is_checkpoint_due: bool = True


@dataclass(slots=True)
class EndInput:
    """The source has ended or was stopped, which ends every target."""

    last_frame_index: int | None = None
    """Given only if a recording was read to its end, and had a frame."""


type StreamInput = FrameInput | BackfillInput | CommandInput | IdleInput | EndInput


class StreamOutput(NamedTuple):
    """The result of one input."""

    observations: list[Observation]
    events: list[Event]
    state: EncodedState | None
    """The state after this input, if a checkpoint is due."""
    warnings: SourceWarnings = ()
    """All of the processor's warnings after this input."""
    earlier_observations: Sequence[Observation] = ()
    """The rows, in frames that have been reported, of targets that were confirmed in this one."""
    is_view_lost: bool = False
    """Whether this input is between a `view_lost` event and its `view_restored`."""
