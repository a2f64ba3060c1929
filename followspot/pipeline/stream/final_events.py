"""The final events of targets, from a processor's state or from a checkpoint."""

from collections import deque
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from math import inf

from followspot import checkpoint
from followspot.operators.analytics.lifecycle import LifecycleMonitor
from followspot.operators.base import Analytic, Operator, State
from followspot.pipeline.stream.messages import EncodedState
from followspot.types import Event, Observation


def end_targets(
    lifecycle: LifecycleMonitor,
    analytics: Sequence[tuple[Analytic, State]],
    active_names: Container[str],
) -> list[Event]:
    """End each of `lifecycle`'s targets that is not in `active_names`, and return their events."""
    events = []
    for target in lifecycle.pop_ended_targets(active_names):
        observation = target.last_observation
        final_events = [
            event for analytic, state in analytics for event in analytic.end(state, observation)
        ]
        final_events.append(Event.of("ended", observation, target.last_box.foot))
        events += [event._replace(picture=target.thumbnail) for event in final_events]
    return events


def decode_lifecycle(state: EncodedState) -> LifecycleMonitor:
    """Return what `state` last reported about each target, without decoding the tracker's state."""
    record = checkpoint.loads_raw(state.tracking).fields["lifecycle"]
    lifecycle: LifecycleMonitor = checkpoint.loads(checkpoint.dumps(record))
    return lifecycle


def create_final_events(
    state: EncodedState,
    operators: Mapping[str, Operator],
    read_rows_after: Callable[[float], Iterable[Observation]],
) -> list[Event]:
    """Return the events that end every target in a checkpoint's `state`. This needs no model.

    A camera's rows can be ahead of its checkpoint. `read_rows_after` returns the stored rows that
    follow a source time, so that each target ends at its last row.
    """
    lifecycle = decode_lifecycle(state)
    last_frames = {name: item.last_observation.frame for name, item in lifecycle.targets.items()}
    if not last_frames:
        return []
    start_time = min(item.last_observation.time for item in lifecycle.targets.values())
    later_rows = [
        row for row in read_rows_after(start_time) if row.frame > last_frames.get(row.target, inf)
    ]
    # These yield no event, because any event would have forced a later checkpoint.
    deque(lifecycle.observe(later_rows), maxlen=0)
    analytics = [
        (operator, checkpoint.loads(state.operators[operator_id]))
        for operator_id, operator in operators.items()
        if isinstance(operator, Analytic) and operator_id in state.operators
    ]
    return end_targets(lifecycle, analytics, ())
