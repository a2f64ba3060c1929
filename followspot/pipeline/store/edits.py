"""The transactions that apply a correction to a source's results, and that undo it."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from sqlite3 import Connection
from typing import Any, NamedTuple

from followspot import checkpoint
from followspot.errors import ConflictError
from followspot.io.keyframes import Keyframe
from followspot.pipeline.store import corrections, events, revisions, rows, targets
from followspot.pipeline.store.corrections import CorrectionRecord
from followspot.pipeline.store.sources import SourceRecord
from followspot.pipeline.store.sql import MAX_KEY, convert_to_microseconds
from followspot.types import Event, Observation

UNDO_COMPRESSION_LEVEL = 1


class TrackEdit(NamedTuple):
    """Replaces the rows of `target` from `since` to `until`, inclusive, and all its keyframes."""

    target: str
    since: float
    until: float
    rows: Sequence[Observation]
    keyframes: Sequence[Keyframe]


@dataclass
class ResultChange:
    """All that one correction changes, except for a rename."""

    edits: Sequence[TrackEdit] = ()
    removed_event_ids: list[int] = field(default_factory=list)
    added_events: list[Event] = field(default_factory=list)
    tracked_frame_count: int = 0


class _Selection(NamedTuple):
    """Some rows of a table. An undo record holds it, so `condition` must stay valid SQL."""

    table_name: str
    condition: str
    parameters: Mapping[str, Any]


def apply_correction(
    db: Connection,
    source: SourceRecord,
    correction: CorrectionRecord,
    change: ResultChange,
    planned_keyframes: Sequence[Keyframe],
) -> None:
    """Store `change` and what it replaces, unless the correction has been cancelled."""
    if not corrections.is_correction_pending(db, correction.id):
        return
    revisions.begin_revisions(db, source.id, planned_keyframes)
    request = correction.request
    if request.type == "rename":
        _rename_target(db, source.id, request.target, str(request.name))
    dumps = []
    for edit in change.edits:
        dumps += _apply_edit(db, source.id, edit)
    for event_id in change.removed_event_ids:
        parameters = {"id": event_id}
        dumps.append(_dump_selection(db, _Selection("events", "id = :id", parameters)))
        dumps.append(_dump_selection(db, _Selection("pictures", "event = :id", parameters)))
    events.delete_events(db, change.removed_event_ids)
    added_ids = [events.add_event(db, source.job, source.id, item) for item in change.added_events]
    undo_record = checkpoint.dumps({"dumps": dumps, "added_event_ids": added_ids})
    db.execute(
        "INSERT INTO undo_records (correction, data) VALUES (:id, :data)",
        {"id": correction.id, "data": zlib.compress(undo_record, UNDO_COMPRESSION_LEVEL)},
    )
    db.execute(
        "UPDATE corrections SET state = 'applied', since = :since, until = :until, "
        "tracked_frames = :tracked_frames WHERE id = :id",
        {
            "id": correction.id,
            "since": min((edit.since for edit in change.edits), default=None),
            "until": max((edit.until for edit in change.edits), default=None),
            "tracked_frames": change.tracked_frame_count,
        },
    )
    revisions.increment_revision(db, source.id)


def undo_correction(db: Connection, job_number: int, correction_id: int) -> CorrectionRecord:
    """Restore what the correction replaced, if it was applied. Delete it, and return it."""
    correction = corrections.get_correction(db, job_number, correction_id)
    if not correction.can_undo:
        raise ConflictError(
            "a later correction involves the same target; undo that one first", "correction"
        )
    if correction.state == "applied":
        request = correction.request
        if request.type == "rename":
            _rename_target(db, correction.source_id, str(request.name), request.target)
        query = "SELECT data FROM undo_records WHERE correction = :id"
        (data,) = db.execute(query, {"id": correction_id}).fetchone()
        undo_record = checkpoint.loads(zlib.decompress(data))
        events.delete_events(db, undo_record["added_event_ids"])
        for dump in undo_record["dumps"]:
            _restore_dump(db, dump)
        revisions.increment_revision(db, correction.source_id)
    corrections.delete_correction(db, correction_id)
    return correction


def _rename_target(db: Connection, source_id: int, old_name: str, new_name: str) -> None:
    parameters = {"source": source_id, "old": old_name, "new": new_name}
    for table_name, column in (("targets", "name"), ("events", "target"), ("keyframes", "target")):
        db.execute(
            f"UPDATE {table_name} SET {column} = :new WHERE source = :source AND {column} = :old",
            parameters,
        )


def _apply_edit(db: Connection, source_id: int, edit: TrackEdit) -> list[dict[str, Any]]:
    """Apply `edit`, and return the dumps that restore the state before it."""
    target = targets.find_target(db, source_id, edit.target)
    parameters = {
        "source": source_id,
        "name": edit.target,
        "number": target.number if target else revisions.allocate_target_number(db, source_id),
        "since": convert_to_microseconds(edit.since),
        "until": convert_to_microseconds(edit.until),
    }
    row_condition = "source = :source AND time BETWEEN :since AND :until AND target = :number"
    selections = [
        _Selection("rows", row_condition, parameters),
        _Selection("keyframes", "source = :source AND target = :name", parameters),
        _Selection("targets", "source = :source AND name = :name", parameters),
    ]
    dumps = [_dump_selection(db, selection) for selection in selections]
    for selection in selections:
        _delete_selection(db, selection)
    db.execute(
        "INSERT INTO targets (source, number, name, first) VALUES (:source, :number, :name, 0)",
        parameters,
    )
    rows.add_rows(db, source_id, edit.rows)
    revisions.add_keyframes(db, source_id, edit.keyframes)
    _update_lifetime(db, parameters, target)
    return dumps


def _update_lifetime(
    db: Connection, parameters: Mapping[str, Any], previous: targets.TargetRecord | None
) -> None:
    """Set the edited target's `first` and `last` from its rows. Delete it if it has none."""
    since = parameters["since"]
    until = parameters["until"]
    if previous:
        since = min(since, previous.first)
        until = max(until, MAX_KEY if previous.last is None else previous.last)
    query = (
        "SELECT time FROM rows WHERE source = :source AND time BETWEEN :since AND :until "
        "AND target = :number ORDER BY time"
    )
    db.execute(
        f"UPDATE targets SET first = coalesce(({query} LIMIT 1), 0), last = ({query} DESC LIMIT 1) "
        "WHERE source = :source AND number = :number",
        {**parameters, "since": since, "until": until},
    )
    db.execute(
        "DELETE FROM targets WHERE source = :source AND number = :number AND last IS NULL",
        parameters,
    )


def _dump_selection(db: Connection, selection: _Selection) -> dict[str, Any]:
    """Return `selection` with its rows. Columns are named, so that a later schema can add some."""
    table_name, condition, parameters = selection
    cursor = db.execute(f"SELECT * FROM {table_name} WHERE {condition}", parameters)
    return {
        "selection": list(selection),
        "columns": [description[0] for description in cursor.description],
        "values": list(map(list, cursor)),
    }


def _delete_selection(db: Connection, selection: _Selection) -> None:
    table_name, condition, parameters = selection
    db.execute(f"DELETE FROM {table_name} WHERE {condition}", parameters)


def _restore_dump(db: Connection, dump: Mapping[str, Any]) -> None:
    selection = _Selection(*dump["selection"])
    _delete_selection(db, selection)
    columns = dump["columns"]
    db.executemany(
        f"INSERT INTO {selection.table_name} ({', '.join(columns)}) "
        f"VALUES ({', '.join('?' for _ in columns)})",
        dump["values"],
    )
