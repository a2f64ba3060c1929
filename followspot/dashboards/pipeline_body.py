"""Parses a pipeline document from a request body, in JSON or YAML."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from fastapi import Request
from starlette.exceptions import HTTPException

from followspot.io.text import decode_text
from followspot.pipeline.config.document import YamlDocument, parse_json

MAX_YAML_BYTES = 256 * 2**10
"""Lower than the limit for JSON, because slow YAML parsing would delay live sources."""

_EXAMPLE_PIPELINE = {
    "name": "forecourt",
    "sources": [
        {"name": "gate", "uri": "gate.mp4", "targets": [{"name": "van", "box": [20, 206, 84, 44]}]}
    ],
    "operators": [{"type": "line", "name": "entrance", "points": [[480, 0], [480, 360]]}],
}
_MEDIA_TYPE = {
    "schema": {"$ref": "#/components/schemas/PipelineSpec"},
    "example": _EXAMPLE_PIPELINE,
}
PIPELINE_BODY_OPENAPI = {
    "requestBody": {
        "required": True,
        # Client generators reject a YAML media type.
        "description": "A pipeline. With any other `Content-Type`, the body is read as YAML.",
        "content": {"application/json": _MEDIA_TYPE},
    }
}


@asynccontextmanager
async def parse_pipeline_body(request: Request) -> AsyncIterator[Any]:
    """Yield the parsed body. For YAML, a FieldError raised in the block gains a line number."""
    body = await request.body()
    if "json" in request.headers.get("content-type", "").lower():
        yield await asyncio.to_thread(parse_json, body)
        return
    if len(body) > MAX_YAML_BYTES:
        raise HTTPException(413, f"YAML is limited to {MAX_YAML_BYTES // 1024} KiB; send JSON")
    text = await asyncio.to_thread(decode_text, body, "the body")
    document = await asyncio.to_thread(YamlDocument, text, "body")
    with document.locate_errors():
        yield document.data
