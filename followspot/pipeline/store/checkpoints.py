"""The tables `checkpoints` and `partial_checkpoints`, which hold one blob for each source."""

from sqlite3 import Connection

from followspot.pipeline.stream.partial_checkpoints import merge_checkpoints


def find_checkpoint(db: Connection, source_id: int) -> bytes | None:
    """Return the source's latest checkpoint, in full, if it has one."""
    row = db.execute(
        "SELECT checkpoints.state, partial_checkpoints.state FROM checkpoints "
        "LEFT JOIN partial_checkpoints USING (source) WHERE source = :source",
        {"source": source_id},
    ).fetchone()
    return None if row is None else merge_checkpoints(*row)


def save_checkpoint(db: Connection, source_id: int, checkpoint: bytes) -> None:
    """Replace the source's checkpoint. A trigger deletes its partial checkpoint."""
    db.execute(
        "INSERT INTO checkpoints (source, state) VALUES (:source, :state) "
        "ON CONFLICT DO UPDATE SET state = :state",
        {"source": source_id, "state": checkpoint},
    )


def save_partial_checkpoint(db: Connection, source_id: int, checkpoint: bytes) -> None:
    db.execute(
        "INSERT OR REPLACE INTO partial_checkpoints (source, state) VALUES (:source, :state)",
        {"source": source_id, "state": checkpoint},
    )
