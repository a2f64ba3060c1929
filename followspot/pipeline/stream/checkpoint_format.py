"""The format of a source's whole checkpoint, and its upgrades.

Reading it imports no tracker or operator class: their state stays bytes until a `StreamProcessor`
decodes it. To change the format, append a function to `_UPGRADES`. A change within one `@saved`
class needs only that class's own upgrade.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from followspot import checkpoint
from followspot.checkpoint import Fields, RawRecord
from followspot.operators.base import Finder, Operator
from followspot.operators.source_warnings import SourceWarning, SourceWarnings
from followspot.operators.sources.base import SourcePosition
from followspot.pipeline.stream.messages import EncodedState

CHECKPOINT_TAG = "stream"


class StreamCursor(NamedTuple):
    """How far the loop has advanced through a source's frames and commands."""

    position: SourcePosition | None = None
    """Of the last frame, or None before the first."""
    last_command_number: int = 0
    backfill_frame: int | None = None
    """The last frame replayed for the next command, or None if no backfill is in progress."""
    reader_warnings: SourceWarnings = ()


class StreamCheckpoint(NamedTuple):
    """The loop's cursor and the processor's state, as of the same input."""

    cursor: StreamCursor
    state: EncodedState


def encode_checkpoint(cursor: StreamCursor, state: EncodedState) -> bytes:
    """Serialize a checkpoint in the current version."""
    fields = {
        "position": cursor.position,
        "last_command_number": cursor.last_command_number,
        "backfill_frame": cursor.backfill_frame,
        "tracking_state": state.tracking,
        "operator_states": state.operators,
        "reader_warnings": [warning._asdict() for warning in cursor.reader_warnings],
        "processor_warnings": [warning._asdict() for warning in state.warnings],
    }
    return checkpoint.dumps(RawRecord(CHECKPOINT_TAG, fields, CHECKPOINT_VERSION))


def decode_checkpoint(data: bytes, operators: Mapping[str, Operator]) -> StreamCheckpoint:
    """Deserialize a checkpoint of any released version. `operators` are the task's, by id."""
    record: RawRecord = checkpoint.loads_raw(data)
    checkpoint.check_version(record.tag, record.version, CHECKPOINT_VERSION)
    fields = record.fields
    for upgrade in _UPGRADES[record.version - 1 :]:
        fields = upgrade(fields, operators)
    # The position is the only record that is built here.
    position = checkpoint.loads(checkpoint.dumps(fields["position"]))
    reader_warnings = _decode_warnings(fields.get("reader_warnings", ()))
    processor_warnings = _decode_warnings(fields.get("processor_warnings", ()))
    return StreamCheckpoint(
        StreamCursor(
            position, fields["last_command_number"], fields["backfill_frame"], reader_warnings
        ),
        EncodedState(fields["tracking_state"], fields["operator_states"], processor_warnings),
    )


def _decode_warnings(records: Iterable[Fields]) -> SourceWarnings:
    return tuple(SourceWarning(**record) for record in records)


def _upgrade_version_1(fields: Fields, operators: Mapping[str, Operator]) -> Fields:
    """Separate the cursor from the state, and replace operator indices with ids.

    A version-1 job's document could not be edited, so `operators` has the stored order.
    """
    finder_ids = [key for key, operator in operators.items() if isinstance(operator, Finder)]
    for track in fields["association"].fields["tracks"].values():
        track.fields["finder"] = finder_ids[track.fields["finder"]]
    tracking_fields = {
        "scene": fields["scene"],
        "backfill_scene": fields["late"],
        "lifecycle": fields["lives"],
        "association": fields["association"],
    }
    return {
        "position": fields["place"],
        "last_command_number": fields["orders_done"],
        "backfill_frame": fields["late_frame"] if fields["late_frame"] >= 0 else None,
        "tracking_state": checkpoint.dumps(RawRecord("stream.state", tracking_fields)),
        "operator_states": {
            operator_id: checkpoint.dumps(state)
            for operator_id, state in zip(operators, fields["operators"], strict=True)
        },
    }


_UPGRADES: tuple[Callable[[Fields, Mapping[str, Operator]], Fields], ...] = (_upgrade_version_1,)
CHECKPOINT_VERSION = 1 + len(_UPGRADES)
