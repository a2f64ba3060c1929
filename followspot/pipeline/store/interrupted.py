"""The query for a source whose tracking was interrupted before its end."""

from sqlite3 import Connection

from followspot.pipeline.store import checkpoints, sources
from followspot.pipeline.store.sources import SourceRecord


def find_interrupted_source(db: Connection, source_id: int) -> tuple[SourceRecord, bytes] | None:
    """Return the source and its checkpoint, or None if tracking has not begun or has ended."""
    row = db.execute(
        "SELECT job, name FROM sources WHERE id = :source AND state = 'running'",
        {"source": source_id},
    ).fetchone()
    if row is None or (checkpoint := checkpoints.find_checkpoint(db, source_id)) is None:
        return None
    return sources.get_source(db, row["job"], row["name"]), checkpoint
