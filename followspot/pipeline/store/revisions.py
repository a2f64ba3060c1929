"""The tables `revisions` and `keyframes`, which describe a source that has been corrected."""

from collections.abc import Iterable
from sqlite3 import Connection

from followspot.io.keyframes import Keyframe
from followspot.pipeline.store.corrections import decode_box, encode_box
from followspot.pipeline.store.sql import fetch_value


def is_corrected(db: Connection, source_id: int) -> bool:
    """Return whether a correction has ever been applied to the source."""
    query = "SELECT 1 FROM revisions WHERE source = :source"
    return fetch_value(db, query, {"source": source_id}) is not None


def begin_revisions(db: Connection, source_id: int, planned: Iterable[Keyframe]) -> None:
    """Before the source's first correction, store the keyframes that it was tracked from."""
    if is_corrected(db, source_id):
        return
    add_keyframes(db, source_id, _list_initial_keyframes(db, source_id, planned))
    db.execute(
        "INSERT INTO revisions (source, last_target_number) "
        "SELECT :source, coalesce(max(number), 0) FROM targets WHERE source = :source",
        {"source": source_id},
    )


def increment_revision(db: Connection, source_id: int) -> None:
    """Record that the source's results have changed, which makes its files outdated."""
    query = "UPDATE revisions SET revision = revision + 1 WHERE source = :source"
    db.execute(query, {"source": source_id})


def find_unexported_revision(db: Connection, source_id: int) -> int | None:
    """Return the source's revision if its files are of an earlier one."""
    query = "SELECT revision FROM revisions WHERE source = :source AND exported_revision < revision"
    revision: int | None = fetch_value(db, query, {"source": source_id})
    return revision


def mark_revision_exported(db: Connection, source_id: int, revision: int) -> None:
    query = "UPDATE revisions SET exported_revision = :revision WHERE source = :source"
    db.execute(query, {"source": source_id, "revision": revision})


def allocate_target_number(db: Connection, source_id: int) -> int:
    """Return a number that no target of the source has, or can get back from an undo."""
    query = (
        "UPDATE revisions SET last_target_number = last_target_number + 1 "
        "WHERE source = :source RETURNING last_target_number"
    )
    return int(fetch_value(db, query, {"source": source_id}))


def list_keyframes(
    db: Connection, source_id: int, planned: Iterable[Keyframe], target: str | None = None
) -> list[Keyframe]:
    """Return the keyframes of the source or of one target, by target and frame.

    `planned` are those of its pipeline, which matter only until its first correction.
    """
    if not is_corrected(db, source_id):
        keyframes = _list_initial_keyframes(db, source_id, planned)
        return [keyframe for keyframe in keyframes if target in (None, keyframe.target)]
    cursor = db.execute(
        "SELECT * FROM keyframes WHERE source = :source "
        f"{'' if target is None else 'AND target = :target'} ORDER BY target, frame",
        {"source": source_id, "target": target},
    )
    return [Keyframe(row["target"], decode_box(row), row["frame"]) for row in cursor]


def add_keyframes(db: Connection, source_id: int, keyframes: Iterable[Keyframe]) -> None:
    db.executemany(
        "INSERT OR REPLACE INTO keyframes (source, target, frame, x, y, w, h) "
        "VALUES (:source, :target, :frame, :x, :y, :w, :h)",
        (
            {"source": source_id, "target": target, "frame": frame, **encode_box(box)}
            for target, box, frame in keyframes
        ),
    )


def _list_initial_keyframes(
    db: Connection, source_id: int, planned: Iterable[Keyframe]
) -> list[Keyframe]:
    """Return `planned` and the commands' keyframes, for the targets that have rows."""
    parameters = {"source": source_id}
    cursor = db.execute(
        "SELECT * FROM orders WHERE source = :source AND (x IS NOT NULL OR is_keyframe) "
        "ORDER BY number",
        parameters,
    )
    added = [Keyframe(row["target"], decode_box(row), row["frame"]) for row in cursor]
    cursor = db.execute("SELECT name FROM targets WHERE source = :source", parameters)
    names = {row["name"] for row in cursor}
    keyframes = {(item.target, item.frame): item for item in (*planned, *added)}
    return [keyframes[key] for key in sorted(keyframes) if key[0] in names]
