"""Limits on the size of request bodies."""

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from followspot.dashboards.error_responses import build_error_response
from followspot.pipeline.config.loader import MAX_DOCUMENT_BYTES

MAX_UPLOAD_BYTES = 64 * 2**30


class BodyLimitMiddleware:
    """Responds with 413 if the declared or received size of a body exceeds its route's limit.

    Starlette's `max_body_size` cannot replace this: when Content-Length is too large it substitutes
    a plain-text response for the API's JSON error, and its message does not state the limit.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        is_upload = scope["path"].startswith("/v1/uploads/")
        max_bytes = MAX_UPLOAD_BYTES if is_upload else MAX_DOCUMENT_BYTES
        error_message = f"the body is over the limit of {max_bytes // 2**20} MiB"
        if int(Headers(scope=scope).get("content-length", 0)) > max_bytes:
            await build_error_response(413, error_message)(scope, receive, send)
            return

        received_bytes = 0

        async def receive_with_limit() -> Message:
            nonlocal received_bytes
            message = await receive()
            received_bytes += len(message.get("body", b""))
            if received_bytes > max_bytes:
                raise HTTPException(413, error_message)
            return message

        await self._app(scope, receive_with_limit, send)
