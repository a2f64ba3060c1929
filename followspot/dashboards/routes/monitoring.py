"""Routes for liveness checks and Prometheus."""

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST

from followspot.dashboards.metrics import render_metrics
from followspot.dashboards.parameters import ServiceDep

router = APIRouter(tags=["server"])


@router.get("/healthz", name="healthz", openapi_extra={"security": []})
async def get_health() -> dict[str, str]:
    return {"status": "ok"}


@router.get("/metrics", name="prometheus", response_class=PlainTextResponse)
async def get_metrics(service: ServiceDep) -> Response:
    return Response(await render_metrics(service), media_type=CONTENT_TYPE_LATEST)
