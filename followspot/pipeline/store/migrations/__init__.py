"""The schema. Never edit a released migration: add a SQL file with the next number."""

from pathlib import Path
from sqlite3 import Connection

from followspot.errors import InputError
from followspot.pipeline.store.sql import fetch_value

APPLICATION_ID = 0x46535054

MIGRATIONS = tuple(
    path.read_text(encoding="utf-8") for path in sorted(Path(__file__).parent.glob("*.sql"))
)


def check_schema(db: Connection, path: Path) -> None:
    """Raise InputError if the database belongs to another application or to a newer release."""
    has_schema = fetch_value(db, "PRAGMA schema_version") != 0
    if has_schema and fetch_value(db, "PRAGMA application_id") != APPLICATION_ID:
        raise InputError(f"{path}: is not a followspot database")
    version = fetch_value(db, "PRAGMA user_version")
    if version > len(MIGRATIONS):
        raise InputError(
            f"{path}: has schema version {version}, from a newer followspot; "
            f"this one reads up to {len(MIGRATIONS)}"
        )


def apply_migrations(db: Connection) -> None:
    """Apply each migration that the database lacks, in its own transaction."""
    current_version = fetch_value(db, "PRAGMA user_version")
    for version, script in enumerate(MIGRATIONS[current_version:], current_version + 1):
        db.executescript(
            f"BEGIN; {script}\n; PRAGMA application_id = {APPLICATION_ID}; "
            f"PRAGMA user_version = {version}; COMMIT"
        )
