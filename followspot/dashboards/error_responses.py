"""Converts exceptions to the API's JSON error responses."""

import json
from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from followspot.dashboards.schemas import Error
from followspot.errors import (
    BusyError,
    ConflictError,
    DiskFullError,
    FieldError,
    InputError,
    NotFoundError,
)
from followspot.pipeline.config.validation_errors import (
    format_key_path,
    translate_validation_errors,
)

ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Error, "description": "The request was rejected"},
    422: {"model": Error, "description": "Invalid input"},
}
_CODE_BY_STATUS = {
    400: "malformed",
    401: "unauthorized",
    403: "forbidden",
    404: "not_found",
    405: "method_not_allowed",
    409: "conflict",
    413: "too_large",
    422: "invalid",
    429: "busy",
    500: "internal",
    507: "disk_full",
}
_STATUS_BY_ERROR_TYPE = {NotFoundError: 404, ConflictError: 409, BusyError: 429, DiskFullError: 507}


def build_error_response(
    status: int, message: str, field: str | None = None, headers: Mapping[str, str] | None = None
) -> Response:
    """Return a response whose body has the schema `Error`."""
    code = _CODE_BY_STATUS.get(status, "refused")
    # json.dumps escapes to ASCII. That is required: `message` may quote invalid Unicode.
    body = json.dumps({"error": {"code": code, "message": message, "field": field or None}})
    return Response(body, status, headers, media_type="application/json")


def add_exception_handlers(app: FastAPI) -> None:
    # Starlette logs and re-raises what reaches the handler for Exception, so list the others too.
    for error_type in (
        RequestValidationError,
        HTTPException,
        InputError,
        DiskFullError,
        ClientDisconnect,
        Exception,
    ):
        app.add_exception_handler(error_type, _handle_exception)


async def _handle_exception(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        # Each location starts with "body", "query", "path" or "header", which `field` omits.
        error = translate_validation_errors(
            [detail | {"loc": detail["loc"][1:]} for detail in error.errors()]
        )
    match error:
        case HTTPException():
            return build_error_response(error.status_code, error.detail, headers=error.headers)
        case InputError() | DiskFullError():
            status = _STATUS_BY_ERROR_TYPE.get(type(error), 422)
            message = request.app.state.service.workspace.relativize_paths(str(error))
            field = format_key_path(error.keys) if isinstance(error, FieldError) else None
            return build_error_response(status, message, field)
        case ClientDisconnect():
            return build_error_response(400, "the client disconnected before the end of the body")
        case _:
            return build_error_response(500, "internal server error; see the server's log")
