"""The table `tokens`: named API tokens, each stored as a digest."""

from dataclasses import asdict, dataclass
from sqlite3 import Connection
from typing import Literal

from followspot.errors import BusyError, ConflictError, NotFoundError
from followspot.pipeline.store.sql import fetch_value, format_column_list

MAX_TOKENS = 1000

TokenScope = Literal["read", "write"]


@dataclass(frozen=True)
class TokenRecord:
    id: str
    name: str
    scope: TokenScope
    digest: bytes
    created: float


def add_token(db: Connection, token: TokenRecord) -> None:
    """Store `token`. Raise ConflictError if its name is in use."""
    if fetch_value(db, "SELECT 1 FROM tokens WHERE name = :name", {"name": token.name}):
        raise ConflictError(f"a token named {token.name!r} already exists", "name")
    if fetch_value(db, "SELECT count(*) FROM tokens") >= MAX_TOKENS:
        raise BusyError(f"{MAX_TOKENS} tokens already exist; revoke one")
    db.execute(
        "INSERT INTO tokens (id, name, scope, digest, created) "
        "VALUES (:id, :name, :scope, :digest, :created)",
        asdict(token),
    )


def list_tokens(db: Connection) -> list[TokenRecord]:
    """Return all tokens, oldest first."""
    query = f"SELECT {format_column_list('tokens', TokenRecord)} FROM tokens ORDER BY rowid"
    return [TokenRecord(**row) for row in db.execute(query)]


def delete_token(db: Connection, token_id: str) -> bytes:
    """Delete a token and return its digest. Raise NotFoundError if it does not exist."""
    digest = fetch_value(db, "DELETE FROM tokens WHERE id = :id RETURNING digest", {"id": token_id})
    if digest is None:
        raise NotFoundError(f"no token has the id {token_id!r}", "id")
    return bytes(digest)
