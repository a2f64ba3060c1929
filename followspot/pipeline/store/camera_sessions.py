"""What a camera keeps from one connection to the next: its session, and its last snapshot.

A session is a period in which targets continue. It survives a reconnect and a server restart.
"""

import json
from sqlite3 import Connection
from typing import Any, NamedTuple

from followspot.pipeline.store import checkpoints, commands, sources
from followspot.pipeline.store.sources import SourceRecord
from followspot.pipeline.store.sql import MAX_KEY, fetch_value
from followspot.pipeline.stream.results import Snapshot


class StoredSession(NamedTuple):
    """A camera's source and its checkpoint, as of one transaction."""

    source: SourceRecord
    checkpoint: bytes | None
    settings: dict[str, Any] | None
    """The `tracker` and `operators` of the checkpoint, or None if no session is open."""


def get_session(db: Connection, job_number: int) -> StoredSession:
    source = sources.get_source(db, job_number, None)
    text = fetch_value(db, "SELECT session FROM cameras WHERE job = :job", {"job": job_number})
    checkpoint = checkpoints.find_checkpoint(db, source.id)
    return StoredSession(source, checkpoint, text and json.loads(text))


def save_session(db: Connection, job_number: int, camera_settings: dict[str, Any]) -> None:
    """Record that the checkpoint is for the tracker and the operators in `camera_settings`."""
    session = {
        key: camera_settings[key] for key in camera_settings.keys() & {"tracker", "operators"}
    }
    db.execute(
        "UPDATE cameras SET session = :session WHERE job = :job",
        {"job": job_number, "session": json.dumps(session)},
    )


def close_session(db: Connection, source: SourceRecord, checkpoint: bytes | None) -> None:
    """Mark the source as stopped, with the `checkpoint` that the next session starts from."""
    sources.end_source(db, source.id, "stopped", None)
    if checkpoint:
        checkpoints.save_checkpoint(db, source.id, checkpoint)
    commands.mark_commands_done(db, source.id, MAX_KEY)
    db.execute("UPDATE cameras SET session = NULL WHERE job = :job", {"job": source.job})


def save_snapshot(db: Connection, source_id: int, snapshot: Snapshot) -> None:
    db.execute(
        "INSERT OR REPLACE INTO snapshots (source, frame, time, jpeg) "
        "VALUES (:source, :frame, :time, :jpeg)",
        snapshot._asdict() | {"source": source_id},
    )


def find_snapshot(db: Connection, source_id: int) -> Snapshot | None:
    """Return what `save_snapshot` last stored for the source, if any."""
    row = db.execute(
        "SELECT jpeg, snapshots.frame, snapshots.time, origin + snapshots.time AS utc, width, "
        "height FROM snapshots JOIN sources ON id = source WHERE source = :source",
        {"source": source_id},
    ).fetchone()
    if row is None:
        return None
    size = (row["width"], row["height"])
    return Snapshot(row["jpeg"], row["frame"], row["time"], row["utc"], size)
