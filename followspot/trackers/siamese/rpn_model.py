"""SiamRPN's tracking step: selects one of the network's region proposals."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from followspot.frame import Floats, Frame
from followspot.trackers.base import Target
from followspot.trackers.common.box_bias import estimate_size_correction
from followspot.trackers.common.search import compute_aspect_correction
from followspot.trackers.siamese.geometry import (
    ANCHOR_RATIOS,
    CONTEXT_AMOUNT,
    EXEMPLAR_SIZE,
    SEARCH_SIZE,
)
from followspot.trackers.siamese.model import (
    SiameseCandidate,
    SiameseModel,
    SiameseRegion,
    SiameseTarget,
    create_window,
)

CHANGE_PENALTY = 0.1
"""The paper's k, which penalizes changes of size and aspect ratio."""
WINDOW_INFLUENCE = 0.4
"""Weight of the cosine window, which penalizes displacement."""
SIZE_RATE = 0.35
"""Fraction by which the size moves toward that of a proposal with a score of 1."""
MIN_SIZE_CORRECTION = 0.6
MAX_SIZE_CORRECTION = 1.6


class RegionProposal(NamedTuple):
    """The selected anchor's prediction."""

    logit: float
    penalized_score: float
    box: Floats
    """(dx, dy, width, height) in frame pixels, relative to the search region's center."""


class SiamRPN(SiameseModel):
    """Moves a target to its best proposal, and smooths its size."""

    def initialize_targets(self, frame: Frame, targets: Sequence[Target]) -> list[SiameseTarget]:
        """Embed each target, and measure the network's size bias on its known box."""
        siamese_targets = super().initialize_targets(frame, targets)
        regions = [
            SiameseRegion(target, frame, target.x, target.y, target.w, target.h)
            for target in siamese_targets
        ]
        for target, proposal in zip(siamese_targets, self._select_proposals(regions), strict=True):
            target.size_correction = estimate_size_correction(
                proposal.box[2:], [target.w, target.h], MIN_SIZE_CORRECTION, MAX_SIZE_CORRECTION
            )
        return siamese_targets

    def search_regions(self, regions: Sequence[SiameseRegion]) -> list[SiameseCandidate]:
        candidates = []
        for region, proposal in zip(regions, self._select_proposals(regions), strict=True):
            dx, dy, width, height = proposal.box.tolist()
            aspect_factor = compute_aspect_correction(region.target.initial_aspect, width, height)
            size_rate = SIZE_RATE * proposal.penalized_score
            moved_region = region._replace(
                x=region.x + dx,
                y=region.y + dy,
                w=region.w + size_rate * (width * aspect_factor - region.w),
                h=region.h + size_rate * (height / aspect_factor - region.h),
            )
            candidates.append(SiameseCandidate(moved_region, proposal.logit))
        return candidates

    def _select_proposals(self, regions: Sequence[SiameseRegion]) -> list[RegionProposal]:
        """Return each region's best proposal, after the change penalty and the cosine window."""
        windows = [create_window(region) for region in regions]
        exemplars = np.array([region.target.exemplar for region in regions])
        # (N, anchors) and (N, anchors, 4)
        batch_logits, batch_boxes = self.engine.run_on_windows(
            "match_exemplars", windows, SEARCH_SIZE, exemplars
        )
        cosine_window = _create_cosine_window(anchor_count=batch_logits.shape[1])
        proposals = []
        for region, window, logits, boxes in zip(
            regions, windows, batch_logits, batch_boxes, strict=True
        ):
            boxes[:, 2:] *= region.target.size_correction
            probabilities = 0.5 + 0.5 * np.tanh(logits / 2)  # a sigmoid that cannot overflow
            scores = probabilities * _compute_change_penalties(boxes, region.w / region.h)
            windowed_scores = (1 - WINDOW_INFLUENCE) * scores + WINDOW_INFLUENCE * cosine_window
            best_index = windowed_scores.argmax()
            proposals.append(
                RegionProposal(
                    logit=float(logits[best_index]),
                    penalized_score=float(scores[best_index]),
                    box=boxes[best_index] * (window.side / SEARCH_SIZE),
                )
            )
        return proposals


def _create_cosine_window(anchor_count: int) -> Floats:
    """Return the value of a 2-D Hann window at each anchor."""
    hann = np.hanning(math.isqrt(anchor_count // len(ANCHOR_RATIOS)))
    return np.tile(np.outer(hann, hann).ravel(), len(ANCHOR_RATIOS))


def _compute_change_penalties(boxes: Floats, previous_aspect: float) -> Floats:
    """Return exp(-k (r s - 1)), where r and s are each box's changes in aspect ratio and size."""
    widths, heights = boxes[:, 2:].T
    margins = CONTEXT_AMOUNT * (widths + heights)
    size_ratios = np.sqrt((widths + margins) * (heights + margins)) / EXEMPLAR_SIZE
    aspect_ratios = widths / heights / previous_aspect
    size_changes = np.maximum(size_ratios, 1 / size_ratios)
    aspect_changes = np.maximum(aspect_ratios, 1 / aspect_ratios)
    penalties: Floats = np.exp(-CHANGE_PENALTY * (size_changes * aspect_changes - 1))
    return penalties
