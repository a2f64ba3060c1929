"""Routes that return a pipeline: a job's, or a request's as a file for `followspot run`."""

import asyncio
from typing import Any, Literal

import yaml
from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse

from followspot.dashboards.job_documents import FromJobQuery, read_job_document, restore_job_secrets
from followspot.dashboards.parameters import JobIdPath, ServiceDep
from followspot.dashboards.pipeline_body import PIPELINE_BODY_OPENAPI, parse_pipeline_body
from followspot.pipeline.config.portable import build_portable_document
from followspot.pipeline.config.redaction import redact_secrets
from followspot.pipeline.service.workspace import Workspace

YAML_MEDIA_TYPE = "application/yaml"
_DOCUMENT_MEDIA_TYPE = {"schema": {"type": "object", "additionalProperties": True}}
_PIPELINE_CONTENT = dict.fromkeys(("application/json", YAML_MEDIA_TYPE), _DOCUMENT_MEDIA_TYPE)

router = APIRouter(tags=["files"])


@router.get(
    "/jobs/{id}/pipeline", response_class=Response, responses={200: {"content": _PIPELINE_CONTENT}}
)
async def get_job_pipeline(
    service: ServiceDep, job_id: JobIdPath, format: Literal["json", "yaml"] = "json"
) -> Response:
    """Return the job's pipeline, with a variable such as `${CAMERA_PASSWORD}` for each secret.

    The JSON can be changed and sent to `POST /v1/jobs?from_job=ID`, which restores the secrets.
    The YAML is a file for `followspot run`, with absolute paths.
    """
    document = await read_job_document(service, job_id)
    if format == "json":
        return JSONResponse(await asyncio.to_thread(redact_secrets, document))
    text = await asyncio.to_thread(_format_yaml, document, service.workspace, is_redacted=True)
    return Response(text, media_type=YAML_MEDIA_TYPE)


@router.post(
    "/pipelines/yaml",
    name="pipeline_yaml",
    openapi_extra=PIPELINE_BODY_OPENAPI,
    response_class=Response,
    responses={200: {"content": {YAML_MEDIA_TYPE: _DOCUMENT_MEDIA_TYPE}}},
)
async def export_pipeline(
    service: ServiceDep, request: Request, from_job: FromJobQuery = None
) -> Response:
    """Return the pipeline as a file for `followspot run`, with absolute paths and no passwords."""
    workspace = service.workspace
    async with parse_pipeline_body(request) as body:
        document = await restore_job_secrets(service, body, from_job)
        # Planning validates the document. No job is created.
        await workspace.create_plan(document, "new")
        text = await asyncio.to_thread(
            _format_yaml, document, workspace, is_redacted=from_job is not None
        )
    return Response(text, media_type=YAML_MEDIA_TYPE)


def _format_yaml(document: Any, workspace: Workspace, *, is_redacted: bool) -> str:
    """Return `document` without its passwords or, if `is_redacted`, without any secret."""
    portable_document = build_portable_document(document, workspace.get_path_resolver())
    return yaml.safe_dump(
        redact_secrets(portable_document) if is_redacted else portable_document,
        sort_keys=False,
        allow_unicode=True,
        default_flow_style=None,
    )
