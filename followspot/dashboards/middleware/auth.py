"""Bearer-token authentication, and the authorization of each token's scope."""

from contextlib import suppress

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from followspot.dashboards.error_responses import build_error_response
from followspot.dashboards.token_registry import AccessScope, TokenRegistry, compute_digest

READ_METHODS = ("GET", "HEAD")


class _TokenRevoked(BaseException):
    """Aborts a streamed response. Like a cancellation, it must pass the exception handlers."""


def is_public_path(path: str) -> bool:
    """Return whether `path` is served without a token."""
    return path in ("/", "/healthz") or path.startswith("/static/")


class AuthMiddleware:
    """Rejects each request for a non-public path that its token does not permit.

    No cookie is used, so cross-site request forgery is not possible.
    """

    def __init__(self, app: ASGIApp, registry: TokenRegistry) -> None:
        self._app = app
        self._registry = registry

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or is_public_path(scope["path"]):
            await self._app(scope, receive, send)
            return
        scheme, _, secret = Headers(scope=scope).get("authorization", "").partition(" ")
        digest = compute_digest(secret.strip())
        access_scope = self._registry.get_scope(digest) if scheme.lower() == "bearer" else None
        if rejection := _build_rejection(access_scope, scope["method"], scope["path"]):
            await rejection(scope, receive, send)
            return

        async def send_unless_revoked(message: Message) -> None:
            if message.get("more_body") and not self._registry.get_scope(digest):
                raise _TokenRevoked
            await send(message)

        with suppress(_TokenRevoked):
            await self._app(scope, receive, send_unless_revoked)


def _build_rejection(access_scope: AccessScope | None, method: str, path: str) -> Response | None:
    """Return the error response for a request that `access_scope` does not permit, or else None."""
    if access_scope is None:
        return build_error_response(
            401,
            "send a valid token as `Authorization: Bearer TOKEN`",
            field="Authorization",
            headers={"WWW-Authenticate": "Bearer"},
        )
    # A named token that could create another would outlast its own revocation.
    if access_scope != "admin" and path.startswith("/v1/tokens"):
        message = "tokens are managed with the server's own token, not with a named one"
    elif access_scope == "read" and method not in READ_METHODS:
        message = "this token is read-only; a change needs one with the scope `write`"
    else:
        return None
    return build_error_response(403, message, field="Authorization")
