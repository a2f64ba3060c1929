"""The table `coverage`: when each source gave video. It outlives the source's rows and events."""

import json
import math
from collections.abc import Iterable
from functools import lru_cache
from sqlite3 import Connection

from followspot.operators.coverage import CountSetup, CoverageSpan, Series
from followspot.pipeline.store.sql import fetch_value


def add_spans(db: Connection, source_id: int, spans: Iterable[CoverageSpan]) -> None:
    """Store `spans`. One that continues the source's last span extends it."""
    for span in spans:
        parameters = span._asdict() | {"source": source_id, "setup": _encode_setup(span.setup)}
        update = db.execute(
            "UPDATE coverage SET end_time = max(end_time, :end) WHERE source = :source "
            "AND start_time = (SELECT max(start_time) FROM coverage WHERE source = :source) "
            "AND :start BETWEEN start_time AND end_time AND origin IS :origin AND setup = :setup",
            parameters,
        )
        if not update.rowcount:
            db.execute(
                "INSERT INTO coverage (source, start_time, end_time, origin, setup) "
                "VALUES (:source, :start, :end, :origin, :setup) "
                "ON CONFLICT DO UPDATE SET end_time = max(end_time, :end), setup = :setup",
                parameters,
            )


def list_spans(
    db: Connection, source_id: int, since: float = -math.inf, until: float = math.inf
) -> list[CoverageSpan]:
    """Return the spans that start before `until`, from the last that starts by `since`, in order.

    Both bounds are in source time.
    """
    cursor = db.execute(
        "SELECT start_time, end_time, origin, setup FROM coverage WHERE source = :source "
        "AND start_time < :until AND start_time >= coalesce((SELECT max(start_time) FROM coverage "
        "WHERE source = :source AND start_time <= :since), :since) ORDER BY start_time",
        {"source": source_id, "since": since, "until": until},
    )
    return [
        CoverageSpan(start, end, origin, decode_setup(setup))
        for start, end, origin, setup in cursor
    ]


def has_series_name(db: Connection, job_number: int | None, name: str) -> bool:
    """Return whether the job, or if it is None any job, has ever counted a line or zone `name`."""
    query = (
        "SELECT 1 FROM sources CROSS JOIN jobs ON jobs.number = job "
        "CROSS JOIN coverage ON coverage.source = sources.id, json_each(setup, '$.series') "
        f"WHERE NOT is_deleted {'' if job_number is None else 'AND job = :job'} "
        "AND json_extract(value, '$[1]') = :name LIMIT 1"
    )
    return bool(fetch_value(db, query, {"job": job_number, "name": name}))


def delete_spans(db: Connection, source_id: int) -> None:
    db.execute("DELETE FROM coverage WHERE source = :source", {"source": source_id})


@lru_cache(1024)
def decode_setup(text: str) -> CountSetup:
    """Return the value of the column `setup`."""
    fields = json.loads(text)
    return CountSetup(**fields | {"series": tuple(Series(*item) for item in fields["series"])})


@lru_cache(1024)
def _encode_setup(setup: CountSetup) -> str:
    return json.dumps(setup._asdict())
