"""The tables `clip_segments`, which indexes cameras' clip files, and `clip_configs`."""

import math
from collections.abc import Sequence
from sqlite3 import Connection
from typing import NamedTuple

from pydantic import TypeAdapter
from pydantic_core import to_json

from followspot.operators.clips.effects import Shape
from followspot.operators.clips.settings import ClipSettings
from followspot.pipeline.store import cameras
from followspot.pipeline.store.sql import fetch_value

SEGMENTS_PER_BATCH = 200

_SETTINGS_ADAPTER = TypeAdapter(ClipSettings)
_SHAPES_ADAPTER = TypeAdapter(tuple[Shape, ...])
_SELECT_SEGMENTS = "SELECT source, start_time, end_time, byte_count FROM clip_segments"


class SegmentRecord(NamedTuple):
    """A row of `clip_segments`."""

    source: int
    start_time: float
    end_time: float
    byte_count: int


class ClipConfig(NamedTuple):
    """A camera's clip settings, and the lines and zones that its clips show."""

    settings: ClipSettings
    shapes: tuple[Shape, ...]


def save_segment(db: Connection, segment: SegmentRecord) -> None:
    """Insert `segment`, or update its end and size."""
    db.execute(
        "INSERT INTO clip_segments (source, start_time, end_time, byte_count) "
        "VALUES (:source, :start_time, :end_time, :byte_count) "
        "ON CONFLICT DO UPDATE SET end_time = :end_time, byte_count = :byte_count",
        segment._asdict(),
    )


def delete_segments(db: Connection, segments: Sequence[SegmentRecord]) -> None:
    db.executemany(
        "DELETE FROM clip_segments WHERE source = :source AND start_time = :start_time",
        [segment._asdict() for segment in segments],
    )


def list_segments(
    db: Connection, source_id: int, since: float, until: float
) -> list[SegmentRecord]:
    """Return the segments that overlap the time range, in order."""
    cursor = db.execute(
        f"{_SELECT_SEGMENTS} WHERE source = :source AND start_time <= :until "
        "AND start_time >= coalesce((SELECT max(start_time) FROM clip_segments "
        "WHERE source = :source AND start_time <= :since), :since) "
        "AND end_time >= :since AND byte_count > 0 ORDER BY start_time",
        {"source": source_id, "since": since, "until": until},
    )
    return [SegmentRecord(**row) for row in cursor]


def list_oldest_segments(
    db: Connection, source_id: int, before: float = math.inf
) -> list[SegmentRecord]:
    """Return one batch of the source's oldest segments that end before the source time `before`."""
    cursor = db.execute(
        f"{_SELECT_SEGMENTS} WHERE source = :source AND start_time < :before "
        "AND end_time < :before ORDER BY start_time LIMIT :limit",
        {"source": source_id, "before": before, "limit": SEGMENTS_PER_BATCH},
    )
    return [SegmentRecord(**row) for row in cursor]


def find_oldest_segment(db: Connection) -> SegmentRecord | None:
    """Return the segment of any camera that has the earliest clock time."""
    origins = list_clip_origins(db)
    candidates = [list_oldest_segments(db, source_id)[0] for source_id in origins]
    return min(candidates, key=lambda item: origins[item.source] + item.start_time, default=None)


def list_clip_origins(db: Connection) -> dict[int, float]:
    """Return the `origin` of each source that has segments, by source id."""
    cursor = db.execute(
        "SELECT id, coalesce(origin, 0) AS origin FROM sources WHERE live "
        "AND EXISTS (SELECT 1 FROM clip_segments WHERE source = sources.id)"
    )
    return {row["id"]: row["origin"] for row in cursor}


def sum_segment_bytes(db: Connection, source_id: int) -> int:
    query = "SELECT coalesce(sum(byte_count), 0) FROM clip_segments WHERE source = :source"
    return int(fetch_value(db, query, {"source": source_id}))


def save_config(db: Connection, source_id: int, time: float, config: ClipConfig) -> None:
    """Store `config` as valid from the source `time` on, unless it is already the latest."""
    if config == find_config(db, source_id):
        return
    db.execute(
        "INSERT OR REPLACE INTO clip_configs (source, time, settings, shapes) "
        "VALUES (:source, :time, :settings, :shapes)",
        {
            "source": source_id,
            "time": time,
            "settings": to_json(config.settings).decode(),
            "shapes": to_json(config.shapes).decode(),
        },
    )


def find_config(db: Connection, source_id: int, time: float = math.inf) -> ClipConfig | None:
    """Return the config that was valid at the source `time`, or else the source's first."""
    row = db.execute(
        "SELECT settings, shapes FROM clip_configs WHERE source = :source "
        "AND time >= coalesce((SELECT max(time) FROM clip_configs "
        "WHERE source = :source AND time <= :time), 0) ORDER BY time LIMIT 1",
        {"source": source_id, "time": time},
    ).fetchone()
    if row is None:
        return None
    settings = _SETTINGS_ADAPTER.validate_json(row["settings"])
    return ClipConfig(settings, _SHAPES_ADAPTER.validate_json(row["shapes"]))


def find_current_settings(db: Connection, source_id: int) -> ClipSettings | None:
    """Return a camera's settings, even while it is paused, or else the last that were used."""
    camera = cameras.find_camera_by_source(db, source_id)
    if camera and (values := camera.settings.get("clips")) is not None:
        return _SETTINGS_ADAPTER.validate_python(values)
    config = find_config(db, source_id)
    return config.settings if config else None


def purge_clips(db: Connection, job_number: int) -> None:
    """Delete the rows of all the job's sources. The caller deletes their files first."""
    for table_name in ("clip_segments", "clip_configs"):
        db.execute(
            f"DELETE FROM {table_name} WHERE source IN (SELECT id FROM sources WHERE job = :job)",
            {"job": job_number},
        )
