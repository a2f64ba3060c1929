"""A source's tracking state, as a checkpoint stores it."""

from dataclasses import dataclass, field
from typing import Any

from followspot.checkpoint import saved
from followspot.operators.analytics.lifecycle import LifecycleMonitor
from followspot.operators.detection.association_state import Association
from followspot.pipeline.stream.automatic_targets import LookaheadState
from followspot.pipeline.stream.gaps import GapDetector
from followspot.pipeline.stream.given_rows import GivenTargets
from followspot.trackers.base import Scene


@saved("stream.state")
@dataclass
class StreamState:
    """A source's targets, and all that is tracked about them outside the operators."""

    scene: Scene[Any]
    backfill_scene: Scene[Any] = field(default_factory=Scene)
    """Holds the target that is being backfilled, until its command is applied."""
    lifecycle: LifecycleMonitor = field(default_factory=LifecycleMonitor)
    association: Association = field(default_factory=Association)
    gap_detector: GapDetector = field(default_factory=GapDetector)
    backfill_gap_detector: GapDetector = field(default_factory=GapDetector)
    has_started_target: bool = True
    """The default is for checkpoints that did not record it."""
    given_targets: GivenTargets = field(default_factory=GivenTargets)
    lookahead: LookaheadState = field(default_factory=LookaheadState)
    is_view_lost: bool = False
    """Whether the last `view_lost` event has had no `view_restored`."""
