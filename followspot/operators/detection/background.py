"""A per-pixel Gaussian model of a fixed camera's background."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from followspot.checkpoint import rename_fields, saved
from followspot.frame import Floats, Pixels
from followspot.operators.detection.registration import (
    Registration,
    register_images,
    warp_to_reference,
)
from followspot.operators.imaging.illumination import fit_tone_map
from followspot.trackers.common.numerics import compute_ema_alpha

FOREGROUND_THRESHOLD_SIGMAS = 3.0
CHROMA_WEIGHT = 2.0
EDGE_JITTER_FRACTION = 0.3
"""A misalignment of under a pixel changes a sharp edge by this fraction of its contrast."""

# Standard deviations of the noise, in gray levels.
MIN_NOISE_SIGMA = 3.0
INITIAL_NOISE_SIGMA = 4.0
MAX_NOISE_SIGMA = 12.0

TONE_SAMPLE_STRIDE = 7
MIN_TONE_SAMPLE_FRACTION = 0.1
MIN_TONE_CHANGE = 1.5
"""A smaller change, in gray levels, is left to the moving average, so errors do not accumulate."""

# Time constants of the model's moving average, by the kind of pixel. Targets are never blended in.
BACKGROUND_ADAPTATION_SECONDS = 5.0
GHOST_ADAPTATION_SECONDS = 0.7
"""For a difference that is neither moving nor an object, such as the space that one has left."""
OBJECT_ADAPTATION_SECONDS = 30.0
MIN_MOVING_DIFFERENCE = 8.0
GHOST_EDGE_RATIO = 0.5

_SURROUND_WINDOW = (61, 61)
_OPENING_KERNEL = np.ones((2, 2), np.uint8)
_NEIGHBOR_KERNEL = np.ones((3, 3), np.uint8)
_MARGIN_KERNEL = np.ones((5, 5), np.uint8)


class Comparison(NamedTuple):
    """An image beside the background."""

    image: Floats
    """(3, H, W), aligned with the background."""
    expected: Floats
    """(3, H, W): the background under the image's illumination."""
    foreground_mask: Pixels  # (H, W), 0 or 1
    squared_distance: Floats  # (H, W), gray levels squared
    registration: Registration | None = None
    """None if nothing has changed."""

    def is_ghost(self, region: tuple[slice, slice]) -> bool:
        """Return whether the outline of the foreground in `region` is only in the background."""
        outline = cv2.morphologyEx(
            self.foreground_mask[region], cv2.MORPH_GRADIENT, _NEIGHBOR_KERNEL
        )
        image_strength, background_strength = (
            sum(
                cv2.morphologyEx(plane[region], cv2.MORPH_GRADIENT, _NEIGHBOR_KERNEL)[
                    outline > 0
                ].sum()
                for plane in image
            )
            for image in (self.image, self.expected)
        )
        return bool(image_strength < GHOST_EDGE_RATIO * background_strength)

    def remove_objects(self, object_mask: Pixels) -> Floats:
        """Return the image, with the background under `object_mask`, lit like its surroundings."""
        weights = (object_mask == 0).astype(np.float32)
        differences = weights * (self.image - self.expected)
        offsets = np.stack([cv2.blur(plane, _SURROUND_WINDOW) for plane in differences])
        offsets /= cv2.blur(weights, _SURROUND_WINDOW) + 1e-3
        return np.where(object_mask > 0, self.expected + offsets, self.image)


@saved("motion.background", rename_fields(born="creation_time", time="update_time"))
@dataclass(eq=False)
class Background:
    """The running mean and variance of (3, H, W) images of luma and zero-centered chroma."""

    mean: Floats  # (3, H, W)
    variance: Floats  # (H, W), of the weighted distance from the mean
    creation_time: float
    update_time: float

    @classmethod
    def from_image(cls, image: Floats, time: float) -> "Background":
        variance = np.full(image.shape[1:], INITIAL_NOISE_SIGMA**2, np.float32)
        return cls(image.copy(), variance, creation_time=time, update_time=time)

    def compare_image(self, image: Floats, object_mask: Pixels) -> Comparison:
        """Compensate for illumination and camera shake, and return what still differs.

        `object_mask` is 1 where objects are expected. They say nothing about the illumination.
        """
        comparison = self._segment_image(image, object_mask)
        if comparison.expected is self.mean and not comparison.foreground_mask.any():
            return comparison
        registration = register_images(*self._restore_contrast(image[0], comparison.expected[0]))
        if (matrix := registration.matrix) is not None:
            planes = zip(image, comparison.expected, strict=True)
            aligned = np.stack([warp_to_reference(plane, matrix, fill) for plane, fill in planes])
            comparison = self._segment_image(aligned, object_mask)
        return comparison._replace(registration=registration)

    def update_statistics(
        self,
        comparison: Comparison,
        moving_mask: Pixels,
        object_mask: Pixels,
        target_mask: Pixels,
        time: float,
    ) -> None:
        """Blend the image into the model, at a rate for each kind of pixel."""
        elapsed_seconds = time - self.update_time
        self.update_time = time
        # A new model uses its age as the time constant, which approximates a plain mean.
        age_seconds = max(time - self.creation_time, 1e-3)
        background_alpha = compute_ema_alpha(
            elapsed_seconds, min(BACKGROUND_ADAPTATION_SECONDS, age_seconds)
        )
        alpha = np.full(self.variance.shape, background_alpha, np.float32)
        variance_alpha = alpha
        if comparison.foreground_mask.any():
            is_foreground = cv2.dilate(comparison.foreground_mask, _MARGIN_KERNEL) > 0
            is_static = cv2.dilate(moving_mask, _MARGIN_KERNEL) == 0
            # Persistent motion that is no object, such as foliage, gradually raises the variance.
            variance_alpha = alpha * ~(is_foreground & ((object_mask | target_mask) > 0))
            for is_selected, seconds in (
                (True, BACKGROUND_ADAPTATION_SECONDS),
                (is_static, GHOST_ADAPTATION_SECONDS),
                (target_mask > 0, BACKGROUND_ADAPTATION_SECONDS),
                (object_mask > 0, OBJECT_ADAPTATION_SECONDS),
                (object_mask & target_mask > 0, np.inf),
            ):
                alpha[is_foreground & is_selected] = compute_ema_alpha(elapsed_seconds, seconds)
        self.mean = comparison.expected + alpha * (comparison.image - comparison.expected)
        squared_distance = np.minimum(comparison.squared_distance, 4 * self.variance)
        self.variance += variance_alpha * (squared_distance - self.variance)
        np.clip(self.variance, MIN_NOISE_SIGMA**2, MAX_NOISE_SIGMA**2, out=self.variance)

    def _restore_contrast(self, luma: Floats, expected_luma: Floats) -> tuple[Floats, Floats]:
        """Undo a loss of contrast in both. A dark view then keeps its corners, if it has any."""
        mean, deviation = (value.item() for value in cv2.meanStdDev(self.mean[0]))
        expected_mean, expected_deviation = (
            value.item() for value in cv2.meanStdDev(expected_luma)
        )
        gain = deviation / max(expected_deviation, MIN_TONE_CHANGE)
        if gain < 1.1:
            return luma, expected_luma
        offset = mean - gain * expected_mean
        return gain * luma + offset, gain * expected_luma + offset

    def _segment_image(self, image: Floats, object_mask: Pixels) -> Comparison:
        expected = self._match_illumination(image, object_mask)
        squares = np.square(image - expected)
        squared_distance = squares[0] + CHROMA_WEIGHT**2 * (squares[1] + squares[2])
        noise_threshold = FOREGROUND_THRESHOLD_SIGMAS**2 * self.variance
        mask = _remove_specks((squared_distance > noise_threshold).view(np.uint8))
        if mask.any():
            contrast = cv2.morphologyEx(expected[0], cv2.MORPH_GRADIENT, _NEIGHBOR_KERNEL)
            threshold = noise_threshold + (EDGE_JITTER_FRACTION * contrast) ** 2
            mask = _remove_specks((squared_distance > threshold).view(np.uint8))
        return Comparison(image, expected, mask, squared_distance)

    def _match_illumination(self, image: Floats, object_mask: Pixels) -> Floats:
        """Return the mean under the illumination of `image`: `self.mean` if that is unchanged."""
        grid = np.s_[::TONE_SAMPLE_STRIDE, ::TONE_SAMPLE_STRIDE]
        is_sampled = object_mask[grid] == 0
        if is_sampled.mean() < MIN_TONE_SAMPLE_FRACTION:
            is_sampled[:] = True
        mean_samples = self.mean[:, *grid][:, is_sampled]
        tone_map = fit_tone_map(image[:, *grid][:, is_sampled], mean_samples)
        if tone_map.compute_max_change(mean_samples) < MIN_TONE_CHANGE:
            return self.mean
        return tone_map.map_image(self.mean)


def find_moving_pixels(luma: Floats, previous_luma: Floats) -> Pixels:
    """Return a mask that is 1 where the two differ by more than noise."""
    is_moving = np.abs(luma - previous_luma) > MIN_MOVING_DIFFERENCE
    return _remove_specks(is_moving.view(np.uint8))


def _remove_specks(mask: Pixels) -> Pixels:
    """Return `mask` after a morphological opening."""
    eroded = cv2.erode(mask, _OPENING_KERNEL, anchor=(0, 0))
    return np.asarray(cv2.dilate(eroded, _OPENING_KERNEL, anchor=(1, 1)), np.uint8)
