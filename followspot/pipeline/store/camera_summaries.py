"""The query behind the cameras' status: all that the store holds of it, in one transaction."""

import time
from sqlite3 import Connection
from typing import NamedTuple

from followspot.operators.counts.table import CountRow
from followspot.pipeline.store import cameras, counts, deliveries, sources
from followspot.pipeline.store.cameras import CameraRecord
from followspot.pipeline.store.deliveries import ReceiverRecord
from followspot.pipeline.store.sources import SourceRecord


class CameraSummary(NamedTuple):
    camera: CameraRecord
    source: SourceRecord
    receivers: list[ReceiverRecord]
    daily_counts: list[CountRow]


def list_camera_summaries(db: Connection, camera_id: str | None) -> list[CameraSummary]:
    """Return the summary of one camera, which must exist, or of all if `camera_id` is None."""
    records = cameras.list_cameras(db) if camera_id is None else [cameras.get_camera(db, camera_id)]
    return [
        CameraSummary(
            camera,
            sources.get_source(db, camera.job, None),
            deliveries.list_receivers(db, camera.job),
            counts.list_daily_counts(db, camera.source, time.time()),
        )
        for camera in records
    ]
