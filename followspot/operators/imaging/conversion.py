"""Conversions from decoded images to frames, and from frames to scaled and BGR images."""

import math
from dataclasses import replace
from typing import NamedTuple, cast

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter
from numpy.typing import NDArray

from followspot.errors import InputError
from followspot.frame import Frame, Pixels, Yuv, get_rgb_matrix

MAX_PIXELS = 8192 * 8192

# Values of FFmpeg's AVColorSpace.
_BT709 = 1
_BT601 = 5
_BT2020 = 9
LUMA_WEIGHTS = {_BT709: (0.2126, 0.0722), _BT2020: (0.2627, 0.0593), _BT601: (0.299, 0.114)}
"""The weights of red and blue in luma, by color space."""
_PLANAR_FORMATS = {"yuv420p", "yuv422p", "yuv444p", "yuvj420p", "yuvj422p", "yuvj444p"}

Size = tuple[int, int]
"""Width and height, in pixels."""


def check_size(width: int, height: int, image_name: object = "the image") -> None:
    """Raise `InputError` if the image is empty or has more than MAX_PIXELS."""
    if not 0 < width * height <= MAX_PIXELS:
        raise InputError(f"{image_name}: {width}x{height} is over the limit of 8192x8192")


class Orientation(NamedTuple):
    """One of the eight rotations and mirrors: an optional transpose, and then flips."""

    is_transposed: bool = False
    flips_x: bool = False
    flips_y: bool = False
    residual_degrees: int = 0
    """The part of the declared rotation that is not a quarter turn, and is ignored."""

    def apply_to[T: np.generic](self, plane: NDArray[T]) -> NDArray[T]:
        """Return the (height, width) `plane` as it is displayed, copied only if it changes."""
        if not (self.is_transposed or self.flips_x or self.flips_y):
            return plane
        view = plane.T if self.is_transposed else plane
        return view[:: -1 if self.flips_y else 1, :: -1 if self.flips_x else 1].copy()


_UPRIGHT = Orientation()


def get_orientation(image: av.VideoFrame) -> Orientation:
    """Return the orientation that is nearest to the image's display matrix."""
    matrix = image.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return _UPRIGHT
    # The stored point (x, y) is displayed at (a x + c y, b x + d y).
    a, b, _, c, d = np.frombuffer(cast(bytes, matrix), np.int32)[:5].tolist()
    degrees = math.degrees(math.atan2(abs(b) * math.hypot(a, c), abs(a) * math.hypot(b, d)))
    if round(degrees) > 45:
        return Orientation(True, c < 0, b < 0, residual_degrees=round(90 - degrees))
    return Orientation(False, a < 0, d < 0, residual_degrees=round(degrees))


def get_display_size(image: av.VideoFrame, pixel_aspect_ratio: float) -> Size:
    """Return the size of `image` with square pixels and with its orientation applied."""
    width = round(image.width * pixel_aspect_ratio)
    height = image.height
    check_size(width, height)
    return (height, width) if get_orientation(image).is_transposed else (width, height)


class FrameNormalizer:
    """Creates upright planar YUV frames of one size, so that a source has one coordinate system."""

    def __init__(self, size: Size) -> None:
        self.size = size
        self._reformatter = VideoReformatter()

    def create_frame(
        self, image: av.VideoFrame, index: int, time: float, utc: float | None
    ) -> Frame:
        """Return `image` as a frame, whose planes are views unless a conversion is needed."""
        orientation = get_orientation(image)
        width, height = self.size[::-1] if orientation.is_transposed else self.size
        format_name = image.format.name
        if format_name not in _PLANAR_FORMATS or image.width != width or image.height != height:
            is_rgb = image.format.is_rgb or image.format.has_palette
            image = self._reformatter.reformat(
                image,
                width,
                height,
                "yuv420p",
                dst_color_range=ColorRange.MPEG,
                dst_colorspace=Colorspace.ITU601 if is_rgb else None,
                threads=1,
            )
            format_name = image.format.name
        planes = tuple(orientation.apply_to(get_plane_view(plane)) for plane in image.planes)
        is_full_range = image.color_range == ColorRange.JPEG or "j" in format_name
        # Like FFmpeg, treat any other color space as BT.601.
        red_weight, blue_weight = LUMA_WEIGHTS.get(image.colorspace, LUMA_WEIGHTS[_BT601])
        return Frame(index, time, planes, Yuv(red_weight, blue_weight, is_full_range), utc)


def get_plane_view(plane: av.video.plane.VideoPlane) -> Pixels:
    """Return a (height, width) view of `plane`, without its row padding."""
    rows = np.frombuffer(cast(bytes, plane), np.uint8).reshape(plane.height, plane.line_size)
    return rows[:, : plane.width]


def compute_fitted_size(frame: Frame, max_side: int | None) -> Size:
    """Return the frame's size, scaled down so that no side exceeds `max_side`."""
    scale = min(1, max_side / max(frame.width, frame.height)) if max_side else 1
    return max(1, round(frame.width * scale)), max(1, round(frame.height * scale))


def downscale_frame(frame: Frame, max_side: int | None) -> Frame:
    """Return `frame` with no side over `max_side`, and without chroma subsampling."""
    size = compute_fitted_size(frame, max_side)
    return replace(frame, planes=tuple(_resize_plane(plane, size) for plane in frame.planes))


def _resize_plane(plane: Pixels, size: Size) -> Pixels:
    interpolation = cv2.INTER_AREA if plane.shape[1] > 1.5 * size[0] else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(plane, size, interpolation=interpolation), np.uint8)


def convert_to_bgr(frame: Frame, max_side: int | None = None) -> Pixels:
    """Return `frame` as a (height, width, 3) BGR image with no side over `max_side`."""
    channels = cv2.merge(downscale_frame(frame, max_side).planes)
    bgr_matrix = get_rgb_matrix(frame.encoding)[::-1].copy()
    return np.asarray(cv2.transform(channels, bgr_matrix), np.uint8)
