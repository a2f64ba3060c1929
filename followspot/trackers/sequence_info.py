"""Reads the frame rate and image directory that a data set states beside a sequence's labels."""

import math
import re
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from followspot.errors import InputError
from followspot.io.images import DEFAULT_IMAGE_FPS
from followspot.io.text import read_text

MAX_METADATA_BYTES = 2**20

_FPS_KEYS = {"seqinfo.ini": "framerate", "sequence": "fps", "meta_info.ini": "anno_fps"}
"""By file name, for MOTChallenge, VOT and GOT-10k."""
_PROPERTY_PATTERN = re.compile(r"^[ \t]*([\w.]+)[ \t]*[=:](.*)", re.MULTILINE)


class SequenceInfo(NamedTuple):
    fps: float = DEFAULT_IMAGE_FPS
    image_subdirectory: str | None = None


def read_sequence_info(directory: Path) -> SequenceInfo:
    """Return what the metadata file in `directory` states, with defaults for the rest."""
    for file_name, fps_key in _FPS_KEYS.items():
        path = directory / file_name
        if path.is_file():
            matches = _PROPERTY_PATTERN.findall(read_text(path, MAX_METADATA_BYTES))
            properties = {key.lower(): value.strip() for key, value in matches}
            fps_text = properties.get(fps_key)
            fps = _parse_fps(path, fps_text) if fps_text else DEFAULT_IMAGE_FPS
            return SequenceInfo(fps, _get_image_subdirectory(properties))
    return SequenceInfo()


def _parse_fps(path: Path, text: str) -> float:
    try:
        fps = float(text.lower().removesuffix("hz"))
    except ValueError:
        fps = math.nan
    if not 0 < fps < math.inf:
        raise InputError(f"{path}: the frame rate is {text!r}; allowed: a number over 0")
    return fps


def _get_image_subdirectory(properties: dict[str, str]) -> str | None:
    if channel := properties.get("channels.color") or properties.get("channels.ir"):
        # VOT gives a directory, or a pattern such as color/%08d.jpg.
        pattern = PurePosixPath(channel.replace("\\", "/"))
        return str(pattern.parent if pattern.suffix else pattern)
    return properties.get("imdir")
