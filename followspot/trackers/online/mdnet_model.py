"""MDNet's tracking step: the best Gaussian candidates, refined by bounding-box regression."""

from collections.abc import Sequence

import numpy as np

from followspot.frame import Floats
from followspot.trackers.online.geometry import REGRESSION_EXAMPLE_COUNT
from followspot.trackers.online.mlp_model import MlpModel
from followspot.trackers.online.model import CropFeatures, Localization
from followspot.trackers.online.target import OnlineTarget

REGRESSION_THRESHOLD = 0.0
"""Candidates are regressed only if their mean logit is higher."""
REGRESSION_STEP_FRACTION = 0.5
"""A full step would expand a box on part of an object to the whole object."""
RIDGE_PENALTY = 100.0


class MDNet(MlpModel):
    """The step of `mdnet` and `samdnet`, which differ only in their networks."""

    def initialize_classifier(self, target: OnlineTarget, features: Sequence[CropFeatures]) -> None:
        super().initialize_classifier(target, features)
        target.reference_tensors = [self._fit_regressor_correction(target, features)]

    def localize_target(
        self, target: OnlineTarget, previous_box: Floats, features: CropFeatures
    ) -> Localization:
        (feature_map,) = features
        candidates = self.search_gaussian_candidates(target, feature_map, previous_box)
        boxes = candidates.boxes
        if candidates.mean_logit > REGRESSION_THRESHOLD:
            (regressed_boxes,) = self.call_network(
                "regress_boxes", feature_map, boxes, *target.reference_tensors
            )
            boxes = boxes + REGRESSION_STEP_FRACTION * (regressed_boxes - boxes)
        return Localization(feature_map, boxes.mean(0), candidates.mean_logit)

    def _fit_regressor_correction(
        self, target: OnlineTarget, features: Sequence[CropFeatures]
    ) -> Floats:
        """Return (POOLED_FEATURES, 4) weights, fitted to the shared regressor's residuals."""
        pooled_batches = []
        residual_batches = []
        for (feature_map,), sample in zip(features, target.samples, strict=True):
            noise = target.sample_box_noise(REGRESSION_EXAMPLE_COUNT)
            pooled, residuals = self.call_network(
                "compute_regression_residuals", feature_map, sample.box, noise
            )
            pooled_batches.append(pooled)
            residual_batches.append(residuals)
        # Ridge regression in its dual form, since there are fewer examples than features.
        design = np.concatenate(pooled_batches)
        gram = design @ design.T + RIDGE_PENALTY * np.eye(len(design), dtype=np.float32)
        correction: Floats = design.T @ np.linalg.solve(gram, np.concatenate(residual_batches))
        return correction
