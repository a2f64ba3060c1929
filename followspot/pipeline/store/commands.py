"""The table `orders`: commands that add a target to a running source, or drop one."""

from sqlite3 import Connection, Row

from followspot.pipeline.store.corrections import decode_box, encode_box
from followspot.pipeline.store.sql import fetch_value
from followspot.pipeline.stream.commands import TargetCommand
from followspot.types import Box


def add_command(
    db: Connection,
    source_id: int,
    target: str,
    box: Box | None,
    frame: int,
    is_keyframe: bool = False,
) -> TargetCommand:
    """Append a command with these fields of `TargetCommand`, and return it."""
    command = TargetCommand(get_next_command_number(db, source_id), target, box, frame, is_keyframe)
    db.execute(
        "INSERT INTO orders (source, number, target, frame, x, y, w, h, is_keyframe) "
        "VALUES (:source, :number, :target, :frame, :x, :y, :w, :h, :is_keyframe)",
        {"source": source_id, **command._asdict(), **encode_box(box)},
    )
    return command


def get_next_command_number(db: Connection, source_id: int) -> int:
    query = "SELECT coalesce(max(number), 0) + 1 FROM orders WHERE source = :source"
    return int(fetch_value(db, query, {"source": source_id}))


def list_pending_commands(db: Connection, source_id: int) -> list[TargetCommand]:
    """Return, in order, the commands that the source's checkpoint does not include."""
    cursor = db.execute(
        "SELECT number, target, frame, x, y, w, h, is_keyframe FROM orders "
        "WHERE source = :source AND NOT is_done ORDER BY number",
        {"source": source_id},
    )
    return [_build_command(row) for row in cursor]


def mark_commands_done(db: Connection, source_id: int, last_number: int) -> None:
    """Mark the commands up to and including `last_number` as applied."""
    db.execute(
        "UPDATE orders SET is_done = 1 WHERE source = :source AND number <= :last AND NOT is_done",
        {"source": source_id, "last": last_number},
    )


def _build_command(row: Row) -> TargetCommand:
    return TargetCommand(
        number=row["number"],
        target=row["target"],
        box=decode_box(row),
        frame=row["frame"],
        is_keyframe=bool(row["is_keyframe"]),
    )
