"""ADNet's tracking step: a policy moves the box, and Gaussian candidates recover from failure."""

import numpy as np

from followspot.frame import Floats
from followspot.trackers.online.geometry import ACTION_COUNT, HISTORY_FEATURES, STOP_ACTION
from followspot.trackers.online.mlp_model import MlpModel
from followspot.trackers.online.model import CropFeatures, Localization
from followspot.trackers.online.target import OnlineTarget

MAX_ACTIONS_PER_FRAME = 20
REDETECTION_THRESHOLD = 2.0
"""If the policy ends with a lower logit, Gaussian candidates replace its box."""
REPEAT_TOLERANCE = 0.3
"""Boxes whose coordinates all differ by less, in crop pixels, count as the same box."""


class ADNet(MlpModel):
    """The step of `adnet`."""

    log_oversize = 0.03

    def localize_target(
        self, target: OnlineTarget, previous_box: Floats, features: CropFeatures
    ) -> Localization:
        (feature_map,) = features
        localization = self._run_policy(target, feature_map, previous_box)
        if localization.logit < REDETECTION_THRESHOLD:
            candidates = self.search_gaussian_candidates(target, feature_map, previous_box)
            return Localization(feature_map, candidates.boxes.mean(0), candidates.mean_logit)
        return localization

    def _run_policy(self, target: OnlineTarget, feature_map: Floats, box: Floats) -> Localization:
        """Apply the most probable action until it is `STOP_ACTION` or returns to a visited box."""
        history = np.zeros((1, HISTORY_FEATURES), np.float32)
        visited_boxes = [box]
        while True:
            (logits,), (next_boxes,) = self.call_network(
                "evaluate_policy", feature_map, box[None], history, *target.classifier_weights
            )
            action = int(logits[1:].argmax())
            next_box = next_boxes[action]
            is_repeat = np.abs(visited_boxes - next_box).max(1).min() < REPEAT_TOLERANCE
            if action == STOP_ACTION or is_repeat or len(visited_boxes) > MAX_ACTIONS_PER_FRAME:
                return Localization(feature_map, box, float(logits[0]))
            box = next_box
            visited_boxes.append(box)
            history = np.hstack([np.eye(ACTION_COUNT)[None, action], history[:, :-ACTION_COUNT]])
