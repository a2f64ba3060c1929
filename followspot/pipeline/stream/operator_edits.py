"""Changing a source's operators while it runs, and carrying its state over to the new ones."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace

from followspot import checkpoint
from followspot.operators.analytics.line import Line
from followspot.operators.analytics.zone import Zone
from followspot.operators.base import Analytic, Operator
from followspot.operators.detection.detector_finder import DetectorFinder
from followspot.operators.detection.motion import Motion
from followspot.pipeline.stream.backend import TrackedSteps, TrackingBackend
from followspot.pipeline.stream.final_events import decode_lifecycle
from followspot.pipeline.stream.messages import (
    EncodedState,
    OperatorEditInput,
    StreamConfig,
    StreamInput,
)
from followspot.types import Event


def support_operator_edits(backend: TrackingBackend) -> TrackingBackend:
    """Return a backend that restores a new processor after each `OperatorEditInput`."""

    def track_stream(config: StreamConfig, messages: Iterable[StreamInput]) -> TrackedSteps:
        remaining_messages = iter(messages)
        is_edited = True
        while is_edited:
            is_edited = False
            with closing(backend(config, _read_through_edit(remaining_messages))) as results:
                for message, output in results:
                    if not isinstance(message, OperatorEditInput):
                        yield message, output
                        continue
                    assert output.state is not None
                    state, events = migrate_state(output.state, config.operators, message.operators)
                    config = replace(config, operators=message.operators, restored_state=state)
                    is_edited = True
                    yield message, output._replace(events=output.events + events, state=state)

    return track_stream


def migrate_state(
    state: EncodedState,
    old_operators: Mapping[str, Operator],
    new_operators: Mapping[str, Operator],
) -> tuple[EncodedState, list[Event]]:
    """Return `state` for `new_operators`, and the final events of the analytics that it drops.

    The operators are by id. Targets are unaffected, so this needs no model.
    """
    if old_operators == new_operators:
        return state, []
    kept_states = {}
    events: list[Event] = []
    for operator_id, encoded_state in state.operators.items():
        old_operator = old_operators.get(operator_id)
        if old_operator is None or _can_keep_state(old_operator, new_operators.get(operator_id)):
            kept_states[operator_id] = encoded_state
        elif isinstance(old_operator, Analytic):
            operator_state = checkpoint.loads(encoded_state)
            for target in decode_lifecycle(state).targets.values():
                final_events = old_operator.end(operator_state, target.last_observation)
                events += [event._replace(picture=target.thumbnail) for event in final_events]
    # The new processor reports again the warnings that still apply.
    return state._replace(operators=kept_states, warnings=()), events


def _can_keep_state(old_operator: Operator, new_operator: Operator | None) -> bool:
    """Return whether the state of `old_operator` has the same meaning for `new_operator`."""
    if isinstance(old_operator, Line) and isinstance(new_operator, Line):
        # Otherwise a line that is moved past a target would count it as crossing.
        is_same_segment = old_operator.points == new_operator.points
        return is_same_segment and old_operator.anchor == new_operator.anchor
    if isinstance(new_operator, Zone | Motion | DetectorFinder):
        # A target that is still inside a reshaped zone continues its visit.
        return True
    return old_operator == new_operator


def _read_through_edit(messages: Iterator[StreamInput]) -> Iterator[StreamInput]:
    """Yield `messages` up to and including the first `OperatorEditInput`."""
    for message in messages:
        yield message
        if isinstance(message, OperatorEditInput):
            return
