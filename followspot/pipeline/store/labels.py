"""The table `labels`: each class label of a source, and its number in `rows`."""

from sqlite3 import Connection

from followspot.pipeline.store.sql import fetch_value


def register_label(db: Connection, source_id: int, name: str) -> int:
    """Return the number of the label `name`, which is inserted if it is new."""
    parameters = {"source": source_id, "name": name}
    query = "SELECT number FROM labels WHERE source = :source AND name = :name"
    number = fetch_value(db, query, parameters)
    if number is None:
        number = fetch_value(
            db,
            "INSERT INTO labels (source, number, name) "
            "SELECT :source, coalesce(max(number), 0) + 1, :name "
            "FROM labels WHERE source = :source RETURNING number",
            parameters,
        )
    return int(number)
