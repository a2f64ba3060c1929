"""The table `corrections`: each requested change to a source's results, and its outcome."""

import time
from dataclasses import dataclass
from sqlite3 import Connection, Row
from typing import Literal, NamedTuple

from followspot.errors import BusyError, NotFoundError
from followspot.pipeline.store.sql import fetch_value
from followspot.types import Box

MAX_PENDING_CORRECTIONS = 1000
"""In one source."""

CorrectionType = Literal["keyframe", "rename", "merge", "split", "delete"]
CorrectionState = Literal["pending", "applied", "failed"]

_SELECT = """
SELECT corrections.*, sources.name AS source_name, NOT EXISTS (
    SELECT 1 FROM corrections AS later
    WHERE later.source = corrections.source AND later.id > corrections.id
    AND later.state != 'failed' AND corrections.state = 'applied' AND (
        later.target IN (corrections.target, corrections.name, corrections.other)
        OR later.name IN (corrections.target, corrections.name, corrections.other)
        OR later.other IN (corrections.target, corrections.name, corrections.other)
    )
) AS can_undo FROM corrections CROSS JOIN sources ON sources.id = corrections.source
"""


class CorrectionRequest(NamedTuple):
    """A change to the target called `target`."""

    type: CorrectionType
    target: str
    frame: int | None = None
    """Of a keyframe, or the first that a split moves."""
    box: Box | None = None
    name: str | None = None
    """The new name, in a rename or a split."""
    other: str | None = None
    """The target that a merge absorbs."""
    tracks_backward: bool = False
    creates_target: bool = False


@dataclass(frozen=True, slots=True)
class CorrectionRecord:
    """A row of `corrections`."""

    id: int
    source_id: int
    source_name: str
    state: CorrectionState
    created: float
    request: CorrectionRequest
    since: float | None
    until: float | None
    tracked_frames: int
    error: str | None
    can_undo: bool
    """False while a later correction involves one of its targets."""


def add_correction(db: Connection, source_id: int, request: CorrectionRequest) -> int:
    """Insert a pending correction and return its id, or raise BusyError."""
    if count_pending_corrections(db, source_id) >= MAX_PENDING_CORRECTIONS:
        raise BusyError(f"{MAX_PENDING_CORRECTIONS} corrections are already pending")
    values = request._asdict() | {"source": source_id, "created": time.time()}
    del values["box"]
    values |= encode_box(request.box)
    placeholders = ", ".join(f":{name}" for name in values)
    query = f"INSERT INTO corrections ({', '.join(values)}) VALUES ({placeholders}) RETURNING id"
    return int(fetch_value(db, query, values))


def count_pending_corrections(db: Connection, source_id: int) -> int:
    query = "SELECT count(*) FROM corrections WHERE source = :source AND state = 'pending'"
    return int(fetch_value(db, query, {"source": source_id}))


def get_correction(db: Connection, job_number: int, correction_id: int) -> CorrectionRecord:
    """Return one of the job's corrections, or raise NotFoundError."""
    row = db.execute(
        f"{_SELECT} WHERE corrections.id = :id AND job = :job",
        {"id": correction_id, "job": job_number},
    ).fetchone()
    if row is None:
        raise NotFoundError(f"the job has no correction {correction_id}", "correction")
    return _build_record(row)


def list_corrections(
    db: Connection, job_number: int, source_id: int | None, before_id: int, limit: int
) -> list[CorrectionRecord]:
    """Return up to `limit` corrections of the job or of one source, the newest first."""
    cursor = db.execute(
        f"{_SELECT} WHERE corrections.id IN (SELECT corrections.id FROM sources "
        "CROSS JOIN corrections ON source = sources.id WHERE job = :job "
        "AND source = coalesce(:source, source) AND corrections.id < :before "
        "ORDER BY 1 DESC LIMIT :limit) ORDER BY corrections.id DESC",
        {"job": job_number, "source": source_id, "before": before_id, "limit": limit},
    )
    return [_build_record(row) for row in cursor]


def find_next_correction(db: Connection, source_id: int) -> CorrectionRecord | None:
    """Return the source's oldest pending correction."""
    row = db.execute(
        f"{_SELECT} WHERE source = :source AND corrections.state = 'pending' "
        "ORDER BY corrections.id LIMIT 1",
        {"source": source_id},
    ).fetchone()
    return None if row is None else _build_record(row)


def is_correction_pending(db: Connection, correction_id: int) -> bool:
    """Return False once it is applied, failed or cancelled, or its job is deleted."""
    query = (
        "SELECT 1 FROM corrections JOIN sources ON sources.id = source "
        "JOIN jobs ON jobs.number = job "
        "WHERE corrections.id = :id AND corrections.state = 'pending' AND NOT is_deleted"
    )
    return fetch_value(db, query, {"id": correction_id}) is not None


def list_unfinished_sources(db: Connection) -> list[tuple[str, str]]:
    """Return the job id and name of each source with a pending correction or outdated files."""
    cursor = db.execute(
        "SELECT jobs.id, sources.name FROM sources JOIN jobs ON jobs.number = job "
        "WHERE NOT is_deleted AND sources.id IN ("
        "SELECT source FROM corrections WHERE state = 'pending' "
        "UNION SELECT source FROM revisions WHERE exported_revision < revision)"
    )
    return [(row["id"], row["name"]) for row in cursor]


def mark_correction_failed(db: Connection, correction_id: int, error: str) -> None:
    db.execute(
        "UPDATE corrections SET state = 'failed', error = :error WHERE id = :id",
        {"id": correction_id, "error": error},
    )


def delete_correction(db: Connection, correction_id: int) -> None:
    """Delete the correction and its undo record, without reverting anything."""
    db.execute("DELETE FROM corrections WHERE id = :id", {"id": correction_id})


def encode_box(box: Box | None) -> dict[str, float | None]:
    """Return the values of the columns `x`, `y`, `w` and `h`."""
    return dict.fromkeys(Box._fields) if box is None else box._asdict()


def decode_box(row: Row) -> Box | None:
    """Reverse `encode_box`."""
    return None if row["x"] is None else Box(*(row[name] for name in Box._fields))


def _build_record(row: Row) -> CorrectionRecord:
    request = CorrectionRequest(
        type=row["type"],
        target=row["target"],
        frame=row["frame"],
        box=decode_box(row),
        name=row["name"],
        other=row["other"],
        tracks_backward=bool(row["tracks_backward"]),
        creates_target=bool(row["creates_target"]),
    )
    return CorrectionRecord(
        id=row["id"],
        source_id=row["source"],
        source_name=row["source_name"],
        state=row["state"],
        created=row["created"],
        request=request,
        since=row["since"],
        until=row["until"],
        tracked_frames=row["tracked_frames"],
        error=row["error"],
        can_undo=bool(row["can_undo"]),
    )
