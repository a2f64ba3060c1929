"""Finding a source's frames and a target's rows in the table `rows`, which is ordered by time."""

from bisect import bisect_left
from sqlite3 import Connection

from followspot.pipeline.store.sources import SourceRecord
from followspot.pipeline.store.sql import (
    MAX_KEY,
    MICROSECONDS_PER_SECOND,
    convert_to_microseconds,
    fetch_value,
)
from followspot.pipeline.store.targets import TargetRecord
from followspot.pipeline.stream.results import FrameStamp


def find_frame(db: Connection, source: SourceRecord, min_index: int) -> FrameStamp | None:
    """Return the first frame that has a row and an index of `min_index` or more."""

    def find_first_frame(microseconds: int) -> tuple[int, int]:
        query = (
            "SELECT frame, time FROM rows WHERE source = :source AND time >= :time "
            "ORDER BY time LIMIT 1"
        )
        row = db.execute(query, {"source": source.id, "time": microseconds}).fetchone()
        return (row["frame"], row["time"]) if row else (MAX_KEY, MAX_KEY)

    times = range(convert_to_microseconds(source.time or 0) + 1)
    index, time = find_first_frame(bisect_left(times, (min_index, 0), key=find_first_frame))
    return FrameStamp(index, time / MICROSECONDS_PER_SECOND) if index < MAX_KEY else None


def list_frames_between(
    db: Connection, source_id: int, after: float, before: float
) -> list[FrameStamp]:
    """Return the frames that have a row strictly between two times."""
    cursor = db.execute(
        "SELECT DISTINCT time, frame FROM rows "
        "WHERE source = :source AND time > :after AND time < :before ORDER BY time",
        {
            "source": source_id,
            "after": convert_to_microseconds(after),
            "before": convert_to_microseconds(before),
        },
    )
    return [FrameStamp(row["frame"], row["time"] / MICROSECONDS_PER_SECOND) for row in cursor]


def find_last_row_time(
    db: Connection, source_id: int, target: TargetRecord, before: float, *, needs_box: bool
) -> float | None:
    """Return the time of the target's last row before `before`."""
    end = convert_to_microseconds(before)
    if target.last is not None:
        end = min(end, target.last + 1)
    microseconds = fetch_value(
        db,
        "SELECT time FROM rows WHERE source = :source AND time >= :first AND time < :end "
        f"AND target = :number {'AND x IS NOT NULL' if needs_box else ''} "
        "ORDER BY time DESC LIMIT 1",
        {"source": source_id, "first": target.first, "end": end, "number": target.number},
    )
    return None if microseconds is None else microseconds / MICROSECONDS_PER_SECOND


def is_downsampled(db: Connection, source_id: int) -> bool:
    """Return whether retention has removed some of the source's rows by downsampling."""
    query = "SELECT thinned_to > 0 FROM sources WHERE id = :source"
    return bool(fetch_value(db, query, {"source": source_id}))
