"""Estimates the global illumination change between two images."""

from typing import NamedTuple

import cv2
import numpy as np

from followspot.frame import Floats, Pixels

LUMA_OFFSET = 8.0
"""Added to luma before division, to keep ratios stable in dark regions."""
MAX_CONTRAST_RATIO = 1.6
"""A tone map's slope is within this factor of the gain, so it cannot explain a blank image."""
_PRIOR_VARIANCE = 30.0
"""Samples that vary by less than this, in gray levels squared, barely constrain a slope."""
_MIN_RESIDUAL_SCALE = 2.0
_FIT_ITERATIONS = 3
MIN_OUTLINE_SHARPNESS = 0.13
"""The contrast of the sharpest new detail that an object adds, over its mean difference."""
# A shadow keeps this much of the luma or more, about evenly, and barely shifts chroma.
MIN_SHADOW_LUMA_RATIO = 0.55
MAX_SHADOW_RATIO_DEVIATION = 0.07
MAX_SHADOW_CHROMA_SHIFT = 4.0
MIN_SHADOW_FRACTION = 0.7
_DETAIL_WINDOW = (5, 5)
_OUTLINE_PERCENTILE = 97


class ToneMap(NamedTuple):
    """An affine map of each of the three channels: luma and zero-centered chroma."""

    slopes: Floats  # (3,)
    offsets: Floats  # (3,)

    def map_image(self, image: Floats) -> Floats:
        """Return the mapped copy of a (3, H, W) image."""
        mapped = image * self.slopes[:, None, None] + self.offsets[:, None, None]
        np.clip(mapped[0], 0, 255, out=mapped[0])
        return mapped

    def compute_max_change(self, samples: Floats) -> float:
        """Return the most that the map changes any of the (3, N) `samples`, in gray levels."""
        return float(np.abs((self.slopes[:, None] - 1) * samples + self.offsets[:, None]).max())


def estimate_illumination_gain(luma: Floats, reference_luma: Floats, stride: int) -> float:
    """Return the median ratio of `luma` to `reference_luma`, sampled every `stride` pixels."""
    samples = luma[::stride, ::stride] + LUMA_OFFSET
    reference_samples = reference_luma[::stride, ::stride] + LUMA_OFFSET
    return float(np.median(samples / reference_samples))


def fit_tone_map(samples: Floats, reference_samples: Floats) -> ToneMap:
    """Return the map from (3, N) `reference_samples` to `samples`. Up to half may be outliers.

    It covers changes of exposure, contrast, white balance and saturation. The fit is iteratively
    reweighted least squares, starting from the median gain.
    """
    gain = estimate_illumination_gain(samples[:1], reference_samples[:1], stride=1)
    residuals = samples[0] + LUMA_OFFSET - gain * (reference_samples[0] + LUMA_OFFSET)
    for _ in range(_FIT_ITERATIONS):
        scale = max(float(np.median(np.abs(residuals))), _MIN_RESIDUAL_SCALE)
        # Tukey's biweight.
        weights = np.maximum(1 - (residuals / (4 * scale)) ** 2, 0) ** 2
        weights /= weights.sum()
        means = samples @ weights
        reference_means = reference_samples @ weights
        deviations = reference_samples - reference_means[:, None]
        covariances = (deviations * samples) @ weights
        variances = deviations**2 @ weights
        slopes = (covariances + gain * _PRIOR_VARIANCE) / (variances + _PRIOR_VARIANCE)
        slopes[0] = np.clip(slopes[0], gain / MAX_CONTRAST_RATIO, gain * MAX_CONTRAST_RATIO)
        offsets = means - slopes * reference_means
        residuals = samples[0] - (slopes[0] * reference_samples[0] + offsets[0])
    return ToneMap(slopes, offsets)


def is_illumination_change(luma: Floats, reference_luma: Floats, ignored_mask: Pixels) -> bool:
    """Return whether two patches differ only smoothly, as under a pool of light or a soft shadow.

    Light scales the reference's fine detail. An object adds detail of its own, if only an outline.
    Detail where `ignored_mask` is 1 does not count.
    """
    detail = luma - cv2.blur(luma, _DETAIL_WINDOW)
    reference_detail = reference_luma - cv2.blur(reference_luma, _DETAIL_WINDOW)
    energy = cv2.blur(detail**2, _DETAIL_WINDOW)
    reference_energy = cv2.blur(reference_detail**2, _DETAIL_WINDOW)
    covariance = np.maximum(cv2.blur(detail * reference_detail, _DETAIL_WINDOW), 0)
    new_energy = energy - covariance**2 / (reference_energy + 0.1)
    new_energy[ignored_mask > 0] = 0
    min_contrast = MIN_OUTLINE_SHARPNESS * np.abs(luma - reference_luma).mean()
    return bool(np.percentile(new_energy[::2, ::2], _OUTLINE_PERCENTILE) < min_contrast**2)


def is_shadow(samples: Floats, reference_samples: Floats) -> bool:
    """Return whether most of the (3, N) `samples` are the reference, darkened by one factor."""
    ratios = (samples[0] + LUMA_OFFSET) / (reference_samples[0] + LUMA_OFFSET)
    ratio = float(np.median(ratios))
    if not MIN_SHADOW_LUMA_RATIO < ratio < 1:
        return False
    chroma_shifts = np.hypot(*(samples[1:] - ratio * reference_samples[1:]))
    is_even = np.abs(ratios - ratio) < MAX_SHADOW_RATIO_DEVIATION
    return bool((is_even & (chroma_shifts < MAX_SHADOW_CHROMA_SHIFT)).mean() > MIN_SHADOW_FRACTION)
