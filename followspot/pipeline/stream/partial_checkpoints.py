"""The small checkpoints that accompany a camera's events, between two full ones.

An event must be committed with the state that keeps it from repeating: the lifecycle, the
association, the analytics and the set of targets. That is small. The tracker's state of each target
and the finders' backgrounds are large, and a resumed camera can use older ones, since it starts
with a gap. So a partial checkpoint omits those that the last full checkpoint has.
"""

from collections.abc import Mapping

from followspot import checkpoint
from followspot.checkpoint import RawRecord
from followspot.operators.base import Analytic, Operator, Step
from followspot.pipeline.config.commit_policy import CAMERA_CHECKPOINT_INTERVAL_SECONDS

MIN_OMITTED_STATE_BYTES = 64 * 1024
"""A finder's smaller state is always included."""


class CheckpointReducer:
    """Converts one camera's checkpoints, in order, to partial ones where that is safe."""

    def __init__(self) -> None:
        self._base_time: float | None = None
        """The source time of the last full checkpoint, or None if the next must be full."""
        self._base_command_number = 0
        self._base_target_names: set[str] = set()

    def reduce_checkpoint(
        self, data: bytes, step: Step, operators: Mapping[str, Operator]
    ) -> bytes | None:
        """Return the partial form of `step`'s checkpoint, or None if it must be stored in full."""
        record: RawRecord = checkpoint.loads_raw(data)
        fields = record.fields
        tracking: RawRecord = checkpoint.loads_raw(fields["tracking_state"])
        targets = _get_targets(tracking)
        if not self._can_be_partial(record, step):
            self._base_time = step.frame.time if step.frame else None
            self._base_command_number = fields["last_command_number"]
            # A candidate's state changes when it is confirmed, so only reported targets count.
            self._base_target_names = targets.keys() & {row.target for row in step.observations}
            return None
        for name in targets.keys() & self._base_target_names:
            targets[name] = None
        fields["tracking_state"] = checkpoint.dumps(tracking)
        states = fields["operator_states"]
        for operator_id, operator in operators.items():
            # An edit can add an operator between a step's earlier rows and its checkpoint.
            is_large = len(states.get(operator_id, b"")) >= MIN_OMITTED_STATE_BYTES
            if is_large and not isinstance(operator, Analytic):
                states[operator_id] = None
        return checkpoint.dumps(record)

    def _can_be_partial(self, record: RawRecord, step: Step) -> bool:
        if self._base_time is None or step.frame is None or not step.events:
            return False
        return (
            step.frame.time - self._base_time < CAMERA_CHECKPOINT_INTERVAL_SECONDS
            and record.fields["last_command_number"] == self._base_command_number
            # An event without a target can come from a finder, whose state then records it.
            and all(event.target is not None for event in step.events)
        )


def merge_checkpoints(base: bytes, partial: bytes | None) -> bytes:
    """Return the full checkpoint that `partial`, if there is one, forms with the earlier `base`."""
    if partial is None:
        return base
    base_fields = checkpoint.loads_raw(base).fields
    base_targets = _get_targets(checkpoint.loads_raw(base_fields["tracking_state"]))
    record: RawRecord = checkpoint.loads_raw(partial)
    tracking: RawRecord = checkpoint.loads_raw(record.fields["tracking_state"])
    _fill_omitted(_get_targets(tracking), base_targets)
    _fill_omitted(record.fields["operator_states"], base_fields["operator_states"])
    record.fields["tracking_state"] = checkpoint.dumps(tracking)
    return checkpoint.dumps(record)


def _get_targets(tracking: RawRecord) -> dict[str, object]:
    targets: dict[str, object] = tracking.fields["scene"].fields["targets"]
    return targets


def _fill_omitted(values: dict[str, object], base_values: Mapping[str, object]) -> None:
    values |= {key: base_values[key] for key, value in values.items() if value is None}
