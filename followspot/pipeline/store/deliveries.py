"""The outbox: the table `receivers`, and `messages`, which holds each receiver's unsent events.

A message is deleted once it is delivered. A receiver's `cursor` is the id of the last message that
was attempted, so the messages up to the cursor are those that the receiver denied or refused.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from sqlite3 import Connection
from typing import NamedTuple

from followspot.pipeline.store.sql import UNFINISHED_STATES, fetch_value, format_column_list

MESSAGES_PER_BATCH = 1000


class ReceiverIdentity(NamedTuple):
    """What the store knows of a messenger. No field contains credentials."""

    kind: str
    """The sink's type, such as `webhook`."""
    fingerprint: str
    """A hash by which a later run recognizes the receiver."""
    address: str


@dataclass(frozen=True, slots=True)
class ReceiverRecord:
    """A row of `receivers`."""

    id: int
    job: int
    """The job's `number`."""
    kind: str
    fingerprint: str
    address: str
    pending_count: int
    """Messages that will be sent, including those that the receiver has denied so far."""
    delivered_count: int
    refused_count: int
    """Messages that the receiver rejected as invalid."""
    error: str | None
    """The cause of the latest failure, while any message is pending or refused."""


class Message(NamedTuple):
    """One event, serialized for one receiver."""

    receiver: int
    """The receiver's `id`."""
    key: str
    json: str


class QueuedMessage(NamedTuple):
    """A row of `messages`."""

    id: int
    receiver: int
    json: str


class JobBacklog(NamedTuple):
    """The totals over one job's receivers."""

    job_id: str
    pending_count: int
    refused_count: int


_COLUMNS = format_column_list("receivers", ReceiverRecord)


def register_receivers(
    db: Connection, job_number: int, identities: Sequence[ReceiverIdentity]
) -> list[int]:
    """Return a receiver id for each identity, and insert the receivers that are new.

    Stored receivers are matched by fingerprint, and the remainder by kind and order, so that a
    corrected URL receives its predecessor's messages. One with no match is kept if it has messages.
    """
    unmatched = list_receivers(db, job_number)
    receiver_ids: dict[int, int] = {}
    for field_name in ("fingerprint", "kind"):
        for index, identity in enumerate(identities):
            value = getattr(identity, field_name)
            matches = [record for record in unmatched if getattr(record, field_name) == value]
            if matches and index not in receiver_ids:
                receiver_ids[index] = matches[0].id
                unmatched.remove(matches[0])
    db.executemany(
        "DELETE FROM receivers WHERE id = :id AND pending_count + refused_count = 0",
        ({"id": record.id} for record in unmatched),
    )
    return [
        fetch_value(
            db,
            "INSERT INTO receivers (id, job, kind, fingerprint, address) "
            "VALUES (:id, :job, :kind, :fingerprint, :address) ON CONFLICT (id) "
            "DO UPDATE SET fingerprint = :fingerprint, address = :address RETURNING id",
            identity._asdict() | {"id": receiver_ids.get(index), "job": job_number},
        )
        for index, identity in enumerate(identities)
    ]


def list_receivers(db: Connection, job_number: int) -> list[ReceiverRecord]:
    """Return the job's receivers, in the order in which they were registered."""
    query = f"SELECT {_COLUMNS} FROM receivers WHERE job = :job ORDER BY id"
    return [ReceiverRecord(**row) for row in db.execute(query, {"job": job_number})]


def sum_backlogs(db: Connection) -> list[JobBacklog]:
    """Return the totals of each job with receivers that is unfinished or has undelivered events."""
    cursor = db.execute(
        "SELECT jobs.id AS job_id, sum(pending_count) AS pending_count, "
        "sum(refused_count) AS refused_count FROM receivers JOIN jobs ON jobs.number = job "
        f"WHERE NOT is_deleted AND (pending_count + refused_count OR state IN {UNFINISHED_STATES}) "
        "GROUP BY jobs.number"
    )
    return [JobBacklog(**row) for row in cursor]


def add_messages(db: Connection, messages: Sequence[Message]) -> None:
    """Append `messages`, except those whose key their receiver's queue already has."""
    for message in messages:
        parameters = message._asdict()
        insertion = db.execute(
            "INSERT OR IGNORE INTO messages (receiver, key, json) VALUES (:receiver, :key, :json)",
            parameters,
        )
        if insertion.rowcount:
            db.execute(
                "UPDATE receivers SET pending_count = pending_count + 1 WHERE id = :receiver",
                parameters,
            )


def find_next_message(db: Connection, receiver_id: int) -> QueuedMessage | None:
    """Return the first message after the receiver's cursor."""
    return _find_message(db, receiver_id, ">")


def find_denied_message(db: Connection, receiver_id: int) -> QueuedMessage | None:
    """Return the oldest pending message that the receiver's cursor has passed."""
    return _find_message(db, receiver_id, "<=")


def mark_delivered(db: Connection, message: QueuedMessage) -> None:
    """Delete `message`, and move the cursor to it. Any denied messages after it are then next."""
    parameters = message._asdict()
    if db.execute("DELETE FROM messages WHERE id = :id AND NOT is_refused", parameters).rowcount:
        db.execute(
            "UPDATE receivers SET cursor = :id, delivered_count = delivered_count + 1, "
            "pending_count = pending_count - 1, "
            "error = CASE WHEN refused_count OR EXISTS (SELECT 1 FROM messages "
            "WHERE receiver = :receiver AND is_refused = 0 AND id < :id) THEN error END "
            "WHERE id = :receiver",
            parameters,
        )


def mark_denied(db: Connection, message: QueuedMessage, error: str) -> None:
    """Move the cursor past `message`, which stays pending."""
    db.execute(
        "UPDATE receivers SET cursor = max(cursor, :id), error = :error WHERE id = :receiver",
        message._asdict() | {"error": error},
    )


def mark_refused(db: Connection, message: QueuedMessage, error: str) -> None:
    """Move the cursor past `message`, and count it as refused instead of pending."""
    parameters = message._asdict() | {"error": error}
    query = "UPDATE messages SET is_refused = 1 WHERE id = :id AND NOT is_refused"
    if db.execute(query, parameters).rowcount:
        db.execute(
            "UPDATE receivers SET cursor = max(cursor, :id), pending_count = pending_count - 1, "
            "refused_count = refused_count + 1, error = :error WHERE id = :receiver",
            parameters,
        )


def set_receiver_error(db: Connection, receiver_id: int, error: str) -> None:
    """Record why the receiver cannot be reached."""
    db.execute(
        "UPDATE receivers SET error = :error WHERE id = :id", {"id": receiver_id, "error": error}
    )


def rewind_cursor(db: Connection, receiver_id: int) -> None:
    """Make the receiver's oldest pending message its next one."""
    db.execute("UPDATE receivers SET cursor = 0 WHERE id = :id", {"id": receiver_id})


def requeue_refused_messages(db: Connection) -> None:
    """Make every refused message pending again."""
    db.execute("UPDATE messages SET is_refused = 0 WHERE is_refused")
    db.execute(
        "UPDATE receivers SET pending_count = pending_count + refused_count, refused_count = 0"
    )


def delete_refused_messages(db: Connection) -> bool:
    """Delete one batch of refused messages, which stay counted. Return whether more remain."""
    condition = "receiver IN (SELECT id FROM receivers WHERE refused_count) AND is_refused = 1"
    return _delete_messages(db, condition)


def purge_receivers(db: Connection, job_number: int, kept_ids: Iterable[int] = ()) -> bool:
    """Delete one batch of the job's messages, or else its receivers. Return whether more remain.

    The receivers with `kept_ids` are exempt.
    """
    condition = f"job = {job_number:d} AND id NOT IN ({', '.join(map(str, kept_ids))})"
    if _delete_messages(db, f"receiver IN (SELECT id FROM receivers WHERE {condition})"):
        return True
    db.execute(f"DELETE FROM receivers WHERE {condition}")
    return False


def _find_message(db: Connection, receiver_id: int, operator: str) -> QueuedMessage | None:
    """Return the oldest pending message whose id compares with the cursor by `operator`."""
    row = db.execute(
        "SELECT id, receiver, json FROM messages WHERE receiver = :receiver AND is_refused = 0 "
        f"AND id {operator} (SELECT cursor FROM receivers WHERE id = :receiver) "
        "ORDER BY id LIMIT 1",
        {"receiver": receiver_id},
    ).fetchone()
    return None if row is None else QueuedMessage(**row)


def _delete_messages(db: Connection, condition: str) -> bool:
    """Delete one batch of the messages that match `condition`, and return whether it was full."""
    deletion = db.execute(
        "DELETE FROM messages WHERE id IN "
        f"(SELECT id FROM messages WHERE {condition} LIMIT {MESSAGES_PER_BATCH})"
    )
    return deletion.rowcount == MESSAGES_PER_BATCH
