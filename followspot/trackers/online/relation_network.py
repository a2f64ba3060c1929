"""Li and Zhang's relation network, with DiMP's classification and ATOM's regression branch.

Stage 0 trains the embedding and both branches. Stage 1 trains only the relation modules.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from followspot.trackers.nn.box_overlap import compute_iou_and_giou
from followspot.trackers.nn.clips import Clips
from followspot.trackers.nn.layers import build_conv_norm
from followspot.trackers.nn.tensor_random import TensorRandom
from followspot.trackers.online.atom import IouNetwork
from followspot.trackers.online.dimp import (
    FILTER_SIZE,
    FOREGROUND_THRESHOLD,
    FilterPredictor,
    create_gaussian_labels,
)
from followspot.trackers.online.geometry import (
    INITIAL_SAMPLE_COUNT,
    MAP_CHANNELS,
    MAP_SIZE,
    MEMORY_SIZE,
    PEAK_COUNT,
    PROPOSAL_COUNT,
    SEARCH_SIZE,
)
from followspot.trackers.online.network import (
    ABSENT_THRESHOLD,
    BACKBONE_CHANNELS,
    VISIBLE_THRESHOLD,
    OnlineNetwork,
    compute_masked_mean,
)
from followspot.trackers.online.relation_modules import (
    LEVEL_COUNT,
    RELATION_CHANNELS,
    EmbeddingModule,
    RelationModule,
    pool_level_features,
)
from followspot.trackers.online.sampling import NEGATIVE_IOU_THRESHOLD, sample_gaussian_boxes

EMBEDDING_STAGE_FRACTION = 0.75
"""Fraction of the training budget for stage 0."""
SIGMA_REWARD_WEIGHT = 0.01
"""Weight of the loss term that rewards the embeddings' standard deviation."""
FILTER_STEPS = 2
"""Steepest-descent steps in each call of `optimize_filter`."""
FILTER_VISIBLE_THRESHOLD = 0.3
"""A training view has a Gaussian label only if its target's visibility is higher."""
IOU_EXAMPLE_COUNT = 32
"""Boxes in each training view for the IoU network."""
NEAR_QUERY_COUNT = 4
FAR_QUERY_COUNT = 12
"""Boxes in each training view for the relation modules, on the target and around it."""
HARD_NEGATIVE_COUNT = 3


class Embeddings(NamedTuple):
    """The (N, C, H, W) feature maps of a batch of crops."""

    filter_maps: Tensor
    iou_maps: Tensor
    level_maps: Tensor
    """The outputs of all the embedding modules, concatenated along the channels."""
    sigmas: Tensor


class RelationNetwork(OnlineNetwork):
    """The network of `relation`. Without `relations`, every relation score is 0."""

    def __init__(self, relations: bool = True) -> None:
        super().__init__()
        self.embeddings = nn.ModuleList(EmbeddingModule() for _ in range(LEVEL_COUNT))
        self.to_filter = build_conv_norm(BACKBONE_CHANNELS, MAP_CHANNELS)
        self.to_iou = build_conv_norm(BACKBONE_CHANNELS, MAP_CHANNELS)
        self.filter = FilterPredictor()
        self.iou = IouNetwork()
        self.relations = nn.ModuleList()
        if relations:
            self.relations.extend(RelationModule() for _ in range(LEVEL_COUNT))
            self.stage_ends = (EMBEDDING_STAGE_FRACTION, 1.0)

    def graphs(self) -> list[tuple[str, tuple[Tensor, ...]]]:
        crops = torch.rand(2, 3, SEARCH_SIZE, SEARCH_SIZE)
        filter_map, iou_map, level_maps = (maps.detach() for maps in self.embed_search_crops(crops))
        samples = torch.rand(2, MEMORY_SIZE, MAP_CHANNELS, MAP_SIZE, MAP_SIZE)
        boxes = torch.rand(2, MEMORY_SIZE, 4)
        filters = torch.rand(2, FILTER_SIZE**2, MAP_CHANNELS)
        initial_inputs = (
            samples[:, :INITIAL_SAMPLE_COUNT],
            boxes[:, :INITIAL_SAMPLE_COUNT],
            iou_map,
            level_maps,
        )
        _, modulation, support = self.initialize_relation_target(*initial_inputs)
        noise = boxes[:, :PROPOSAL_COUNT]
        return [
            ("embed_search_crops", (crops,)),
            ("initialize_relation_target", initial_inputs),
            ("optimize_filter", (samples, boxes, torch.rand(2, MEMORY_SIZE), filters)),
            ("compute_filter_response", (filter_map, filters)),
            ("score_relations", (level_maps, boxes[:, :PEAK_COUNT], support.detach())),
            ("refine_box_by_iou", (iou_map, boxes[:, 0], noise, modulation.detach())),
        ]

    def embed_search_crops(self, crops: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Exported: return the maps for the filter, the IoU network and the relation modules."""
        embeddings = self._embed_crops(crops)
        return embeddings.filter_maps, embeddings.iou_maps, embeddings.level_maps

    def initialize_relation_target(
        self, samples: Tensor, boxes: Tensor, iou_map: Tensor, level_maps: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Exported: return a new target's filter, and its first sample's modulation and support."""
        return (
            self.filter.initialize_filters(samples, boxes),
            self.iou.compute_modulation(iou_map, boxes[:, 0]),
            pool_level_features(level_maps, boxes[:, :1]),
        )

    def optimize_filter(
        self, samples: Tensor, boxes: Tensor, sample_weights: Tensor, filters: Tensor
    ) -> tuple[Tensor]:
        """Exported: return `filters` after `FILTER_STEPS` steps on the weighted samples."""
        labels = create_gaussian_labels(samples, boxes)
        for _ in range(FILTER_STEPS):
            filters = self.filter.step_filters(samples, labels, sample_weights, filters)
        return (filters,)

    def compute_filter_response(self, filter_map: Tensor, filters: Tensor) -> tuple[Tensor]:
        """Exported: return the (N, H, W) response maps."""
        return (self.filter.compute_scores(filter_map[:, None], filters)[:, 0],)

    def score_relations(self, level_maps: Tensor, boxes: Tensor, support: Tensor) -> tuple[Tensor]:
        """Exported: return the (N, K) logits that each box contains the support's object."""
        queries = pool_level_features(level_maps, boxes)
        # Zeros that depend on the inputs keep the batch size dynamic, and keep every input in the
        # exported graph even if there are no relation modules.
        relations = 0 * (support * queries)[:, :, :, 0, :RELATION_CHANNELS]
        logits = 0 * boxes[..., 0]
        for level, module in enumerate(self.relations):
            relations, scores = module(support[:, :, :, level], queries[:, :, :, level], relations)
            logits = logits + scores
        return (logits + 0 * relations[:, :, 0, 0],)

    def refine_box_by_iou(
        self, iou_map: Tensor, box: Tensor, noise: Tensor, modulation: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Exported: return jittered copies of `box` after refinement, and their predicted IoUs."""
        proposals = sample_gaussian_boxes(
            box, noise, shift_sigma=0.05, scale_sigma=0.08, aspect_sigma=0.05
        )
        return self.iou.refine_boxes(iou_map, proposals, modulation)

    def losses(self, clips: Clips) -> dict[str, Tensor]:
        is_relation_stage = self.stage > 0
        for module in self.children():
            module.train(self.training and not is_relation_stage and module is not self.backbone)
        with torch.set_grad_enabled(torch.is_grad_enabled() and not is_relation_stage):
            embeddings = self._embed_crops(clips.images.flatten(0, 1))
        clips = clips._replace(boxes=clips.boxes.clamp_min(1))
        batch_shape = clips.visible.shape  # (clips, views)
        if is_relation_stage:
            level_maps = embeddings.level_maps.unflatten(0, batch_shape)
            return self._compute_relation_losses(level_maps, clips)
        filter_maps = embeddings.filter_maps.unflatten(0, batch_shape)
        iou_maps = embeddings.iou_maps.unflatten(0, batch_shape)
        with torch.autocast(filter_maps.device.type, enabled=False):
            terms = self._compute_filter_losses(filter_maps.float(), clips)
        terms |= self._compute_iou_losses(iou_maps, clips)
        terms["sigma"] = -SIGMA_REWARD_WEIGHT * embeddings.sigmas.mean()
        return terms

    def _embed_crops(self, crops: Tensor) -> Embeddings:
        features = self.run_backbone(crops)
        level_maps = []
        sigmas = []
        for module in self.embeddings:
            features, sigma = module(features)
            level_maps.append(features)
            sigmas.append(sigma)
        return Embeddings(
            filter_maps=self.to_filter(features) * (FILTER_SIZE**2 * MAP_CHANNELS) ** -0.5,
            iou_maps=self.to_iou(features),
            level_maps=torch.cat(level_maps, 1),
            sigmas=torch.cat(sigmas, 1),
        )

    def _compute_filter_losses(self, filter_maps: Tensor, clips: Clips) -> dict[str, Tensor]:
        """Fit a filter to each clip's first two views, and return its losses on the others."""
        train_maps = filter_maps[:, :2]
        sample_weights = (clips.visible[:, :2] > VISIBLE_THRESHOLD) / 2
        filters = self.filter.initialize_filters(filter_maps[:, :1], clips.boxes[:, :1])
        for _ in range(2):
            (filters,) = self.optimize_filter(
                train_maps, clips.boxes[:, :2], sample_weights, filters
            )
        scores = self.filter.compute_scores(filter_maps[:, 2:], filters)

        is_visible = clips.visible > FILTER_VISIBLE_THRESHOLD
        labels = create_gaussian_labels(filter_maps, clips.boxes) * is_visible[..., None, None]
        labels = labels[:, 2:]
        residuals = torch.where(labels > FOREGROUND_THRESHOLD, scores - labels, scores.relu())
        distribution = labels.flatten(2).square()
        distribution = distribution / (distribution.sum(2, keepdim=True) + 1e-6)
        cross_entropy = -(distribution * (12 * scores.flatten(2)).log_softmax(2)).sum(2)
        peak_indices = scores.flatten(2).argmax(2, keepdim=True)
        is_hit = labels.flatten(2).gather(2, peak_indices)[..., 0] > 0.3
        return {
            "hinge": 0.5 * residuals.square().sum((2, 3)).mean(),
            "position": 0.3 * compute_masked_mean(cross_entropy, is_visible[:, 2:]),
            "_hit": compute_masked_mean(is_hit.float(), is_visible[:, 2:]),
        }

    def _compute_iou_losses(self, iou_maps: Tensor, clips: Clips) -> dict[str, Tensor]:
        """Return the squared error of the IoU network, modulated by each clip's first view."""
        target_boxes = clips.boxes[:, 1:].flatten(0, 1)
        modulation = self.iou.compute_modulation(iou_maps[:, 0], clips.boxes[:, 0])
        modulation = modulation[:, None].expand(-1, iou_maps.shape[1] - 1, -1, -1, -1).flatten(0, 1)
        random = TensorRandom(iou_maps.device)
        noise = random.sample_normal(1, len(target_boxes), IOU_EXAMPLE_COUNT, 4)
        noise = noise * random.sample_uniform(0.2, 1.4, len(target_boxes), IOU_EXAMPLE_COUNT, 1)
        boxes = sample_gaussian_boxes(
            target_boxes, noise, shift_sigma=0.13, scale_sigma=0.18, aspect_sigma=0.14
        )
        predicted_iou = self.iou(iou_maps[:, 1:].flatten(0, 1), boxes, modulation)
        true_iou, _ = compute_iou_and_giou(boxes, target_boxes[:, None])
        squared_errors = (predicted_iou - true_iou).square().mean(1)
        top_iou = true_iou.gather(1, predicted_iou.argmax(1, keepdim=True))[:, 0]
        is_visible = clips.visible[:, 1:].flatten() > VISIBLE_THRESHOLD
        return {
            "iou": 40 * compute_masked_mean(squared_errors, is_visible),
            "_best_iou": compute_masked_mean(top_iou, is_visible),
        }

    def _compute_relation_losses(self, level_maps: Tensor, clips: Clips) -> dict[str, Tensor]:
        """Return the cross-entropy of the relation scores, with each first view as the support.

        The negatives are background, distractors beside the target, and other clips' targets.
        """
        target_boxes = clips.boxes[:, 1:].flatten(0, 1)
        random = TensorRandom(level_maps.device)
        near_noise = random.sample_normal(1, len(target_boxes), NEAR_QUERY_COUNT, 4)
        far_noise = random.sample_normal(1, len(target_boxes), FAR_QUERY_COUNT, 4)
        near_boxes = sample_gaussian_boxes(
            target_boxes, near_noise, shift_sigma=0.07, scale_sigma=0.08, aspect_sigma=0.05
        )
        far_boxes = sample_gaussian_boxes(
            target_boxes, far_noise, shift_sigma=0.8, scale_sigma=0.1, aspect_sigma=0.05
        )
        boxes = torch.cat([near_boxes, far_boxes], 1)

        support = pool_level_features(level_maps[:, 0], clips.boxes[:, :1])
        query_maps = level_maps[:, 1:].flatten(0, 1)
        query_view_count = level_maps.shape[1] - 1
        matched_support = support.repeat_interleave(query_view_count, 0)
        mismatched_support = support.roll(1, 0).repeat_interleave(query_view_count, 0)
        (logits,) = self.score_relations(query_maps, boxes, matched_support)
        (mismatch_logits,) = self.score_relations(query_maps, near_boxes[:, :2], mismatched_support)

        visibility = clips.visible[:, 1:].flatten()[:, None]
        is_visible = visibility > VISIBLE_THRESHOLD
        iou, _ = compute_iou_and_giou(boxes, target_boxes[:, None])
        is_off_target = iou < NEGATIVE_IOU_THRESHOLD / 2
        is_negative = is_off_target | (visibility < ABSENT_THRESHOLD)
        negative_losses = functional.softplus(logits) * is_negative
        positive_losses = functional.softplus(-logits[:, :NEAR_QUERY_COUNT]).mean(1, keepdim=True)
        positive_loss = compute_masked_mean(positive_losses, is_visible)
        hard_negative_loss = negative_losses.topk(HARD_NEGATIVE_COUNT).values.mean()
        mismatch_loss = functional.softplus(mismatch_logits).mean()
        is_top_correct = ~is_off_target.gather(1, logits.argmax(1, keepdim=True))
        return {
            "relation": positive_loss + (hard_negative_loss + mismatch_loss) / 2,
            "_top1": compute_masked_mean(is_top_correct, is_visible),
        }
