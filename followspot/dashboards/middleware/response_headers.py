"""The security and caching headers of every response."""

from http import HTTPStatus

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from followspot.dashboards.middleware.auth import is_public_path

VERSIONED_PREFIX = "/static/versions/"
"""A hash of the static files follows this, so a browser can cache them without revalidation."""

SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        "img-src 'self' blob: data:; media-src blob:; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}


class ResponseHeadersMiddleware:
    """Adds SECURITY_HEADERS, and forbids storing responses that required the token."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(SECURITY_HEADERS)
                headers["Cache-Control"] = _get_cache_control(scope["path"], message["status"])
            await send(message)

        await self._app(scope, receive, send_with_headers)


def _get_cache_control(path: str, status: int) -> str:
    if path.startswith(VERSIONED_PREFIX) and status < HTTPStatus.BAD_REQUEST:
        return "max-age=31536000, immutable"
    return "no-cache" if is_public_path(path) else "no-store"
