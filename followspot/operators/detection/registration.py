"""Measures how a camera's view has shifted, and how much of it is still recognizable."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from followspot.frame import Floats, Pixels

MAX_CORNERS = 80
MIN_CORNERS = 8
MIN_CORNER_DISTANCE = 14
MIN_CORNER_CONTRAST = 3.5
"""The standard deviation of a corner's patch, in gray levels. Noise stays below it."""
MIN_CORNER_SPREAD_FRACTION = 0.15
"""Corners whose hull covers less of the image than this may all lie on one object."""
MIN_SHIFT_PIXELS = 0.3
MAX_INLIER_ERROR_PIXELS = 0.7
MIN_PATCH_CORRELATION = 0.75
_PATCH_RADIUS = 5
_PATCH_OFFSETS = np.arange(-_PATCH_RADIUS, _PATCH_RADIUS + 1)


class Registration(NamedTuple):
    """The relation of an image to a reference image."""

    matrix: NDArray[np.float64] | None
    """The (2, 3) similarity from the reference to the image. None if they are aligned."""
    matched_corners: NDArray[np.intp]
    """(N, 2): x and y of the reference's corners whose patches are in the image too."""
    matched_fraction: float | None
    """Of the reference's corners. None if it is too plain to tell."""

    def compute_corner_shifts(self, width: int, height: int) -> Floats:
        """Return the (2, 2) shifts of the top-left and bottom-right corners, in pixels."""
        if self.matrix is None:
            return np.zeros((2, 2), np.float32)
        points = np.array([[0, 0, 1], [width, height, 1]])
        return np.asarray(points @ self.matrix.T - points[:, :2], np.float32)


def register_images(luma: Floats, reference_luma: Floats) -> Registration:
    """Track the corners of `reference_luma` into `luma`, which has about the same exposure."""
    image = _smooth_luma(luma)
    reference = _smooth_luma(reference_luma)
    corners = _find_corners(reference)
    if not _are_spread(corners, reference):
        return Registration(None, corners[:0], None)
    matrix = _estimate_similarity(image, reference, corners)
    if matrix is not None:
        image = warp_to_reference(image, matrix, np.zeros_like(image))
    # An infrared image inverts the contrast of some surfaces, so the sign is ignored.
    correlations = np.abs(
        (_normalize_patches(image, corners) * _normalize_patches(reference, corners)).sum(1)
    )
    is_matched = correlations > MIN_PATCH_CORRELATION
    return Registration(matrix, corners[is_matched], float(is_matched.mean()))


def warp_to_reference[T: (np.uint8, np.float32)](
    plane: NDArray[T], matrix: NDArray[np.float64], fill: NDArray[T]
) -> NDArray[T]:
    """Return `plane` in the reference's coordinates, with `fill` where it has no pixels."""
    warped = fill.copy()
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    height, width = plane.shape
    cv2.warpAffine(plane, matrix, (width, height), warped, flags, cv2.BORDER_TRANSPARENT)
    return warped


def compute_detail(luma: Floats) -> float:
    """Return the mean contrast at scales of a few pixels, which noise barely affects."""
    difference = cv2.absdiff(cv2.blur(luma, (5, 5)), cv2.blur(luma, (15, 15)))
    return float(cv2.mean(difference)[0])


def _smooth_luma(luma: Floats) -> Pixels:
    return np.asarray(
        cv2.GaussianBlur(cv2.convertScaleAbs(np.maximum(luma, 0)), (3, 3), 0), np.uint8
    )


def _find_corners(image: Pixels) -> NDArray[np.intp]:
    """Return the (N, 2) x and y of distinct corners whose patches lie inside `image`."""
    # Half the resolution is precise enough to select patches, at a quarter of the cost.
    interior = image[_PATCH_RADIUS:-_PATCH_RADIUS:2, _PATCH_RADIUS:-_PATCH_RADIUS:2]
    points = None
    if interior.size:
        points = cv2.goodFeaturesToTrack(interior, MAX_CORNERS, 0.005, MIN_CORNER_DISTANCE / 2)
    if points is None:
        return np.zeros((0, 2), np.intp)
    corners = 2 * points.reshape(-1, 2).astype(np.intp) + _PATCH_RADIUS
    return np.asarray(corners[_gather_patches(image, corners).std(1) > MIN_CORNER_CONTRAST])


def _are_spread(corners: NDArray[np.intp], image: Pixels) -> bool:
    if len(corners) < MIN_CORNERS:
        return False
    hull_area = cv2.contourArea(cv2.convexHull(corners.astype(np.int32)))
    return hull_area > MIN_CORNER_SPREAD_FRACTION * image.size


def _estimate_similarity(
    image: Pixels, reference: Pixels, corners: NDArray[np.intp]
) -> NDArray[np.float64] | None:
    """Return the transform that most corners agree on, or None if that is about the identity."""
    points = corners.astype(np.float32)
    tracked_points, status, _ = cv2.calcOpticalFlowPyrLK(
        reference, image, points, points.copy(), winSize=(13, 13), maxLevel=2
    )
    is_tracked = status.ravel() > 0
    points = points[is_tracked]
    tracked_points = tracked_points[is_tracked]
    static_count = (np.linalg.norm(tracked_points - points, axis=1) < MIN_SHIFT_PIXELS).sum()
    if len(points) < MIN_CORNERS or static_count > len(points) / 2:
        return None
    matrix, inliers = cv2.estimateAffinePartial2D(
        points, tracked_points, ransacReprojThreshold=MAX_INLIER_ERROR_PIXELS, maxIters=200
    )
    if matrix is None or not _are_spread(corners[is_tracked][inliers.ravel() > 0], reference):
        return None
    shifts = np.linalg.norm(points @ matrix[:, :2].T + matrix[:, 2] - points, axis=1)
    if shifts.max() < MIN_SHIFT_PIXELS or inliers.sum() <= static_count:
        return None
    return np.asarray(matrix, np.float64)


def _gather_patches(image: Pixels, corners: NDArray[np.intp]) -> Floats:
    """Return a row of pixels for each corner."""
    rows = corners[:, 1, None, None] + _PATCH_OFFSETS[:, None]
    columns = corners[:, 0, None, None] + _PATCH_OFFSETS
    return image[rows, columns].reshape(len(corners), -1).astype(np.float32)


def _normalize_patches(image: Pixels, corners: NDArray[np.intp]) -> Floats:
    patches = _gather_patches(image, corners)
    patches -= patches.mean(1, keepdims=True)
    return np.asarray(patches / (np.linalg.norm(patches, axis=1, keepdims=True) + 1))
