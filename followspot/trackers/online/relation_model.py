"""The relation tracker's step: the filter proposes, relation modules select, and ATOM refines."""

from collections.abc import Sequence

import cv2
import numpy as np

from followspot.frame import Floats
from followspot.trackers.nn.geometry import STRIDE, TARGET_SIZE
from followspot.trackers.online.geometry import (
    INITIAL_SAMPLE_COUNT,
    MAP_SIZE,
    MEMORY_SIZE,
    PEAK_COUNT,
    PROPOSAL_COUNT,
)
from followspot.trackers.online.model import CropFeatures, Localization, OnlineModel, is_sample_due
from followspot.trackers.online.target import OnlineTarget, stack_samples

INITIAL_OPTIMIZER_CALLS = 5
"""Calls of the filter's optimizer in the first frame. Each takes several steps."""
UPDATE_INTERVAL = 10
"""Tracked frames between filter updates."""
MEMORY_RATE = 0.02
"""Weight of the latest sample. Older samples decay exponentially."""
PEAK_THRESHOLD = 0.25
"""The filter score that corresponds to a logit of 0. A lower peak is not refined."""
LOGIT_SCALE = 12
"""Logits for each unit of filter score."""
DISTRACTOR_FRACTION = 0.5
"""Another peak above this fraction of the selected one is a distractor."""
RELATION_WEIGHT = 0.03
DISPLACEMENT_PENALTY = 0.06
"""Subtracted from a peak's score for each target size of displacement."""
TOP_PROPOSAL_COUNT = 3
"""The refined boxes with the highest predicted IoU, whose mean is the result."""


class Relation(OnlineModel):
    """The step of `relation`."""

    keep_threshold = -1.5
    reacquisition_threshold = -0.5
    size_rate = 0.3

    def initialize_classifier(self, target: OnlineTarget, features: Sequence[CropFeatures]) -> None:
        filter_maps = np.array([filter_map for filter_map, _, _ in features])
        boxes = np.array([sample.box for sample in target.samples])
        _, iou_map, level_maps = features[0]
        initial_filter, modulation, support = self.call_network(
            "initialize_relation_target", filter_maps, boxes, iou_map, level_maps
        )
        target.classifier_weights = [initial_filter]
        target.reference_tensors = [modulation, support]
        self._optimize_filter(target, INITIAL_OPTIMIZER_CALLS)

    def localize_target(
        self, target: OnlineTarget, previous_box: Floats, features: CropFeatures
    ) -> Localization:
        filter_map, iou_map, level_maps = features
        modulation, support = target.reference_tensors
        (response_map,) = self.call_network(
            "compute_filter_response", filter_map, *target.classifier_weights
        )
        peak_scores, peak_centers = _find_peaks(response_map)
        peak_boxes = np.hstack([peak_centers, np.tile(previous_box[2:], (PEAK_COUNT, 1))])
        (relation_logits,) = self.call_network("score_relations", level_maps, peak_boxes, support)
        dx, dy = (peak_centers - previous_box[:2]).T
        displacements = np.hypot(dx, dy) / TARGET_SIZE
        combined_scores = (
            peak_scores + RELATION_WEIGHT * relation_logits - DISPLACEMENT_PENALTY * displacements
        )
        best_index = combined_scores.argmax()
        box = peak_boxes[best_index]
        score = float(peak_scores[best_index])
        if score > PEAK_THRESHOLD:
            noise = target.sample_box_noise(PROPOSAL_COUNT)
            proposals, iou = self.call_network("refine_box_by_iou", iou_map, box, noise, modulation)
            box = proposals[np.argsort(-iou, kind="stable")[:TOP_PROPOSAL_COUNT]].mean(0)
        distractor_score = np.delete(peak_scores, best_index).max()
        return Localization(
            filter_map,
            box,
            logit=LOGIT_SCALE * (score - PEAK_THRESHOLD),
            has_distractor=bool(distractor_score > DISTRACTOR_FRACTION * score),
        )

    def update_classifier(self, target: OnlineTarget, localization: Localization) -> None:
        """Update the filter at an interval, and immediately if there is a distractor."""
        if localization.logit > 0:
            if localization.has_distractor or is_sample_due(target):
                target.add_sample(localization.feature_map, localization.box)
            if localization.has_distractor or target.tracked_frame_count % UPDATE_INTERVAL == 0:
                self._optimize_filter(target, call_count=1)

    def _optimize_filter(self, target: OnlineTarget, call_count: int) -> None:
        """Optimize the target's filter on its whole sample memory."""
        sample_count = len(target.samples)
        ages = np.arange(sample_count - INITIAL_SAMPLE_COUNT)[::-1]
        weights = np.zeros(MEMORY_SIZE)
        weights[INITIAL_SAMPLE_COUNT:sample_count] = MEMORY_RATE * (1 - MEMORY_RATE) ** ages
        weights[:INITIAL_SAMPLE_COUNT] = (1 - weights.sum()) / INITIAL_SAMPLE_COUNT
        # The graph takes exactly MEMORY_SIZE samples. The padding has zero weight.
        padding = target.samples[:1] * (MEMORY_SIZE - sample_count)
        feature_maps, boxes = stack_samples(target.samples + padding)
        for _ in range(call_count):
            target.classifier_weights = self.call_network(
                "optimize_filter", feature_maps, boxes, weights, *target.classifier_weights
            )


def _find_peaks(response_map: Floats) -> tuple[Floats, Floats]:
    """Return the scores of the highest local maxima, and their (x, y) centers in crop pixels."""
    is_peak = response_map >= cv2.dilate(response_map, np.ones((5, 5), np.uint8))
    scores = np.where(is_peak, response_map, -1)
    peak_indices = np.argsort(-scores, axis=None, kind="stable")[:PEAK_COUNT]
    rows, columns = np.divmod(peak_indices, MAP_SIZE)

    # The centroid of each peak's 3x3 neighborhood gives its sub-cell offset.
    all_neighborhoods = np.lib.stride_tricks.sliding_window_view(np.pad(response_map, 1), (3, 3))
    weights = np.maximum(all_neighborhoods[rows, columns], 1e-3) ** 2
    marginals = np.stack([weights.sum(1), weights.sum(2)], 1)  # (PEAK_COUNT, 2, 3): along x and y
    offsets = marginals @ [-1, 0, 1] / weights.sum((1, 2))[:, None]
    centers = (np.stack([columns, rows], 1) + offsets) * STRIDE + 0.5
    return scores.ravel()[peak_indices], centers
