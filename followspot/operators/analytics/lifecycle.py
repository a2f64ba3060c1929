"""The lifecycle events that every target has: started, lost, found and ended."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field

from followspot.checkpoint import rename_fields, saved
from followspot.types import Box, Event, Observation


@saved(
    "life",
    rename_fields(
        last="last_observation", box="last_box", seen_at="last_visible_time", picture="thumbnail"
    ),
)
@dataclass
class LifecycleState:
    """What was last reported about one target."""

    last_observation: Observation
    last_box: Box
    """From the last observation that had a box, at `last_visible_time`."""
    last_visible_time: float
    thumbnail: bytes | None = None
    """Of the target's latest event. Its final events reuse it, since they have no frame."""


@saved("lives", rename_fields(by_name="targets"))
@dataclass
class LifecycleMonitor:
    """Detects changes in the visibility of one source's targets."""

    targets: dict[str, LifecycleState] = field(default_factory=dict)

    def observe(self, observations: Sequence[Observation]) -> Iterator[Event]:
        """Yield the `started`, `lost` and `found` events of one frame's observations."""
        for observation in observations:
            state = self.targets.get(observation.target)
            box = observation.box
            if state is None:
                if box:
                    state = LifecycleState(observation, box, observation.time)
                    self.targets[observation.target] = state
                    yield Event.of("started", observation, box.foot)
                continue
            was_visible = state.last_observation.box is not None
            if box:
                if not was_visible:
                    lost_seconds = observation.time - state.last_visible_time
                    yield Event.of("found", observation, box.foot, seconds=lost_seconds)
                state.last_box = box
                state.last_visible_time = observation.time
            elif was_visible:
                yield Event.of("lost", observation, state.last_box.foot)
            state.last_observation = observation

    def pop_ended_targets(self, active_names: Container[str]) -> list[LifecycleState]:
        """Remove and return the state of each target that is not in `active_names`."""
        return [self.targets.pop(name) for name in list(self.targets) if name not in active_names]
