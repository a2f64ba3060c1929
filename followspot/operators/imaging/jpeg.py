"""JPEG encoding of images and thumbnails."""

import cv2

from followspot.frame import Pixels
from followspot.trackers.crop import Window, crop

THUMBNAIL_SIZE = 112
THUMBNAIL_QUALITY = 70


def encode_jpeg(bgr: Pixels, quality: int = 85) -> bytes:
    _, encoded = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])
    return encoded.tobytes()


def encode_thumbnail(window: Window) -> bytes:
    """Return a square JPEG of `window`."""
    (rgb,) = crop([window], THUMBNAIL_SIZE)
    return encode_jpeg(rgb[:, :, ::-1], THUMBNAIL_QUALITY)
