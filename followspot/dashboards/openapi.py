"""Builds the OpenAPI document, in a form from which client generators produce every route."""

from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi

from followspot.pipeline.config.schema import PipelineSpec

BINARY_MEDIA_TYPE = "application/octet-stream"
BINARY_SCHEMA = {"type": "string", "format": "binary"}
TEXT_SCHEMA = {"type": "string"}


def build_openapi_document(app: FastAPI) -> dict[str, Any]:
    """Return FastAPI's document, plus the token and the schemas that it cannot infer."""
    document = get_openapi(title=app.title, version=app.version, routes=app.routes)
    pipeline_schema = PipelineSpec.model_json_schema(ref_template="#/components/schemas/{model}")
    components = document["components"]
    components["schemas"] |= pipeline_schema.pop("$defs")
    components["schemas"]["PipelineSpec"] = pipeline_schema
    components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    for operations in document["paths"].values():
        for operation in operations.values():
            for message in (operation.get("requestBody", {}), *operation["responses"].values()):
                if content := message.get("content"):
                    _complete_content(content)
    return document | {"security": [{"token": []}]}


def _complete_content(content: dict[str, Any]) -> None:
    """Give a schema to each media type of a body that lacks one."""
    # openapi-python-client omits a body unless it is text, JSON or generic bytes.
    if not any(name.startswith("text/") or name == "application/json" for name in content):
        content.setdefault(BINARY_MEDIA_TYPE, {})
    for name, media_type in content.items():
        # A stream's schema would describe each message, not the body.
        if name != "text/event-stream":
            schema = TEXT_SCHEMA if name.startswith("text/") else BINARY_SCHEMA
            media_type.setdefault("schema", schema)
