"""The entries of a directory of the media root, or of the uploads."""

from pathlib import Path
from typing import Literal

from followspot.dashboards.schemas import ResponseModel
from followspot.errors import InputError
from followspot.io.paths import get_natural_sort_key
from followspot.operators.sources.factory import VIDEO_SUFFIXES
from followspot.pipeline.config.paths import UPLOAD_PREFIX, SandboxedPathResolver
from followspot.types import format_utc


class MediaEntry(ResponseModel):
    name: str
    uri: str
    kind: Literal["folder", "video"]
    bytes: int | None
    modified: str | None
    """When a file was last written, in UTC."""


def describe_file(path: Path, uri: str) -> MediaEntry:
    """Return the entry of the file at `path`."""
    status = path.stat()
    modified = format_utc(status.st_mtime)
    return MediaEntry(
        name=path.name, uri=uri, kind="video", bytes=status.st_size, modified=modified
    )


def list_media_entries(resolver: SandboxedPathResolver, directory: str) -> list[MediaEntry]:
    """Return subdirectories and then videos, each in natural order. Uploads are newest first."""
    is_uploads = directory == UPLOAD_PREFIX
    try:
        paths = list(resolver.resolve_input(directory).iterdir())
    except OSError as error:
        raise InputError(f"{directory!r:.200} cannot be listed: {error.strerror}") from None
    uri_prefix = directory if is_uploads or not directory else f"{directory.rstrip('/')}/"
    subdirectories = []
    videos = []
    for path in sorted(paths, key=get_natural_sort_key):
        name = path.name
        if name.startswith(".") or not name.isprintable() or not resolver.is_readable(path):
            continue
        uri = uri_prefix + name
        if path.is_dir():
            entry = MediaEntry(name=name, uri=uri, kind="folder", bytes=None, modified=None)
            subdirectories.append(entry)
        elif path.is_file() and (is_uploads or path.suffix.lower() in VIDEO_SUFFIXES):
            videos.append(describe_file(path, uri))
    if is_uploads:
        videos.sort(key=lambda video: video.modified or "", reverse=True)
    return subdirectories + videos
