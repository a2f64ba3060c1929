"""ADNet's network (Yun et al., CVPR 2017): supervised training, then policy gradients."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from followspot.trackers.nn.box_overlap import compute_iou_and_giou
from followspot.trackers.nn.clips import Clips
from followspot.trackers.nn.tensor_random import TensorRandom
from followspot.trackers.online.actions import apply_actions, compute_action_labels
from followspot.trackers.online.geometry import (
    ACTION_COUNT,
    HISTORY_FEATURES,
    MAP_CHANNELS,
    MAP_SIZE,
    STOP_ACTION,
)
from followspot.trackers.online.mlp import Mlp
from followspot.trackers.online.mlp_network import (
    MlpNetwork,
    TrainingBatch,
    compute_classification_losses,
    compute_held_out_logits,
)
from followspot.trackers.online.network import VISIBLE_THRESHOLD, compute_masked_mean
from followspot.trackers.online.sampling import (
    POOLED_FEATURES,
    POSITIVE_IOU_THRESHOLD,
    pool_roi_features,
    sample_gaussian_boxes,
)

SUPERVISED_FRACTION = 0.8
"""Fraction of the training budget before reinforcement learning starts."""
ACTION_IOU_THRESHOLD = 0.35
"""Examples with a higher IoU are trained on their action labels."""
TEMPLATE_DISTANCE = 3
"""Steps between the target and the box from which an action's template is pooled."""
EPISODE_COUNT = 8
"""Episodes from each initial box."""
EPISODE_LENGTH = 12
POLICY_LOSS_WEIGHT = 0.5


class ADNetwork(MlpNetwork):
    """The network of `adnet`. Without `reinforce`, training has only the supervised stage."""

    def __init__(self, reinforce: bool = True) -> None:
        super().__init__(ACTION_COUNT, HISTORY_FEATURES)
        # The gain of each feature in the action templates.
        self.to_actions = nn.Parameter(torch.full((POOLED_FEATURES,), 0.1))
        if reinforce:
            self.stage_ends = (SUPERVISED_FRACTION, 1.0)

    def graphs(self) -> list[tuple[str, tuple[Tensor, ...]]]:
        boxes = torch.rand(2, 1, 4)
        history = torch.rand(2, 1, HISTORY_FEATURES)
        feature_map = torch.rand(2, MAP_CHANNELS, MAP_SIZE, MAP_SIZE)
        return [
            *super().graphs(),
            ("evaluate_policy", (feature_map, boxes, history, *self.create_example_weights())),
        ]

    def evaluate_policy(
        self,
        feature_map: Tensor,  # (N, C, H, W)
        boxes: Tensor,  # (N, K, 4)
        history: Tensor,  # (N, K, HISTORY_FEATURES), latest action first
        *matrices: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """Exported: return each box's score and action logits, and the result of each action."""
        logits = Mlp(*matrices).compute_logits(pool_roi_features(feature_map, boxes), history)
        return logits, apply_actions(boxes)

    def compute_templates(
        self, feature_maps: Tensor, target_boxes: Tensor, score_template: Tensor
    ) -> Tensor:
        """Add a template for each action: the features of a box that it moves toward the target."""
        boxes = target_boxes.flatten(0, 1)
        action_steps = apply_actions(boxes) - boxes[:, None]
        displaced_boxes = boxes[:, None] - TEMPLATE_DISTANCE * action_steps
        features = pool_roi_features(feature_maps.flatten(0, 1), displaced_boxes)
        sample_count = int(target_boxes.shape[1])
        features = features.reshape(-1, sample_count, ACTION_COUNT, POOLED_FEATURES).mean(1)
        differences = features - features[:, STOP_ACTION : STOP_ACTION + 1]
        action_templates = differences * (30 * self.to_actions)
        return torch.cat([score_template, action_templates.transpose(1, 2)], 2)

    def create_positive_labels(self, boxes: Tensor, target_boxes: Tensor) -> Tensor:
        """Add the one-hot label of each box's best action."""
        action_labels = functional.one_hot(compute_action_labels(boxes, target_boxes), ACTION_COUNT)
        score_labels = super().create_positive_labels(boxes, target_boxes)
        return torch.cat([score_labels, action_labels.float()], -1)

    def losses(self, clips: Clips) -> dict[str, Tensor]:
        batch = self.sample_training_batch(clips)
        logits = compute_held_out_logits(batch)
        terms = compute_classification_losses(batch, logits[..., 0])
        labels = compute_action_labels(batch.examples.boxes, clips.boxes[:, :, None])[:, 1:]
        action_losses = -logits[..., 1:].log_softmax(-1).gather(3, labels[..., None])[..., 0]
        has_action_label = batch.examples.iou[:, 1:] > ACTION_IOU_THRESHOLD
        terms["action"] = compute_masked_mean(action_losses, has_action_label)
        if self.stage > 0:
            terms |= self._compute_policy_losses(batch, clips)
        return terms

    def _compute_policy_losses(self, batch: TrainingBatch, clips: Clips) -> dict[str, Tensor]:
        """Return the REINFORCE loss. The baseline is the mean reward of a view's episodes."""
        held_out_count = clips.boxes.shape[1] - 1
        feature_maps = batch.feature_maps[:, 1:].flatten(0, 1).detach()
        target_boxes = clips.boxes[:, 1:].flatten(0, 1).clamp_min(1)
        # Shared matrices have no batch axis. The others are repeated for each of a clip's views.
        matrices = [
            matrix if matrix.ndim == 2 else matrix.repeat_interleave(held_out_count, 0)
            for matrix in batch.branches
        ]
        noise = TensorRandom(feature_maps.device).sample_normal(1, len(target_boxes), 1, 4)
        initial_boxes = sample_gaussian_boxes(
            target_boxes, noise, shift_sigma=0.17, scale_sigma=0.08, aspect_sigma=0.04
        )
        final_boxes, log_likelihoods = self._run_episodes(
            feature_maps, initial_boxes.expand(-1, EPISODE_COUNT, -1), matrices
        )
        iou, _ = compute_iou_and_giou(final_boxes, target_boxes[:, None])
        rewards = torch.where(iou > POSITIVE_IOU_THRESHOLD, 1.0, -1.0)
        advantages = rewards - rewards.mean(1, keepdim=True)
        objective = (advantages * log_likelihoods).mean(1)
        is_visible = clips.visible[:, 1:].flatten() > VISIBLE_THRESHOLD
        return {
            "policy": -POLICY_LOSS_WEIGHT * compute_masked_mean(objective, is_visible),
            "_reward": compute_masked_mean(rewards.mean(1), is_visible),
        }

    def _run_episodes(
        self, feature_maps: Tensor, boxes: Tensor, matrices: list[Tensor]
    ) -> tuple[Tensor, Tensor]:
        """Sample an episode from each of `boxes`. Return its final box and its log-likelihood."""
        history = boxes.new_zeros(len(boxes), EPISODE_COUNT, HISTORY_FEATURES)
        is_running = torch.ones_like(boxes[..., 0], dtype=torch.bool)
        log_likelihoods = torch.zeros_like(boxes[..., 0])
        for _ in range(EPISODE_LENGTH):
            logits, next_boxes = self.evaluate_policy(feature_maps, boxes, history, *matrices)
            log_probabilities = logits[..., 1:].float().log_softmax(-1)
            # The Gumbel-max trick samples from the policy with no synchronization with the host.
            log_exponentials = torch.empty_like(log_probabilities).exponential_().log()
            actions = (log_probabilities - log_exponentials).argmax(-1)
            one_hot = functional.one_hot(actions, ACTION_COUNT).float()
            log_likelihoods = log_likelihoods + (log_probabilities * one_hot).sum(-1) * is_running
            is_running = is_running & (actions != STOP_ACTION)
            moved_boxes = (next_boxes * one_hot[..., None]).sum(2)
            boxes = torch.where(is_running[..., None], moved_boxes, boxes)
            history = torch.cat([one_hot, history[..., :-ACTION_COUNT]], -1)
        return boxes, log_likelihoods
