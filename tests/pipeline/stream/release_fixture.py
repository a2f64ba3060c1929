"""Access to the jobs and checkpoints that release 0.2.1 wrote."""

import json
import lzma
import sqlite3
from contextlib import closing
from pathlib import Path

FIXTURE_DIRECTORY = Path(__file__).parents[2] / "fixtures/release-0.2.1"
MEDIA_DIRECTORY = FIXTURE_DIRECTORY / "media"
JOBS = json.loads((FIXTURE_DIRECTORY / "jobs.json").read_text())


def extract_database(name, path):
    """Decompress the fixture's database `name` to `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(lzma.decompress((FIXTURE_DIRECTORY / f"{name}.db.xz").read_bytes()))


def read_checkpoints(database_path):
    """Return the checkpoints of a schema-1 database, by job name."""
    query = (
        "SELECT jobs.name, checkpoints.state FROM checkpoints "
        "JOIN sources ON sources.id = checkpoints.source JOIN jobs ON jobs.number = sources.job"
    )
    with closing(sqlite3.connect(database_path)) as connection:
        return dict(connection.execute(query))
