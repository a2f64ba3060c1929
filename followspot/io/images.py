"""Image files, and directories of numbered images."""

from pathlib import Path

import cv2
import numpy as np

from followspot.errors import InputError
from followspot.frame import Pixels
from followspot.io.paths import get_natural_sort_key

IMAGE_SUFFIXES = frozenset({".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"})
DEFAULT_IMAGE_FPS = 30.0
"""The frame rate of an image directory that does not state one."""


def list_images(directory: Path) -> list[Path]:
    """Return the images in `directory` that are not hidden, in natural order."""
    paths = (path for path in directory.glob("[!.]*") if path.suffix.lower() in IMAGE_SUFFIXES)
    return sorted(paths, key=get_natural_sort_key)


def decode_image(data: bytes, name: str, flags: int = cv2.IMREAD_COLOR) -> Pixels:
    """Decode an image, to BGR by default. `name` identifies `data` in the error message."""
    image = cv2.imdecode(np.frombuffer(data, np.uint8), flags) if data else None
    if image is None:
        raise InputError(f"{name}: is not a readable image")
    return np.asarray(image, np.uint8)
