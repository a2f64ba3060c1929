"""Detects a static scene from keyframes alone, so that the frames between them can be skipped."""

import math
from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import pairwise
from typing import NamedTuple

import av
import cv2
import numpy as np
from numpy.typing import NDArray

from followspot.frame import Floats
from followspot.operators.imaging.conversion import get_orientation, get_plane_view
from followspot.operators.imaging.illumination import LUMA_OFFSET, estimate_illumination_gain
from followspot.operators.sources.ffmpeg import Packet

MAX_SAMPLE_SIDE = 240
CHANGE_THRESHOLD = 10
"""In gray levels, after downsampling and illumination compensation."""
MIN_CHANGED_SAMPLES = 3
_MASK_MARGIN_KERNEL = np.ones((3, 3), np.uint8)
"""Downsampling and blurring spread a change by one sample."""

type Polygon = tuple[tuple[float, float], ...]
"""Vertices, as x and y in the displayed frame."""


class _DecodedKeyframe(NamedTuple):
    image: av.VideoFrame
    downsampled_luma: Floats


class StaticSceneDetector:
    """Compares consecutive keyframes. `codec` must not be used for anything else.

    Changes within `masks` are ignored. Their vertices are fractions of the frame's size.
    """

    def __init__(self, codec: av.VideoCodecContext, masks: Sequence[Polygon] = ()) -> None:
        self._get_unmasked_region = lru_cache(1)(partial(_rasterize_unmasked_region, masks))
        # Each keyframe takes part in three consecutive comparisons.
        self._decode_keyframe = lru_cache(3)(partial(_decode_keyframe, codec))

    def decode_if_static(
        self, previous: Packet, current: Packet, following: Packet
    ) -> av.VideoFrame | None:
        """Return the image of `current` if nothing moves across the three keyframes."""
        keyframes = [
            keyframe
            for packet in (previous, current, following)
            if packet.is_keyframe and (keyframe := self._decode_keyframe(packet))
        ]
        if len(keyframes) < 3:
            return None
        lumas = [keyframe.downsampled_luma for keyframe in keyframes]
        if all(self._is_unchanged(before, after) for before, after in pairwise(lumas)):
            return keyframes[1].image
        return None

    def _is_unchanged(self, before: Floats, after: Floats) -> bool:
        if before.shape != after.shape:
            return False
        gain = estimate_illumination_gain(after, before, stride=3)
        difference = np.abs(after + LUMA_OFFSET - gain * (before + LUMA_OFFSET))
        is_changed = (difference > CHANGE_THRESHOLD) & self._get_unmasked_region(after.shape)
        return int(np.count_nonzero(is_changed)) < MIN_CHANGED_SAMPLES


def _decode_keyframe(codec: av.VideoCodecContext, packet: Packet) -> _DecodedKeyframe | None:
    try:
        images = codec.decode(packet) + codec.decode(None)
    except av.FFmpegError:
        images = []
    codec.flush_buffers()
    return _DecodedKeyframe(images[0], _downsample_luma(images[0])) if images else None


def _downsample_luma(image: av.VideoFrame) -> Floats:
    """Return the image's luma, oriented as it is displayed."""
    orientation = get_orientation(image)
    if image.format.name not in ("yuv420p", "yuvj420p"):
        image = image.reformat(format="gray", threads=1)
    factor = math.ceil(max(image.width, image.height) / MAX_SAMPLE_SIDE)
    size = max(1, image.width // factor), max(1, image.height // factor)
    luma = cv2.resize(get_plane_view(image.planes[0]), size, interpolation=cv2.INTER_AREA)
    # Keyframes are compressed independently, so even a static scene differs at sharp edges.
    blurred = np.asarray(cv2.blur(luma.astype(np.float32), (2, 2)), np.float32)
    return orientation.apply_to(blurred)


def _rasterize_unmasked_region(
    masks: Sequence[Polygon], shape: tuple[int, ...]
) -> NDArray[np.bool_]:
    """Return a (height, width) array that is true outside `masks`."""
    masked = np.zeros(shape, np.uint8)
    for polygon in masks:
        vertices = np.round(np.array(polygon) * shape[::-1]).astype(np.int32)
        cv2.fillPoly(masked, [vertices], 1)
    return np.asarray(cv2.dilate(masked, _MASK_MARGIN_KERNEL) == 0)
