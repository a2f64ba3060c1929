"""Deletion and downsampling, in batches small enough that no job waits for the writer.

Each function that writes processes one batch, and returns whether more remain.
"""

import math
from sqlite3 import Connection

from followspot.pipeline.store import coverage, deliveries, events, rollups
from followspot.pipeline.store.sql import (
    MAX_KEY,
    MICROSECONDS_PER_SECOND,
    convert_to_microseconds,
    fetch_value,
)

ROWS_PER_BATCH = 5000
EVENTS_PER_BATCH = 200


def delete_expired(db: Connection, source_id: int, before: float | None) -> bool:
    """Delete rows, events and targets from before the source time `before`; None means all.

    The source's counts remain, if its video has a date.
    """
    if rollups.seal_rollup(db, source_id, math.inf if before is None else before):
        return True
    if before is None and not rollups.get_marks(db, source_id).sealed_to:
        coverage.delete_spans(db, source_id)
    cutoff = MAX_KEY if before is None else convert_to_microseconds(before)
    batch_end = _find_batch_end(db, source_id, 0, cutoff)
    parameters = {"source": source_id, "end": batch_end}
    db.execute("DELETE FROM rows WHERE source = :source AND time < :end", parameters)
    event_count = _delete_events(db, source_id, cutoff / MICROSECONDS_PER_SECOND)
    if batch_end < cutoff or event_count == EVENTS_PER_BATCH:
        return True
    db.execute("DELETE FROM targets WHERE source = :source AND last < :end", parameters)
    return False


def purge_job(db: Connection, job_number: int) -> bool:
    """Delete the data of a job that is marked as deleted, and finally the job itself."""
    if deliveries.purge_receivers(db, job_number):
        return True
    source_id = fetch_value(db, "SELECT id FROM sources WHERE job = :job", {"job": job_number})
    if source_id is None:
        db.execute("DELETE FROM jobs WHERE number = :job", {"job": job_number})
        return False
    # Without coverage, no counts are rolled up before their events are deleted.
    coverage.delete_spans(db, source_id)
    if not delete_expired(db, source_id, None):
        parameters = {"source": source_id}
        for table_name in ("stills", "checkpoints", "orders", "targets", "labels"):
            db.execute(f"DELETE FROM {table_name} WHERE source = :source", parameters)
        db.execute("DELETE FROM sources WHERE id = :source", parameters)
    return True


def downsample_rows(
    db: Connection, source_id: int, before: float | None, interval_seconds: float
) -> bool:
    """Keep only each target's first tracked row and first lost row in each interval.

    This applies to the complete intervals before the source time `before`; None means all rows.
    """
    source = db.execute(
        "SELECT thinned_to, time FROM sources WHERE id = :source", {"source": source_id}
    ).fetchone()
    if source is None or source["time"] is None:
        return False
    start: int = source["thinned_to"]
    interval = convert_to_microseconds(interval_seconds)
    if before is None:
        cutoff = convert_to_microseconds(source["time"]) + interval
    else:
        cutoff = convert_to_microseconds(before)
    cutoff -= cutoff % interval
    if start >= cutoff:
        return False

    batch_end = _find_batch_end(db, source_id, start, cutoff)
    end = min(_round_up(batch_end, interval), cutoff)
    parameters = {"source": source_id, "start": start, "end": end, "interval": interval}
    in_batch = "source = :source AND time >= :start AND time < :end"
    db.execute(
        f"DELETE FROM rows WHERE {in_batch} AND (time, target) NOT IN "
        f"(SELECT min(time), target FROM rows WHERE {in_batch} "
        "GROUP BY target, time / :interval, x IS NULL)",
        parameters,
    )
    db.execute("UPDATE sources SET thinned_to = :end WHERE id = :source", parameters)
    return end < cutoff


def count_free_pages(db: Connection) -> int:
    """Return the number of unused pages in the database file."""
    return int(fetch_value(db, "PRAGMA freelist_count"))


def _delete_events(db: Connection, source_id: int, before: float) -> int:
    """Delete one batch of events from before the source time `before`, and return its size."""
    cursor = db.execute(
        "SELECT id FROM events WHERE source = :source "
        "AND utc < coalesce((SELECT origin FROM sources WHERE id = :source), 0) + :before "
        "LIMIT :limit",
        {"source": source_id, "before": before, "limit": EVENTS_PER_BATCH},
    )
    event_ids = [row["id"] for row in cursor]
    events.delete_events(db, event_ids)
    return len(event_ids)


def _find_batch_end(db: Connection, source_id: int, start: int, cutoff: int) -> int:
    """Return the time, in microseconds, that is ROWS_PER_BATCH rows after `start`, or `cutoff`."""
    time = fetch_value(
        db,
        "SELECT time FROM rows WHERE source = :source AND time >= :start AND time < :cutoff "
        "ORDER BY time LIMIT 1 OFFSET :offset",
        {"source": source_id, "start": start, "cutoff": cutoff, "offset": ROWS_PER_BATCH},
    )
    return cutoff if time is None else int(time)


def _round_up(value: int, multiple: int) -> int:
    return (value + multiple - 1) // multiple * multiple
