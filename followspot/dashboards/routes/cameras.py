"""Routes that create, list, edit and delete cameras."""

from typing import Any

from fastapi import APIRouter, Request, Response

from followspot.dashboards.camera_status import (
    Camera,
    CameraList,
    get_camera_status,
    list_camera_statuses,
)
from followspot.dashboards.parameters import JobIdPath, ServiceDep
from followspot.dashboards.pipeline_body import parse_pipeline_body
from followspot.errors import InputError
from followspot.pipeline.config.camera import CameraSpec

READ_ONLY_KEYS = Camera.model_fields.keys() - CameraSpec.model_fields.keys()
"""A request may echo these from a reply. They are ignored."""

router = APIRouter(prefix="/cameras", tags=["cameras"])


def _describe_body(title: str, *, is_partial: bool) -> dict[str, Any]:
    """Return the OpenAPI request body. It refers to schemas that the document already has."""
    schema = CameraSpec.model_json_schema(ref_template="#/components/schemas/{model}")
    del schema["$defs"]
    if is_partial:
        # A generated client would send each default, and so reset that key.
        del schema["required"]
        for property_schema in schema["properties"].values():
            property_schema.pop("default", None)
    media_type = {"schema": schema | {"title": title}}
    return {"requestBody": {"required": True, "content": {"application/json": media_type}}}


@router.post("", status_code=201, openapi_extra=_describe_body("NewCamera", is_partial=False))
async def create_camera(service: ServiceDep, request: Request, response: Response) -> Camera:
    """Add a camera. It need not be reachable yet: its `health` says whether it is."""
    async with parse_pipeline_body(request) as document:
        camera = await service.camera_manager.create_camera(_select_settings(document))
    response.headers["Location"] = f"/v1/cameras/{camera.id}"
    return await get_camera_status(service, camera.id)


@router.get("")
async def list_cameras(service: ServiceDep) -> CameraList:
    """List all cameras by name, each with its settings and its health."""
    return CameraList(items=await list_camera_statuses(service))


@router.get("/{id}")
async def get_camera(service: ServiceDep, camera_id: JobIdPath) -> Camera:
    """Return a camera's settings, without secrets, and its health."""
    return await get_camera_status(service, camera_id)


@router.patch("/{id}", openapi_extra=_describe_body("CameraEdit", is_partial=True))
async def update_camera(service: ServiceDep, camera_id: JobIdPath, request: Request) -> Camera:
    """Replace the keys that the body has. Null restores a default, and `***` keeps a secret.

    A change of `name`, `time_zone`, `operators`, `sinks` or `clips` keeps the connection.
    """
    async with parse_pipeline_body(request) as document:
        await service.camera_manager.update_camera(camera_id, _select_settings(document))
    return await get_camera_status(service, camera_id)


@router.delete("/{id}", status_code=204)
async def delete_camera(service: ServiceDep, camera_id: JobIdPath) -> None:
    """Remove a camera, and delete its whole history."""
    await service.camera_manager.delete_camera(camera_id)


def _select_settings(document: Any) -> dict[str, Any]:
    """Return the body without its read-only keys. Raise InputError unless it is a mapping."""
    if not isinstance(document, dict):
        raise InputError(f"the body must be a mapping of {', '.join(CameraSpec.model_fields)}")
    return {key: value for key, value in document.items() if key not in READ_ONLY_KEYS}
