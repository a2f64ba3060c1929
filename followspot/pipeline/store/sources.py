"""The table `sources`, and `stills`, which holds one image for each source."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from sqlite3 import Connection, Row
from typing import Any, Literal, Self

from followspot.errors import FieldError, NotFoundError
from followspot.operators.base import View
from followspot.operators.source_warnings import SourceWarning, SourceWarnings
from followspot.pipeline.store.checkpoints import find_checkpoint
from followspot.pipeline.store.sql import (
    MAX_LISTED_NAMES,
    NO_LIMIT,
    fetch_value,
    format_column_list,
    format_names,
)
from followspot.pipeline.stream.results import ResultBatch, ResumePoint


@dataclass(frozen=True, slots=True)
class SourceRecord:
    """A row of `sources`. The size, `fps` and `origin` are None until the first frame."""

    id: int
    job: int
    """The job's `number`."""
    name: str
    live: bool
    state: Literal["queued", "running", "writing", "succeeded", "failed", "stopped"]
    error: str | None
    frames: int
    """The number of frames tracked."""
    frame: int | None
    """The index of the last frame tracked."""
    time: float | None
    """The time of the last frame tracked, in seconds."""
    progress: float | None
    dropped_frames: int
    reconnects: int
    width: int | None
    height: int | None
    fps: float | None
    origin: float | None
    """The POSIX time at which `time` is 0, if it is known."""
    identity: str | None
    """The `compute_identity` of a recording's files, once tracking has begun."""
    warnings: SourceWarnings

    @classmethod
    def from_row(cls, row: Row) -> Self:
        warnings = tuple(SourceWarning(**fields) for fields in json.loads(row["warnings"] or "[]"))
        values: dict[str, Any] = dict(row, live=bool(row["live"]), warnings=warnings)
        return cls(**values)


@dataclass(frozen=True, slots=True)
class SourceTotals:
    """Aggregates over the sources of one job."""

    source_count: int
    frames: int
    dropped_frames: int
    live: bool
    """Whether any source is live."""
    progress: float | None
    """The mean over the recordings, or None if there is none."""


_COLUMNS = format_column_list("sources", SourceRecord)


def add_sources(db: Connection, job_number: int, sources: Iterable[tuple[str, bool]]) -> None:
    """Insert a source for each (name, live) pair."""
    db.executemany(
        "INSERT INTO sources (job, name, live) VALUES (:job, :name, :live)",
        ({"job": job_number, "name": name, "live": live} for name, live in sources),
    )


def list_sources(
    db: Connection, job_number: int, name: str | None = None, limit: int = NO_LIMIT
) -> list[SourceRecord]:
    """Return the job's sources in order, or only the one called `name`, which must exist."""
    name_condition = "" if name is None else "AND name = :name"
    cursor = db.execute(
        f"SELECT {_COLUMNS} FROM sources WHERE job = :job {name_condition} "
        "ORDER BY id LIMIT :limit",
        {"job": job_number, "name": name, "limit": limit},
    )
    sources = [SourceRecord.from_row(row) for row in cursor]
    if name is not None and not sources:
        raise _create_unknown_source_error(db, job_number, name)
    return sources


def list_sources_with_warnings(db: Connection, job_number: int, limit: int) -> list[SourceRecord]:
    """Return the job's first `limit` sources that have a warning."""
    cursor = db.execute(
        f"SELECT {_COLUMNS} FROM sources WHERE job = :job AND warnings IS NOT NULL "
        "ORDER BY id LIMIT :limit",
        {"job": job_number, "limit": limit},
    )
    return [SourceRecord.from_row(row) for row in cursor]


def count_sources_with_warnings(db: Connection) -> dict[str, int]:
    """Return the number of sources with a warning by job id, for the jobs that have any."""
    cursor = db.execute(
        "SELECT jobs.id, count(*) AS count FROM sources JOIN jobs ON jobs.number = job "
        "WHERE warnings IS NOT NULL AND NOT is_deleted GROUP BY job"
    )
    return {row["id"]: row["count"] for row in cursor}


def check_source_name(db: Connection, job_number: int | None, name: str) -> None:
    """Raise NotFoundError unless `match_source_ids` finds a source."""
    if not match_source_ids(db, job_number, name, limit=1):
        raise _create_unknown_source_error(db, job_number, name)


def match_source_ids(
    db: Connection, job_number: int | None, name: str | None, limit: int
) -> list[int]:
    """Return the ids of up to `limit` sources that are called `name` or are files under it.

    None matches every job or every name.
    """
    scope = "" if job_number is None else "AND job = :job"
    # The range holds the names that start with "NAME/", because "0" follows "/" in ASCII.
    name_conditions = [
        "sources.name = :name",
        "sources.name > :name || '/' AND sources.name < :name || '0'",
    ]
    query = " UNION ALL ".join(
        "SELECT sources.id FROM sources CROSS JOIN jobs ON number = job "
        f"WHERE NOT is_deleted AND {condition} {scope}"
        for condition in (["TRUE"] if name is None else name_conditions)
    )
    cursor = db.execute(f"{query} LIMIT :limit", {"job": job_number, "name": name, "limit": limit})
    return [row["id"] for row in cursor]


def get_source(db: Connection, job_number: int, name: str | None) -> SourceRecord:
    """Return the source called `name`, or the job's only source if `name` is None."""
    sources = list_sources(db, job_number, name, limit=2)
    if len(sources) > 1:
        raise FieldError("the job has several sources; name one", "source")
    return sources[0]


def list_sources_older_than(db: Connection, utc: float) -> list[tuple[SourceRecord, float | None]]:
    """Return each source that has data from before `utc`, with `utc` as that source's time.

    A recording's data is as old as its job, whenever it was recorded. All of it expires at once,
    so its time is None.
    """
    cursor = db.execute(
        f"SELECT {_COLUMNS} FROM sources JOIN jobs ON jobs.number = sources.job "
        "WHERE NOT is_deleted AND CASE WHEN live THEN origin ELSE finished END < :utc",
        {"utc": utc},
    )
    return [
        (SourceRecord.from_row(row), utc - row["origin"] if row["live"] else None) for row in cursor
    ]


def get_source_totals(db: Connection, job_number: int) -> SourceTotals:
    row = db.execute(
        "SELECT count(*) AS source_count, sum(frames) AS frames, max(live) AS live, "
        "sum(dropped_frames) AS dropped_frames, "
        "avg(CASE WHEN NOT live THEN coalesce(progress, 0) END) AS progress "
        "FROM sources WHERE job = :job",
        {"job": job_number},
    ).fetchone()
    return SourceTotals(**dict(row, live=bool(row["live"])))


def get_source_origin(db: Connection, source_id: int) -> float | None:
    """Return the source's current `origin`, which its first frame sets."""
    query = "SELECT origin FROM sources WHERE id = :source"
    origin: float | None = fetch_value(db, query, {"source": source_id})
    return origin


def get_source_view(db: Connection, source_id: int) -> View | None:
    """Return what `save_view` stored, or None before the first frame."""
    row = db.execute(
        "SELECT width, height, fps, origin, jpeg AS still FROM sources "
        "JOIN stills ON stills.source = sources.id WHERE id = :source",
        {"source": source_id},
    ).fetchone()
    return None if row is None else View(**row)


def begin_source(db: Connection, source_id: int) -> tuple[SourceRecord, ResumePoint | None]:
    """Mark the source and its job as running. Return the source, and its resume point if any."""
    parameters = {"source": source_id}
    row = db.execute(
        f"UPDATE sources SET state = 'running' WHERE id = :source RETURNING {_COLUMNS}", parameters
    ).fetchone()
    source = SourceRecord.from_row(row)
    db.execute("UPDATE jobs SET state = 'running' WHERE number = :job", {"job": source.job})
    checkpoint = find_checkpoint(db, source_id)
    if checkpoint is None:
        return source, None
    return source, ResumePoint(checkpoint, source.frame or 0, source.time or 0.0)


def end_source(db: Connection, source_id: int, state: str, error: str | None) -> None:
    """Set the source's final `state` and delete its checkpoint."""
    parameters = {"source": source_id, "state": state, "error": error}
    db.execute(
        "UPDATE sources SET state = :state, error = coalesce(:error, error), "
        "progress = CASE WHEN :state = 'succeeded' AND NOT live THEN 1 ELSE progress END "
        "WHERE id = :source",
        parameters,
    )
    db.execute("DELETE FROM checkpoints WHERE source = :source", parameters)


def save_view(db: Connection, source_id: int, view: View) -> None:
    """Store the source's size, frame rate and origin, and its first still."""
    parameters = view._asdict() | {"source": source_id}
    db.execute(
        "UPDATE sources SET width = :width, height = :height, fps = :fps, origin = :origin "
        "WHERE id = :source",
        parameters,
    )
    db.execute("INSERT OR IGNORE INTO stills (source, jpeg) VALUES (:source, :still)", parameters)


def save_identity(db: Connection, source_id: int, identity: str) -> None:
    db.execute(
        "UPDATE sources SET identity = :identity WHERE id = :source",
        {"source": source_id, "identity": identity},
    )


def update_source_progress(db: Connection, source_id: int, batch: ResultBatch) -> None:
    """Advance the source's position, counters and warnings to the end of `batch`."""
    last_frame, last_time = batch.last_frame or (None, None)
    warnings = [warning._asdict() for warning in batch.warnings]
    db.execute(
        "UPDATE sources SET frames = frames + :frame_count, frame = coalesce(:frame, frame), "
        "time = coalesce(:time, time), progress = :progress, dropped_frames = :dropped_frames, "
        "reconnects = :reconnects, error = :error, state = :state, warnings = :warnings "
        "WHERE id = :source",
        {
            "source": source_id,
            "frame_count": batch.frame_count,
            "frame": last_frame,
            "time": last_time,
            "progress": batch.health.progress,
            "dropped_frames": batch.health.dropped_frames,
            "reconnects": batch.health.reconnects,
            "error": batch.health.error_message,
            "state": "writing" if batch.has_ended else "running",
            "warnings": json.dumps(warnings) if warnings else None,
        },
    )


def _create_unknown_source_error(
    db: Connection, job_number: int | None, name: str
) -> NotFoundError:
    scope = "" if job_number is None else "AND job = :job"
    cursor = db.execute(
        "SELECT DISTINCT sources.name FROM sources CROSS JOIN jobs ON number = job "
        f"WHERE NOT is_deleted {scope} ORDER BY 1 LIMIT :limit",
        {"job": job_number, "limit": MAX_LISTED_NAMES + 1},
    )
    subject = "no job has a" if job_number is None else "the job has no"
    allowed = format_names([row["name"] for row in cursor])
    return NotFoundError(f"{subject} source {name!r:.120}; allowed: {allowed}", "source")
