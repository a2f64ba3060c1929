"""The web page."""

import hashlib
from pathlib import Path

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from followspot.dashboards.middleware.response_headers import VERSIONED_PREFIX

STATIC_DIRECTORY = Path(__file__).parents[1] / "static"

router = APIRouter(include_in_schema=False)


# This is not a coroutine, because it reads files.
@router.get("/")
def get_page() -> HTMLResponse:
    text = (STATIC_DIRECTORY / "index.html").read_text(encoding="utf-8")
    return HTMLResponse(text.replace('"static/', f'".{VERSIONED_PREFIX}{_hash_static_files()}/'))


def _hash_static_files() -> str:
    digest = hashlib.sha256()
    for path in sorted(STATIC_DIRECTORY.rglob("*.*")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]
