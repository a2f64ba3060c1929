"""Binary responses, and their OpenAPI descriptions."""

from collections.abc import Mapping
from typing import Any

from fastapi import Response

from followspot.pipeline.stream.results import Snapshot
from followspot.types import format_utc


def describe_content(*media_types: str) -> dict[int | str, dict[str, Any]]:
    """Return a route's `responses` argument for a body that has one of `media_types`."""
    return {200: {"content": {media_type: {} for media_type in media_types}}}


JPEG_RESPONSES = describe_content("image/jpeg")


def build_snapshot_response(
    snapshot: Snapshot, extra_headers: Mapping[str, object] | None = None
) -> Response:
    """Return the JPEG of `snapshot`, with its metadata in headers. None values are omitted."""
    width, height = snapshot.size
    values = {
        "X-Frame": snapshot.frame,
        "X-Time": round(snapshot.time, 6),
        "X-Utc": format_utc(snapshot.utc),
        "X-Width": width,
        "X-Height": height,
        **(extra_headers or {}),
    }
    headers = {name: str(value) for name, value in values.items() if value is not None}
    return Response(snapshot.jpeg, headers=headers, media_type="image/jpeg")
