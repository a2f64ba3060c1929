"""Rules that lower the scorer's ratings, for cases that its training videos hardly contain.

Those videos have few fixed cameras, no covered lens, no two identical objects and no replacement of
one object by another of a different color.
"""

import numpy as np

from followspot.trackers.longterm.batch import TargetBatch
from followspot.trackers.longterm.motion import compute_ema_alphas
from followspot.trackers.longterm.scorer import RatedRegions
from followspot.trackers.longterm.table import ANCHOR, CURRENT, DISTRACTORS, LIFETIME, Array
from followspot.types import Box

MIN_VISIBILITY_LOGIT = -1.8
"""The network says that less than a seventh of such a candidate is visible."""

MIN_RETURN_SIMILARITY = 0.66
MIN_LATE_RETURN_SIMILARITY = 0.8
LATE_RETURN_TIME_CONSTANT = 3.0
"""The limit rises from the first to the second, since more objects pass in a longer absence."""
DISSIMILARITY_COST = 16.0
"""In log-odds, for each unit by which a return's best similarity to any view is lower."""

MIN_DISTRACTOR_CONTINUITY = 0.35
"""A distractor's weight, times a candidate's proximity to its predicted box."""
MIN_DISTRACTOR_SIMILARITY = 0.75

MIN_BACKGROUND_TEST_LOGIT = -2.5
"""A less likely return is rejected without comparing its pixels with the background."""


def apply_constraints(batch: TargetBatch, regions: RatedRegions) -> None:
    """Lower `regions.logits` in place."""
    regions.logits[regions.candidates.logits[..., 1] < MIN_VISIBILITY_LOGIT] = -np.inf
    if np.count_nonzero(regions.tracks["distractor_weights"]):
        _reject_distractors(regions)
    is_return = regions.tracks["lost"] | regions.candidates.is_remote
    if np.count_nonzero(is_return):
        _penalize_dissimilar_returns(regions, is_return)
        _reject_background(batch, regions, is_return)


def _penalize_dissimilar_returns(regions: RatedRegions, is_return: Array) -> None:
    absences = regions.tracks["time"] - regions.tracks["times"][:, CURRENT]
    lateness = compute_ema_alphas(absences, LATE_RETURN_TIME_CONSTANT)
    limits = MIN_RETURN_SIMILARITY + (MIN_LATE_RETURN_SIMILARITY - MIN_RETURN_SIMILARITY) * lateness
    best_similarities = regions.candidates.similarities[..., LIFETIME:].max(2)
    deficits = np.maximum(limits[:, None] - best_similarities, 0)
    regions.logits[:] -= DISSIMILARITY_COST * deficits * is_return[:, None]


def _reject_distractors(regions: RatedRegions) -> None:
    """Rule out each candidate that continues a distractor's unbroken track, and resembles it."""
    proximities = regions.comparison.proximities
    continuities = proximities[..., DISTRACTORS] * regions.tracks["distractor_weights"][:, None]
    is_continued = continuities > np.maximum(
        proximities[..., CURRENT, None], MIN_DISTRACTOR_CONTINUITY
    )
    is_continued &= regions.candidates.similarities[..., DISTRACTORS] > MIN_DISTRACTOR_SIMILARITY
    regions.logits[is_continued.any(2)] = -np.inf


def _reject_background(batch: TargetBatch, regions: RatedRegions, is_return: Array) -> None:
    """Rule out each return whose pixels were already there while its target was elsewhere."""
    is_tested = is_return[:, None] & (regions.logits > MIN_BACKGROUND_TEST_LOGIT)
    for region, peak in zip(*is_tested.nonzero(), strict=True):
        row = regions.candidates.rows[region]
        box = Box.around(*regions.candidates.boxes[region, peak].tolist())
        anchor_box = Box.around(*regions.tracks["boxes"][region, ANCHOR].tolist())
        if not box.overlap(anchor_box) and batch.get_scene(row).change_detector.is_region_static(
            batch.targets[row].reference_luma, box, batch.frames[row]
        ):
            regions.logits[region, peak] = -np.inf
