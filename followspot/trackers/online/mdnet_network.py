"""MDNet's network, and SAMDNet's (Li and Zhang), which adds attention and an instance loss."""

import torch
from torch import Tensor, nn

from followspot.trackers.nn.clips import Clips
from followspot.trackers.nn.tensor_random import TensorRandom
from followspot.trackers.online.attention import ChannelAttention, SpatialAttention
from followspot.trackers.online.geometry import (
    MAP_CHANNELS,
    MAP_SIZE,
    NEAR_EXAMPLE_COUNT,
    REGRESSION_EXAMPLE_COUNT,
    TOP_CANDIDATE_COUNT,
)
from followspot.trackers.online.mlp_network import (
    MlpNetwork,
    TrainingBatch,
    compute_classification_losses,
    compute_held_out_logits,
)
from followspot.trackers.online.network import (
    BACKBONE_CHANNELS,
    VISIBLE_THRESHOLD,
    compute_masked_mean,
)
from followspot.trackers.online.sampling import (
    POOLED_FEATURES,
    apply_box_deltas,
    compute_box_deltas,
    pool_roi_features,
    sample_gaussian_boxes,
)

INSTANCE_LOSS_WEIGHT = 0.15
BOX_LOSS_WEIGHT = 2
OFFLINE_REGRESSION_EXAMPLE_COUNT = 6
"""Boxes in each view of a training clip that train the shared box regressor."""
MAX_BOX_DELTA = 0.5


class SAMDNetwork(MlpNetwork):
    """The network of `samdnet`, with a linear bounding-box regressor."""

    def __init__(self, attention: bool = True, instance_loss: bool = True) -> None:
        super().__init__()
        if attention:
            self.spatial = SpatialAttention(BACKBONE_CHANNELS)
            self.channel = ChannelAttention()
        self.regressor = nn.Parameter(torch.zeros(POOLED_FEATURES, 4))
        self.has_instance_loss = instance_loss

    def graphs(self) -> list[tuple[str, tuple[Tensor, ...]]]:
        feature_map = torch.rand(2, MAP_CHANNELS, MAP_SIZE, MAP_SIZE)
        target_box = torch.rand(2, 4)
        boxes = torch.rand(2, TOP_CANDIDATE_COUNT, 4)
        correction = torch.rand(2, POOLED_FEATURES, 4)
        noise = torch.rand(2, REGRESSION_EXAMPLE_COUNT, 4)
        return [
            *super().graphs(),
            ("regress_boxes", (feature_map, boxes, correction)),
            ("compute_regression_residuals", (feature_map, target_box, noise)),
        ]

    def regress_boxes(
        self, feature_map: Tensor, boxes: Tensor, correction: Tensor
    ) -> tuple[Tensor]:
        """Exported: return `boxes` moved by the shared regressor plus the target's `correction`."""
        deltas = pool_roi_features(feature_map, boxes) @ (self.regressor + correction)
        return (apply_box_deltas(boxes, deltas.clamp(-MAX_BOX_DELTA, MAX_BOX_DELTA)),)

    def compute_regression_residuals(
        self, feature_map: Tensor, target_box: Tensor, noise: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Exported: return the features of boxes near the target, and the regressor's residuals."""
        boxes = sample_gaussian_boxes(
            target_box, noise, shift_sigma=0.1, scale_sigma=0.12, aspect_sigma=0.08
        )
        features = pool_roi_features(feature_map, boxes)
        return features, compute_box_deltas(boxes, target_box[:, None]) - features @ self.regressor

    def losses(self, clips: Clips) -> dict[str, Tensor]:
        batch = self.sample_training_batch(clips)
        terms = compute_classification_losses(batch, compute_held_out_logits(batch)[..., 0])
        terms["box"] = BOX_LOSS_WEIGHT * self._compute_box_loss(batch, clips)
        if self.has_instance_loss:
            terms["instance"] = INSTANCE_LOSS_WEIGHT * _compute_instance_loss(batch)
        return terms

    def _compute_box_loss(self, batch: TrainingBatch, clips: Clips) -> Tensor:
        """Return the shared regressor's L1 loss on the views in which the target is visible."""
        target_boxes = clips.boxes.flatten(0, 1).clamp_min(1)
        random = TensorRandom(target_boxes.device)
        noise = random.sample_normal(1, len(target_boxes), OFFLINE_REGRESSION_EXAMPLE_COUNT, 4)
        _, residuals = self.compute_regression_residuals(
            batch.feature_maps.flatten(0, 1), target_boxes, noise
        )
        is_visible = clips.visible.flatten() > VISIBLE_THRESHOLD
        return compute_masked_mean(residuals.abs().sum(2).mean(1), is_visible)


class MDNetwork(SAMDNetwork):
    """The network of `mdnet`: SAMDNet without attention or the instance loss."""

    def __init__(self) -> None:
        super().__init__(attention=False, instance_loss=False)


def _compute_instance_loss(batch: TrainingBatch) -> Tensor:
    """Return the cross-entropy over domains: a positive should score highest in its own branch."""
    domain_count = len(batch.feature_maps)
    features = batch.examples.features[:, 1:, :NEAR_EXAMPLE_COUNT].flatten(0, 2)
    fc5_output = batch.fc5_output[:, 1:, :NEAR_EXAMPLE_COUNT].flatten(0, 2)
    # (branch's domain, example's domain, examples)
    logits = batch.branches.apply_head(features, fc5_output).float()
    logits = logits.reshape(domain_count, domain_count, -1)
    log_likelihoods = logits.log_softmax(0).diagonal().T
    is_positive = batch.is_positive[:, 1:, :NEAR_EXAMPLE_COUNT].flatten(1)
    return compute_masked_mean(-log_likelihoods, is_positive)
