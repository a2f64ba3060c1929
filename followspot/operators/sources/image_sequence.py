"""Numbered image files, with the reading interface of `VideoFile`."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from warnings import catch_warnings

import av
from PIL import Image

from followspot.errors import InputError
from followspot.io.images import decode_image
from followspot.operators.imaging.conversion import check_size, get_display_size
from followspot.operators.source_warnings import WarningLog
from followspot.operators.sources.video_decoder import FileFrame, ReadOptions


class ImageSequence:
    """One frame for each of `paths`, at a constant frame rate."""

    creation_time = None

    def __init__(self, paths: Sequence[Path], fps: float) -> None:
        self.paths = paths
        self.is_incomplete = False
        """Whether `read_frames` has skipped an unreadable image."""
        self.fps = Fraction(fps)
        self.estimated_frame_count = len(paths)
        self.duration_seconds = len(paths) / fps
        self.size = get_display_size(_read_first_image(paths), pixel_aspect_ratio=1)

    def count_frames(self) -> int:
        """Return the frame count."""
        return len(self.paths)

    def read_frames(self, options: ReadOptions, warnings: WarningLog) -> Iterator[FileFrame]:
        """Yield every frame. One that is out of range has no image, nor has an unreadable one."""
        for index, path in enumerate(self.paths):
            time = float(index / self.fps)
            image = None
            if index >= options.first_frame and options.start_time <= time < options.end_time:
                try:
                    image = _read_image(path)
                except InputError as error:
                    self.is_incomplete = True
                    warnings.add_warning(
                        f"file:{path}", f"{error}; it is skipped", is_incomplete=True
                    )
            yield FileFrame(index, time, image)


def _read_first_image(paths: Sequence[Path]) -> av.VideoFrame:
    """Return the first readable image. If there is none, raise the first one's error."""
    first_error = None
    for path in paths:
        try:
            return _read_image(path)
        except InputError as error:
            first_error = first_error or error
    raise first_error or InputError("there are no images")


def _read_image(path: Path) -> av.VideoFrame:
    try:
        # Check the header first, because a small file can decompress to gigabytes.
        with catch_warnings(action="ignore"), Image.open(path) as header:
            check_size(header.width, header.height, path)
        return av.VideoFrame.from_ndarray(decode_image(path.read_bytes(), str(path)), "bgr24")
    except Image.DecompressionBombError:
        raise InputError(f"{path}: is over the limit of 8192x8192") from None
    except OSError as error:
        reason = error.strerror or "it is not an image"
        raise InputError(f"{path}: cannot be read: {reason}") from None
