"""What MDNet's and ADNet's networks share: a branch for each domain, and its online updates.

A domain is one training clip or one tracked target. Shapes, for N domains with S samples each and
E example boxes in each sample:

    feature_maps  (N, S, C, H, W)
    target_boxes  (N, S, 4)
    noise         (N, S, E, 4)
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from followspot.trackers.nn.clips import Clips
from followspot.trackers.nn.layers import build_conv_norm
from followspot.trackers.nn.tensor_random import TensorRandom
from followspot.trackers.online.geometry import (
    CANDIDATE_COUNT,
    EXAMPLE_COUNT,
    MAP_CHANNELS,
    MAP_SIZE,
    NEAR_EXAMPLE_COUNT,
    SEARCH_SIZE,
    UPDATE_SAMPLE_COUNT,
)
from followspot.trackers.online.mlp import HIDDEN_SIZE, Mlp
from followspot.trackers.online.network import (
    ABSENT_THRESHOLD,
    BACKBONE_CHANNELS,
    VISIBLE_THRESHOLD,
    OnlineNetwork,
    compute_masked_mean,
)
from followspot.trackers.online.sampling import (
    NEGATIVE_IOU_THRESHOLD,
    POOLED_FEATURES,
    POSITIVE_IOU_THRESHOLD,
    pool_roi_features,
    sample_example_boxes,
    sample_gaussian_boxes,
)

HARD_NEGATIVE_COUNT = 96
"""Negatives that an online update selects by hard negative mining."""
SGD_STEPS = 5
"""Steps on each batch of an online update."""
MOMENTUM = 0.8
LEARNING_RATE_MULTIPLIERS = (1.0, 1.0, 2.0, 10.0)
"""For each matrix of an `Mlp`."""
OFFLINE_EXAMPLE_COUNT = 36
"""Example boxes in each view of a training clip."""
OFFLINE_HARD_NEGATIVE_COUNT = 4


class Examples(NamedTuple):
    """The example boxes of a batch of samples."""

    boxes: Tensor
    """(N, S, E, 4)"""
    iou: Tensor
    """(N, S, E), with the target's box."""
    features: Tensor
    """(N, S, E, POOLED_FEATURES)"""


class TrainingBatch(NamedTuple):
    """The examples of a batch of clips. Each clip is a domain, and each view is a sample."""

    feature_maps: Tensor
    examples: Examples
    """Their IoU is zero in views where the target is not visible."""
    fc5_output: Tensor
    is_positive: Tensor
    is_negative: Tensor
    branches: Mlp
    """Each domain's weights, computed from its first view."""


class MlpNetwork(OnlineNetwork):
    """Convolutional layers that all targets share, and the initial weights of their `Mlp`."""

    def __init__(self, action_count: int = 0, history_features: int = 0) -> None:
        super().__init__()
        output_count = 1 + action_count
        # `spatial` and `channel` are SAMDNet's attention modules.
        self.spatial: nn.Module = nn.Identity()
        self.conv2 = build_conv_norm(BACKBONE_CHANNELS, BACKBONE_CHANNELS, 3, padded=True)
        self.conv3 = build_conv_norm(BACKBONE_CHANNELS, MAP_CHANNELS)
        self.channel: nn.Module = nn.Identity()
        self.fc4 = nn.Parameter(0.3 * torch.randn(POOLED_FEATURES, HIDDEN_SIZE))
        self.fc5 = nn.Parameter(0.1 * torch.randn(HIDDEN_SIZE, HIDDEN_SIZE))
        self.fc6 = nn.Parameter(torch.zeros(HIDDEN_SIZE + 1 + history_features, output_count))
        # `direct` is `Mlp.skip`. The `to_*` gains scale a domain's additions to fc6 and to it.
        self.to_branch = nn.Parameter(torch.full((HIDDEN_SIZE,), 0.1))
        self.direct = nn.Parameter(torch.zeros(POOLED_FEATURES, output_count))
        self.to_direct = nn.Parameter(torch.full((POOLED_FEATURES,), 0.1))

    @property
    def shared_mlp(self) -> Mlp:
        """The domain-independent weights."""
        return Mlp(fc4=self.fc4, fc5=self.fc5, fc6=self.fc6, skip=self.direct)

    def graphs(self) -> list[tuple[str, tuple[Tensor, ...]]]:
        feature_maps = torch.rand(2, UPDATE_SAMPLE_COUNT, MAP_CHANNELS, MAP_SIZE, MAP_SIZE)
        boxes = torch.rand(2, UPDATE_SAMPLE_COUNT, 4)
        batch = (feature_maps, boxes, torch.rand(2, UPDATE_SAMPLE_COUNT, EXAMPLE_COUNT, 4))
        noise = torch.rand(2, CANDIDATE_COUNT, 4)
        search_inputs = (feature_maps[:, 0], boxes[:, 0], noise, torch.rand(2, 2))
        return [
            ("score_gaussian_candidates", (*search_inputs, *self.create_example_weights())),
            ("embed_search_crops", (torch.rand(2, 3, SEARCH_SIZE, SEARCH_SIZE),)),
            ("initialize_mlp", batch),
            ("update_mlp", (*batch, torch.rand(2), *self.create_example_weights())),
        ]

    def create_example_weights(self) -> list[Tensor]:
        """Return random `Mlp` matrices for two targets, as example inputs for export."""
        return [torch.rand(2, *matrix.shape) for matrix in self.shared_mlp]

    def embed_search_crops(self, crops: Tensor) -> tuple[Tensor]:
        """Exported: return conv3's feature map, from which every box of a crop is pooled."""
        conv1 = self.spatial(self.run_backbone(crops))
        return (self.channel(self.conv3(conv1 + self.conv2(conv1).relu())),)

    def initialize_mlp(
        self, feature_maps: Tensor, target_boxes: Tensor, noise: Tensor
    ) -> tuple[Tensor, ...]:
        """Exported: return a new target's matrices, the shared ones with a new branch."""
        examples = _sample_examples(feature_maps, target_boxes, noise)
        mlp = self._create_branches(
            feature_maps, target_boxes, examples.features.flatten(1, 2), examples.iou.flatten(1)
        )
        # Adding zeros broadcasts the shared matrices to the graph's dynamic batch size.
        return tuple(matrix + 0 * mlp.fc6[:, :1, :1] for matrix in mlp)

    def update_mlp(
        self,
        feature_maps: Tensor,
        target_boxes: Tensor,
        noise: Tensor,
        learning_rate: Tensor,  # (N,)
        *matrices: Tensor,
    ) -> tuple[Tensor, ...]:
        """Exported: return `matrices` after SGD on the near examples and the hard negatives."""
        mlp = Mlp(*matrices)
        examples = _sample_examples(feature_maps, target_boxes, noise)
        near_features = examples.features[:, :, :NEAR_EXAMPLE_COUNT].flatten(1, 2)
        features = torch.cat([near_features, _mine_hard_negatives(mlp, examples)], 1)
        labels, loss_weights = self._label_update_batch(examples, target_boxes)
        loss_weights = loss_weights * (learning_rate[:, None, None] / int(features.shape[1]))

        velocities: list[Tensor] = []
        for _ in range(SGD_STEPS):
            gradients = mlp.compute_gradients(features, labels, loss_weights)
            steps = [
                multiplier * gradient
                for multiplier, gradient in zip(LEARNING_RATE_MULTIPLIERS, gradients, strict=True)
            ]
            if velocities:
                steps = [
                    MOMENTUM * velocity + step
                    for velocity, step in zip(velocities, steps, strict=True)
                ]
            velocities = steps
            mlp = Mlp(*(matrix - step for matrix, step in zip(mlp, steps, strict=True)))
        return tuple(mlp)

    def score_gaussian_candidates(
        self,
        feature_map: Tensor,  # (N, C, H, W)
        mean_box: Tensor,  # (N, 4)
        noise: Tensor,  # (N, K, 4)
        sigmas: Tensor,  # (N, 2): shift and scale
        *matrices: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """Exported: return (N, K, 4) Gaussian candidates and their (N, K) logits."""
        shift_sigma, scale_sigma = sigmas[:, None].split(1, 2)
        boxes = sample_gaussian_boxes(mean_box, noise, shift_sigma, scale_sigma, aspect_sigma=0)
        return boxes, Mlp(*matrices).compute_logits(pool_roi_features(feature_map, boxes))[..., 0]

    def create_positive_labels(self, boxes: Tensor, target_boxes: Tensor) -> Tensor:
        """Return the (..., outputs) target probabilities of `boxes` that are on the target."""
        return torch.ones_like(boxes[..., :1])

    def compute_templates(
        self, feature_maps: Tensor, target_boxes: Tensor, score_template: Tensor
    ) -> Tensor:
        """Return each domain's addition to `Mlp.skip`, whose first column is `score_template`."""
        return score_template

    def sample_training_batch(self, clips: Clips) -> TrainingBatch:
        """Sample and label examples in every view, and create each clip's branch."""
        clip_count, view_count = clips.visible.shape
        (feature_maps,) = self.embed_search_crops(clips.images.flatten(0, 1))
        feature_maps = feature_maps.unflatten(0, (clip_count, view_count))
        random = TensorRandom(feature_maps.device)
        noise = random.sample_normal(1, clip_count, view_count, OFFLINE_EXAMPLE_COUNT, 4)
        # The offset keeps the IoU defined for a box of zero size.
        examples = _sample_examples(feature_maps, clips.boxes + 1e-3, noise)
        is_visible = clips.visible[..., None] > VISIBLE_THRESHOLD
        is_absent = clips.visible[..., None] < ABSENT_THRESHOLD
        _, fc5_output = self.shared_mlp.compute_hidden(examples.features)
        branches = self._create_branches(
            feature_maps[:, :1], clips.boxes[:, :1], examples.features[:, 0], examples.iou[:, 0]
        )
        return TrainingBatch(
            feature_maps=feature_maps,
            examples=examples._replace(iou=examples.iou * is_visible),
            fc5_output=fc5_output,
            is_positive=(examples.iou > POSITIVE_IOU_THRESHOLD) & is_visible,
            is_negative=(examples.iou < NEGATIVE_IOU_THRESHOLD) | is_absent,
            branches=branches,
        )

    def _create_branches(
        self,
        feature_maps: Tensor,
        target_boxes: Tensor,
        features: Tensor,  # (N, examples, POOLED_FEATURES)
        iou: Tensor,  # (N, examples)
    ) -> Mlp:
        """Return each domain's weights, which add a nearest-class-mean classifier to the shared."""
        _, fc5_output = self.shared_mlp.compute_hidden(features)

        def compute_class_mean(is_member: Tensor) -> Tensor:
            total = is_member[:, None].float() @ torch.cat([fc5_output, features], 2)
            return total / (is_member.sum(1)[:, None, None] + 1e-3)

        positive_mean = compute_class_mean(iou > POSITIVE_IOU_THRESHOLD)
        negative_mean = compute_class_mean(iou < NEGATIVE_IOU_THRESHOLD)
        direction = positive_mean - negative_mean
        direction = direction * torch.cat([self.to_branch, 8 * self.to_direct])
        boundary_point = 0.3 * positive_mean + 0.7 * negative_mean
        bias = -(direction * boundary_point).sum(2, keepdim=True)

        score_column = torch.cat([direction[..., :HIDDEN_SIZE], bias], 2).transpose(1, 2)
        history_features = int(self.fc6.shape[0]) - HIDDEN_SIZE - 1
        action_count = int(self.fc6.shape[1]) - 1
        fc6 = self.fc6 + functional.pad(score_column, (0, action_count, 0, history_features))
        score_template = direction[..., HIDDEN_SIZE:].transpose(1, 2)
        skip = self.direct + self.compute_templates(feature_maps, target_boxes, score_template)
        return self.shared_mlp._replace(fc6=fc6, skip=skip)

    def _label_update_batch(
        self, examples: Examples, target_boxes: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the labels and loss weights of the near examples, then of the hard negatives."""
        near_boxes = examples.boxes[:, :, :NEAR_EXAMPLE_COUNT]
        near_iou = examples.iou[:, :, :NEAR_EXAMPLE_COUNT].flatten(1)
        near_labels = self.create_positive_labels(near_boxes, target_boxes[:, :, None])
        near_labels = near_labels.flatten(1, 2)
        # Every near example trains the actions, but only a positive trains the score.
        positive_mask = (near_iou[..., None] > POSITIVE_IOU_THRESHOLD).float()
        near_weights = torch.cat([positive_mask, torch.ones_like(near_labels)[..., 1:]], 2)
        # A negative trains only the score.
        negative_labels = 0 * near_labels[:, :1].expand(-1, HARD_NEGATIVE_COUNT, -1)
        negative_weights = torch.cat([1 + negative_labels[..., :1], negative_labels[..., 1:]], 2)
        labels = torch.cat([near_labels, negative_labels], 1)
        return labels, torch.cat([near_weights, negative_weights], 1)


def compute_held_out_logits(batch: TrainingBatch) -> Tensor:
    """Return the (N, S - 1, E, outputs) logits of the views that did not create the branches."""
    features = batch.examples.features[:, 1:].flatten(1, 2)
    fc5_output = batch.fc5_output[:, 1:].flatten(1, 2)
    logits = batch.branches.apply_head(features, fc5_output).float()
    return logits.reshape(*batch.examples.iou[:, 1:].shape, -1)


def compute_classification_losses(batch: TrainingBatch, logits: Tensor) -> dict[str, Tensor]:
    """Return the cross-entropy of target against background, for (N, S - 1, E) held-out logits."""
    is_positive = batch.is_positive[:, 1:]
    is_negative = batch.is_negative[:, 1:]
    negative_losses = functional.softplus(logits) * is_negative
    positive_loss = compute_masked_mean(functional.softplus(-logits), is_positive)
    hard_negative_loss = negative_losses.topk(OFFLINE_HARD_NEGATIVE_COUNT).values.mean()
    negative_loss = compute_masked_mean(negative_losses, is_negative)
    top_iou = batch.examples.iou[:, 1:].gather(2, logits.argmax(2, keepdim=True))[..., 0]
    return {
        "score": positive_loss + hard_negative_loss + negative_loss,
        "_best_iou": compute_masked_mean(top_iou, is_positive.any(2)),
    }


def _sample_examples(feature_maps: Tensor, target_boxes: Tensor, noise: Tensor) -> Examples:
    """Sample example boxes around each target box, and pool their features."""
    boxes, iou = sample_example_boxes(target_boxes, noise)
    sample_count = int(boxes.shape[1])
    example_count = int(boxes.shape[2])
    features = pool_roi_features(feature_maps.flatten(0, 1), boxes.flatten(0, 1))
    return Examples(boxes, iou, features.reshape(-1, sample_count, example_count, POOLED_FEATURES))


def _mine_hard_negatives(mlp: Mlp, examples: Examples) -> Tensor:
    """Return the features of the `HARD_NEGATIVE_COUNT` negatives with the highest logits."""
    far_features = examples.features[:, :, NEAR_EXAMPLE_COUNT:].flatten(1, 2)
    far_iou = examples.iou[:, :, NEAR_EXAMPLE_COUNT:].flatten(1)
    # The offset ranks every negative above every other example, with no data-dependent shape.
    negative_offsets = 1e3 * (far_iou < NEGATIVE_IOU_THRESHOLD).float()
    ranking = mlp.compute_logits(far_features)[..., 0] + negative_offsets
    _, indices = ranking.topk(HARD_NEGATIVE_COUNT)
    return functional.one_hot(indices, int(far_features.shape[1])).float() @ far_features
