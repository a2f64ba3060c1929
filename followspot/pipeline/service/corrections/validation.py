"""The checks of a correction that need no tracking. They block, so run them on a thread."""

from itertools import count

from followspot.errors import ConflictError, FieldError, NotFoundError
from followspot.pipeline.store import corrections, targets
from followspot.pipeline.store.corrections import CorrectionRequest
from followspot.pipeline.store.database import Store
from followspot.pipeline.store.sources import SourceRecord
from followspot.pipeline.store.sql import UNFINISHED_STATES
from followspot.types import Start, check_name

MAX_SPLIT_STEM_LENGTH = 190
"""Leaves space for a suffix within the 200 characters of a name."""


def prepare_request(
    store: Store, source: SourceRecord, request: CorrectionRequest
) -> CorrectionRequest:
    """Return `request` with a split's default name. Raise InputError if it cannot succeed."""
    for key in ("target", "other", "name"):
        if (name := getattr(request, key)) is not None:
            with FieldError.prefix_keys(key):
                check_name("target", name)
    if request.other == request.target:
        raise FieldError("a target cannot be merged with itself", "other")
    if request.creates_target and request.box is None:
        raise FieldError("a new target needs a box", "box")
    if source.live and source.state in UNFINISHED_STATES:
        raise ConflictError("a camera's results can be edited once its job has ended", "source")
    if source.live and request.box:
        raise ConflictError("a camera's past frames cannot be tracked again", "source")
    check_position(source, request)
    if request.type == "split" and request.name is None:
        names = (f"{request.target[:MAX_SPLIT_STEM_LENGTH]}-{number}" for number in count(2))
        request = request._replace(
            name=next(name for name in names if not _has_target(store, source, name))
        )
    # A pending correction may yet create or rename a target.
    if not store.run_query_blocking(corrections.count_pending_corrections, source.id):
        check_names(store, source, request)
    return request


def check_position(source: SourceRecord, request: CorrectionRequest) -> None:
    """Raise InputError for a box outside the image, or a frame after an ended source's last."""
    if source.frame is None or source.width is None or source.height is None:
        raise ConflictError("this source has no results", "source")
    if source.state not in UNFINISHED_STATES and (request.frame or 0) > source.frame:
        raise FieldError(f"frame {request.frame} is past the last one, {source.frame}", "frame")
    if request.box:
        with FieldError.prefix_keys("box"):
            Start(request.target, request.box).get_validated_box(source.width, source.height)


def check_names(store: Store, source: SourceRecord, request: CorrectionRequest) -> None:
    """Raise NotFoundError for a target that is missing, or ConflictError for a name in use."""
    names = {"target": request.target, "other": request.other, "name": request.name}
    for key, name in names.items():
        if name is None:
            continue
        is_new = key == "name" or (key == "target" and request.creates_target)
        exists = _has_target(store, source, name)
        if is_new and exists:
            raise ConflictError(f"this source already has a target named {name!r}", key)
        if not (is_new or exists):
            raise NotFoundError(f"there is no target named {name!r:.200}", key)


def _has_target(store: Store, source: SourceRecord, name: str) -> bool:
    return store.run_query_blocking(targets.find_target, source.id, name) is not None
