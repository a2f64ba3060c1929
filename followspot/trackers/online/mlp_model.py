"""What MDNet's and ADNet's steps share: online updates, and search among Gaussian candidates."""

from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from followspot.frame import Floats
from followspot.trackers.nn.geometry import TARGET_SIZE
from followspot.trackers.online.geometry import (
    CANDIDATE_COUNT,
    EXAMPLE_COUNT,
    INITIAL_SAMPLE_COUNT,
    TOP_CANDIDATE_COUNT,
    UPDATE_SAMPLE_COUNT,
)
from followspot.trackers.online.model import CropFeatures, Localization, OnlineModel, is_sample_due
from followspot.trackers.online.target import OnlineTarget, Sample, stack_samples

LEARNING_RATE = 0.007
INITIAL_BATCH_COUNT = 4
"""Training batches in the first frame. The network takes several SGD steps on each."""
LONG_TERM_BATCH_COUNT = 2
LONG_TERM_INTERVAL = 10
"""Tracked frames between long-term updates."""
SHORT_TERM_SAMPLE_COUNT = 10
"""The latest samples, from which a short-term update draws."""
SHORT_TERM_THRESHOLD = 0.5
"""A lower logit triggers a short-term update, and the frame is not stored."""
INITIAL_SAMPLES_PER_BATCH = 3
"""First-frame samples in each batch. Only their boxes are ground truth."""

DISPLACEMENT_PENALTY = 1.5
"""Subtracted from a candidate's logit for each target size of displacement."""
WIDE_SEARCH_THRESHOLD = 2.0
"""A search stage whose logit is not higher is followed by the next stage."""
SCALE_SIGMA = 0.05


class CandidateSampling(NamedTuple):
    """How Gaussian candidates are drawn."""

    shift_sigma: float
    """As a fraction of the box's size."""
    batch_count: int
    """Batches of `CANDIDATE_COUNT` candidates."""


COARSE_STAGES = (
    CandidateSampling(shift_sigma=0.35, batch_count=1),
    CandidateSampling(shift_sigma=0.9, batch_count=5),
)
FINE_SAMPLING = CandidateSampling(shift_sigma=0.1, batch_count=1)


class TopCandidates(NamedTuple):
    """The best `TOP_CANDIDATE_COUNT` candidates."""

    boxes: Floats
    """In descending order of logit."""
    mean_logit: float


class MlpModel(OnlineModel):
    """An online tracker whose classifier is an `Mlp`."""

    keep_threshold = -3.0
    reacquisition_threshold = -2.0
    proposal_penalty = 3.0
    size_rate = 0.3
    log_oversize = 0.02

    def initialize_classifier(self, target: OnlineTarget, features: Sequence[CropFeatures]) -> None:
        batch = _draw_batch(target, target.samples)
        target.classifier_weights = self.call_network("initialize_mlp", *batch)
        self._train_mlp(target, target.samples, INITIAL_BATCH_COUNT)

    def update_classifier(self, target: OnlineTarget, localization: Localization) -> None:
        """Run a short-term update after a low logit, and a long-term update at an interval."""
        if localization.logit < SHORT_TERM_THRESHOLD:
            self._train_mlp(target, target.samples[-SHORT_TERM_SAMPLE_COUNT:], batch_count=1)
            return
        if is_sample_due(target):
            target.add_sample(localization.feature_map, localization.box)
        if target.tracked_frame_count % LONG_TERM_INTERVAL == 0:
            self._train_mlp(target, target.samples, LONG_TERM_BATCH_COUNT)

    def search_gaussian_candidates(
        self, target: OnlineTarget, feature_map: Floats, previous_box: Floats
    ) -> TopCandidates:
        """Return the best candidates of a coarse-to-fine search, widened if their logit is low."""

        def rank_candidates(mean_box: Floats, sampling: CandidateSampling) -> TopCandidates:
            boxes, logits = self._score_candidates(target, feature_map, mean_box, sampling)
            dx, dy = (boxes - previous_box)[:, :2].T
            logits -= DISPLACEMENT_PENALTY * np.hypot(dx, dy) / TARGET_SIZE
            top_indices = np.argsort(-logits, kind="stable")[:TOP_CANDIDATE_COUNT]
            return TopCandidates(boxes[top_indices], float(logits[top_indices].mean()))

        stage_results = []
        for coarse_sampling in COARSE_STAGES:
            coarse_box = rank_candidates(previous_box, coarse_sampling).boxes[0]
            result = rank_candidates(np.r_[coarse_box[:2], previous_box[2:]], FINE_SAMPLING)
            stage_results.append(result)
            if result.mean_logit > WIDE_SEARCH_THRESHOLD:
                break
        return max(stage_results, key=attrgetter("mean_logit"))

    def _score_candidates(
        self,
        target: OnlineTarget,
        feature_map: Floats,
        mean_box: Floats,
        sampling: CandidateSampling,
    ) -> tuple[Floats, Floats]:
        """Return (K, 4) Gaussian candidates around `mean_box`, and their (K,) logits."""
        sigmas = np.array([sampling.shift_sigma, SCALE_SIGMA])
        box_batches = []
        logit_batches = []
        for _ in range(sampling.batch_count):
            noise = target.sample_box_noise(CANDIDATE_COUNT)
            boxes, logits = self.call_network(
                "score_gaussian_candidates",
                feature_map,
                mean_box,
                noise,
                sigmas,
                *target.classifier_weights,
            )
            box_batches.append(boxes)
            logit_batches.append(logits)
        return np.concatenate(box_batches), np.concatenate(logit_batches)

    def _train_mlp(self, target: OnlineTarget, samples: list[Sample], batch_count: int) -> None:
        """Update the target's weights on `batch_count` batches drawn from `samples`."""
        for _ in range(batch_count):
            batch = _draw_batch(target, samples)
            target.classifier_weights = self.call_network(
                "update_mlp", *batch, LEARNING_RATE, *target.classifier_weights
            )


def _draw_batch(target: OnlineTarget, samples: list[Sample]) -> tuple[Floats, Floats, Floats]:
    """Return the feature maps and boxes of a random batch, and the noise for its example boxes."""
    generator = target.create_generator()
    initial_indices = generator.permutation(INITIAL_SAMPLE_COUNT)[:INITIAL_SAMPLES_PER_BATCH]
    # `resize` repeats indices if there are too few samples.
    indices = np.resize(
        generator.permutation(len(samples)), UPDATE_SAMPLE_COUNT - INITIAL_SAMPLES_PER_BATCH
    )
    batch = [target.samples[index] for index in initial_indices]
    batch += [samples[index] for index in indices]
    feature_maps, boxes = stack_samples(batch)
    return feature_maps, boxes, target.sample_box_noise(UPDATE_SAMPLE_COUNT, EXAMPLE_COUNT)
