"""The tokens that the server accepts: its own, and the named ones in the store."""

import hashlib
import secrets
import time
from typing import Literal

from followspot.pipeline.store import tokens
from followspot.pipeline.store.database import Store
from followspot.pipeline.store.tokens import TokenRecord, TokenScope

SECRET_BYTES = 32

AccessScope = Literal["read", "write", "admin"]
"""A named token's scope, or `admin` for the server's own token."""


def compute_digest(secret: str) -> bytes:
    """Return the digest of `secret`. Stored secrets are random, so they need no key stretching."""
    return hashlib.sha256(secret.encode()).digest()


class TokenRegistry:
    """Creates and revokes named tokens, and holds every token's scope in memory."""

    def __init__(self, store: Store, server_token: str) -> None:
        self._store = store
        self._scope_by_digest: dict[bytes, AccessScope] = {
            token.digest: token.scope for token in store.run_query_blocking(tokens.list_tokens)
        }
        self._scope_by_digest[compute_digest(server_token)] = "admin"

    def get_scope(self, digest: bytes) -> AccessScope | None:
        """Return the scope of the token with `digest`, or None if it is unknown or revoked."""
        return self._scope_by_digest.get(digest)

    async def create_token(self, name: str, scope: TokenScope) -> tuple[TokenRecord, str]:
        """Store a new token, and return its record and its secret."""
        secret = secrets.token_urlsafe(SECRET_BYTES)
        token = TokenRecord(
            id=secrets.token_hex(6),
            name=name,
            scope=scope,
            digest=compute_digest(secret),
            created=time.time(),
        )
        await self._store.run_update(tokens.add_token, token)
        self._scope_by_digest[token.digest] = scope
        return token, secret

    async def revoke_token(self, token_id: str) -> None:
        digest = await self._store.run_update(tokens.delete_token, token_id)
        del self._scope_by_digest[digest]
