"""The table `cameras`: each camera's desired state. Its history is in its job's tables."""

import json
import time
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from sqlite3 import Connection
from typing import Any

from followspot.errors import ConflictError, NotFoundError
from followspot.pipeline.store import jobs
from followspot.pipeline.store.sql import fetch_value


@dataclass(frozen=True, slots=True)
class CameraRecord:
    """A row of `cameras`, with the keys of the job and the source that hold its history."""

    id: str
    """The identifier in the REST API, which is also its job's."""
    job: int
    """The job's `number`."""
    source: int
    """The source's `id`."""
    settings: dict[str, Any]
    """The keys that the user has set, including passwords."""
    revision: int
    """Increases with each edit, starting at 1."""
    created: float
    """POSIX seconds, as is `enabled_changed`."""
    enabled_changed: float
    """When it was created, paused or resumed."""

    @property
    def name(self) -> str:
        return str(self.settings["name"])

    @property
    def enabled(self) -> bool:
        return bool(self.settings.get("enabled", True))

    @property
    def time_zone(self) -> str | None:
        return self.settings.get("time_zone")


def create_camera(
    db: Connection, camera_id: str, settings: Mapping[str, Any], document: Any
) -> CameraRecord:
    """Insert a camera with its pipeline `document`. Raise ConflictError if its name is in use."""
    name = settings["name"]
    _check_name_is_unused(db, name, job_number=None)
    job = jobs.create_job(db, camera_id, name, document, None, [(name, True)])
    parameters = {
        "job": job.number,
        "name_key": _create_name_key(name),
        "settings": json.dumps(settings),
        "created": job.created,
    }
    db.execute("UPDATE jobs SET is_camera = 1 WHERE number = :job", parameters)
    db.execute(
        "INSERT INTO cameras (job, name_key, settings, enabled_changed) "
        "VALUES (:job, :name_key, :settings, :created)",
        parameters,
    )
    return get_camera(db, camera_id)


def update_camera(
    db: Connection, camera_id: str, settings: Mapping[str, Any], document: Any
) -> CameraRecord:
    """Replace a camera's settings and `document`. Raise ConflictError if its name is in use."""
    camera = get_camera(db, camera_id)
    name = settings["name"]
    _check_name_is_unused(db, name, camera.job)
    is_toggled = settings.get("enabled", True) != camera.enabled
    parameters = {
        "job": camera.job,
        "name": name,
        "name_key": _create_name_key(name),
        "settings": json.dumps(settings),
        "document": json.dumps(document),
        "enabled_changed": time.time() if is_toggled else camera.enabled_changed,
    }
    for statement in (
        "UPDATE cameras SET name_key = :name_key, settings = :settings, revision = revision + 1, "
        "enabled_changed = :enabled_changed WHERE job = :job",
        "UPDATE documents SET json = :document WHERE job = :job",
        "UPDATE jobs SET name = :name WHERE number = :job",
        "UPDATE sources SET name = :name WHERE job = :job",
    ):
        db.execute(statement, parameters)
    return get_camera(db, camera_id)


def delete_camera(db: Connection, camera: CameraRecord) -> None:
    """Delete the camera's settings and snapshot, and mark its history for purging."""
    db.execute("DELETE FROM cameras WHERE job = :job", {"job": camera.job})
    db.execute("DELETE FROM snapshots WHERE source = :source", {"source": camera.source})
    jobs.mark_job_deleted(db, camera.job)


def get_camera(db: Connection, camera_id: str) -> CameraRecord:
    """Return the camera with `camera_id`, or raise NotFoundError."""
    matches = _select_cameras(db, "jobs.id = :id", {"id": camera_id})
    if not matches:
        raise NotFoundError(f"there is no camera {camera_id!r:.60}", "id")
    return matches[0]


def find_camera_by_source(db: Connection, source_id: int) -> CameraRecord | None:
    """Return the camera that the source belongs to, or None for the source of a job."""
    return next(iter(_select_cameras(db, "sources.id = :id", {"id": source_id})), None)


def list_cameras(db: Connection) -> list[CameraRecord]:
    """Return all cameras, by name."""
    return _select_cameras(db, "TRUE", {})


def _select_cameras(
    db: Connection, condition: str, parameters: Mapping[str, Any]
) -> list[CameraRecord]:
    cursor = db.execute(
        "SELECT jobs.id, cameras.job, sources.id AS source, settings, revision, created, "
        "enabled_changed FROM cameras JOIN jobs ON number = cameras.job "
        f"JOIN sources ON sources.job = cameras.job WHERE {condition} ORDER BY name_key",
        parameters,
    )
    return [CameraRecord(**dict(row, settings=json.loads(row["settings"]))) for row in cursor]


def _create_name_key(name: str) -> str:
    """Return the form in which two names that look alike are equal."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _check_name_is_unused(db: Connection, name: str, job_number: int | None) -> None:
    """Raise ConflictError if a camera other than that of `job_number` is called `name`."""
    query = "SELECT job FROM cameras WHERE name_key = :name_key"
    if fetch_value(db, query, {"name_key": _create_name_key(name)}) not in (None, job_number):
        raise ConflictError(f"another camera is named {name!r}", "name")
