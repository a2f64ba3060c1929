"""Ensures that a source's results are combined only with the recording that they came from."""

import asyncio
from contextlib import closing

import cv2
import numpy as np

from followspot.errors import ConflictError, InputError, RunError
from followspot.frame import Frame
from followspot.io.file_identity import compute_identity, matches_identity
from followspot.io.images import decode_image
from followspot.operators.base import View
from followspot.operators.imaging.conversion import convert_to_bgr
from followspot.operators.imaging.jpeg import encode_jpeg
from followspot.operators.sources.base import Source
from followspot.pipeline.store import sources
from followspot.pipeline.store.database import Store
from followspot.pipeline.store.sources import SourceRecord
from followspot.pipeline.stream.loop import STILL_JPEG_QUALITY, STILL_MAX_SIDE

STILL_BLOCK_SIDE = 8
MAX_STILL_DIFFERENCE = 8
"""In grey levels, between the means of two blocks. It allows for another version of a codec."""


async def record_identity(store: Store, record: SourceRecord, source: Source) -> None:
    """Store the identity of a recording that has no results yet, before it is opened.

    If it has results, raise RunError unless the recording is unchanged.
    """
    if source.live:
        return
    if record.frame is None:
        identity = await asyncio.to_thread(compute_identity, source.files)
        await store.run_update(sources.save_identity, record.id, identity)
    elif record.identity and not await asyncio.to_thread(
        matches_identity, source.files, record.identity
    ):
        raise RunError(f"{source}: has changed since frame {record.frame} was tracked")


def create_changed_error(recording: Source) -> ConflictError:
    """Return the error for a request to draw results on a recording that they are not from."""
    return ConflictError(
        f"{recording}: has changed since the job tracked it; restore the file, or run a new job",
        "source",
    )


def matches_first_frame(recording: Source, view: View) -> bool:
    """Return whether the first frame of `recording` is the one in `view`. This decodes it.

    It is the only check for a source that was tracked under schema 1, which has no identity.
    """
    try:
        with closing(recording.open().read_items()) as items:
            frame = next((item for item in items if isinstance(item, Frame)), None)
    except InputError:
        return False
    if frame is None or (frame.width, frame.height) != (view.width, view.height):
        return False
    still = encode_jpeg(convert_to_bgr(frame, STILL_MAX_SIDE), STILL_JPEG_QUALITY)
    difference = _compute_block_means(still) - _compute_block_means(view.still)
    return bool(np.abs(difference).max() <= MAX_STILL_DIFFERENCE)


def _compute_block_means(jpeg: bytes) -> np.ndarray:
    image = decode_image(jpeg, "still").astype(np.float32)
    return cv2.blur(image, (STILL_BLOCK_SIDE, STILL_BLOCK_SIDE))
