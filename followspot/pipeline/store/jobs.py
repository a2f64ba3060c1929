"""The table `jobs`, and `documents`, which holds each job's pipeline."""

import json
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from sqlite3 import Connection, Row
from typing import Any, Literal, Self

from followspot.errors import ConflictError, NotFoundError
from followspot.pipeline.store import deliveries, sources
from followspot.pipeline.store.deliveries import ReceiverRecord
from followspot.pipeline.store.sources import SourceRecord, SourceTotals
from followspot.pipeline.store.sql import (
    NO_LIMIT,
    UNFINISHED_STATES,
    fetch_value,
    format_column_list,
)

MAX_SOURCES_WITH_WARNINGS = 20

JobState = Literal["queued", "running", "succeeded", "failed", "stopped"]


@dataclass(frozen=True, slots=True)
class JobRecord:
    """A row of `jobs`."""

    number: int
    """The primary key, which other tables refer to."""
    id: str
    """The identifier in the REST API."""
    name: str
    state: JobState
    error: str | None
    created: float
    """POSIX seconds, as is `finished`."""
    finished: float | None
    is_stopping: bool
    is_camera: bool = False
    """Whether it holds a camera's history. It then never ends, and is not listed as a job."""

    @classmethod
    def from_row(cls, row: Row) -> Self:
        values: dict[str, Any] = dict(
            row, is_stopping=bool(row["is_stopping"]), is_camera=bool(row["is_camera"])
        )
        return cls(**values)


@dataclass(frozen=True, slots=True)
class JobSummary:
    """A job and its sources, read in one transaction."""

    job: JobRecord
    totals: SourceTotals
    sources: list[SourceRecord]
    sources_with_warnings: list[SourceRecord]
    """The first MAX_SOURCES_WITH_WARNINGS of them."""
    receivers: list[ReceiverRecord]


_COLUMNS = format_column_list("jobs", JobRecord)
_IS_LISTED = "NOT is_deleted AND NOT is_camera"


def create_job(
    db: Connection,
    job_id: str,
    name: str,
    document: Any,
    idempotency_key: str | None,
    job_sources: Iterable[tuple[str, bool]],
) -> JobRecord:
    """Insert a job, its pipeline `document` and its sources, given as (name, live) pairs."""
    row = db.execute(
        "INSERT INTO jobs (id, name, created, idempotency_key) "
        f"VALUES (:id, :name, :created, :key) RETURNING {_COLUMNS}",
        {"id": job_id, "name": name, "created": time.time(), "key": idempotency_key},
    ).fetchone()
    job = JobRecord.from_row(row)
    db.execute(
        "INSERT INTO documents (job, json) VALUES (:job, :json)",
        {"job": job.number, "json": json.dumps(document)},
    )
    sources.add_sources(db, job.number, job_sources)
    return job


def get_job(db: Connection, job_id: str, *, is_camera: bool | None = None) -> JobRecord:
    """Return the job with `job_id`, or raise NotFoundError.

    `is_camera` selects only the jobs of cameras, or only the others. None selects both.
    """
    matches = _select_jobs(
        db,
        "id = :id AND NOT is_deleted AND is_camera = coalesce(:is_camera, is_camera)",
        {"id": job_id, "is_camera": is_camera},
    )
    if not matches:
        raise NotFoundError(f"there is no {'camera' if is_camera else 'job'} {job_id!r:.60}", "id")
    return matches[0]


def find_job_by_idempotency_key(db: Connection, key: str, document: Any) -> JobRecord | None:
    """Return the job created with `key`, if any. Raise ConflictError if its document differs."""
    matches = _select_jobs(db, "idempotency_key = :key", {"key": key})
    if not matches:
        return None
    if get_job_document(db, matches[0].number) != document:
        raise ConflictError("this key was used for a different pipeline", "Idempotency-Key")
    return matches[0]


def get_job_document(db: Connection, job_number: int) -> Any:
    """Return the pipeline document that the job was created with."""
    text = fetch_value(db, "SELECT json FROM documents WHERE job = :job", {"job": job_number})
    if text is None:
        raise NotFoundError("the job has been deleted", "id")
    return json.loads(text)


def iterate_documents(db: Connection) -> Iterator[Any]:
    """Yield the pipeline document of every job."""
    for row in db.execute("SELECT json FROM documents"):
        yield json.loads(row["json"])


def get_job_summary(db: Connection, job_id: str) -> JobSummary:
    """Return the job with `job_id` and all of its sources."""
    return _summarize_job(db, get_job(db, job_id, is_camera=False), NO_LIMIT)


def list_job_summaries(
    db: Connection, *, state: str | None, before_number: int, limit: int, source_limit: int
) -> list[JobSummary]:
    """Return up to `limit` jobs, newest first, each with up to `source_limit` of its sources."""
    page = _select_jobs(
        db,
        f"number < :before AND {_IS_LISTED} AND state = coalesce(:state, state) "
        "ORDER BY number DESC LIMIT :limit",
        {"before": before_number, "state": state, "limit": limit},
    )
    return [_summarize_job(db, job, source_limit) for job in page]


def list_unfinished_jobs(db: Connection) -> list[JobRecord]:
    return _select_jobs(db, f"state IN {UNFINISHED_STATES} AND {_IS_LISTED}", {})


def list_deleted_jobs(db: Connection) -> list[JobRecord]:
    """Return the jobs that are marked as deleted and are not yet purged."""
    return _select_jobs(db, "is_deleted", {})


def list_jobs_finished_before(db: Connection, utc: float) -> list[JobRecord]:
    return _select_jobs(db, "finished < :utc AND NOT is_deleted", {"utc": utc})


def count_jobs_by_state(db: Connection) -> dict[str, int]:
    query = f"SELECT state, count(*) AS count FROM jobs WHERE {_IS_LISTED} GROUP BY state"
    return {row["state"]: row["count"] for row in db.execute(query)}


def end_job(db: Connection, job_number: int, error: str | None) -> None:
    """End the job and its unfinished sources.

    The job fails if `error` is given. Otherwise its state follows from its sources' states.
    """
    for source in sources.list_sources(db, job_number):
        if source.state in UNFINISHED_STATES:
            sources.end_source(db, source.id, "failed" if error else "stopped", error)
    ended_sources = sources.list_sources(db, job_number)
    error = error or _describe_failed_sources(ended_sources)
    if error:
        state = "failed"
    elif all(source.state == "succeeded" for source in ended_sources):
        state = "succeeded"
    else:
        state = "stopped"
    db.execute(
        "UPDATE jobs SET state = :state, error = :error, finished = :finished WHERE number = :job",
        {"state": state, "error": error, "finished": time.time(), "job": job_number},
    )


def mark_job_stopping(db: Connection, job_number: int) -> None:
    """Record the stop request, so that it survives a restart."""
    db.execute("UPDATE jobs SET is_stopping = 1 WHERE number = :job", {"job": job_number})


def mark_job_deleted(db: Connection, job_number: int) -> None:
    """Hide the job from all queries. `pruning.purge_job` deletes its data later, in batches."""
    parameters = {"job": job_number}
    db.execute(
        "UPDATE jobs SET is_deleted = 1, idempotency_key = NULL WHERE number = :job", parameters
    )
    db.execute("DELETE FROM documents WHERE job = :job", parameters)


def _select_jobs(db: Connection, condition: str, parameters: Mapping[str, Any]) -> list[JobRecord]:
    cursor = db.execute(f"SELECT {_COLUMNS} FROM jobs WHERE {condition}", parameters)
    return [JobRecord.from_row(row) for row in cursor]


def _summarize_job(db: Connection, job: JobRecord, source_limit: int) -> JobSummary:
    return JobSummary(
        job=job,
        totals=sources.get_source_totals(db, job.number),
        sources=sources.list_sources(db, job.number, limit=source_limit),
        sources_with_warnings=sources.list_sources_with_warnings(
            db, job.number, MAX_SOURCES_WITH_WARNINGS
        ),
        receivers=deliveries.list_receivers(db, job.number),
    )


def _describe_failed_sources(job_sources: Iterable[SourceRecord]) -> str | None:
    """Return the first failed source's error and the number of other failures, or None."""
    failed_sources = [source for source in job_sources if source.state == "failed"]
    if not failed_sources:
        return None
    first, *others = failed_sources
    suffix = f" ({len(others)} more failed)" if others else ""
    return f"source {first.name}: {first.error}{suffix}"
