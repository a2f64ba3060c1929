"""The base of the Siamese networks: one backbone embeds both the exemplar and the search crop."""

from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from followspot.trackers.network import Network
from followspot.trackers.nn.clips import Clips, Framing
from followspot.trackers.nn.imagenet import RESNET
from followspot.trackers.nn.layers import normalize_crops
from followspot.trackers.siamese.alexnet import AlexNet
from followspot.trackers.siamese.ciresnet import CIResNet
from followspot.trackers.siamese.geometry import CONTEXT_AMOUNT, EXEMPLAR_SIZE, SEARCH_SIZE

NECK_CHANNELS = 256
"""Channels to which a CIResNet's output is reduced."""
VISIBLE_THRESHOLD = 0.4
"""A pair has positives only if its target's visibility is higher."""
ABSENT_THRESHOLD = 0.1
"""Every position is a negative if the target's visibility is lower."""
HARD_NEGATIVE_COUNT = 12
FINE_TUNING_RATE_FACTOR = 0.1


class TrainingPairs(NamedTuple):
    """P pairs of an exemplar and a search crop."""

    search_features: Tensor
    exemplar_features: Tensor
    boxes: Tensor
    """(P, 4): center and size in crop pixels, relative to the search crop's center."""
    visibility: Tensor
    """(P,): the visible fraction of the target in the search crop."""


class SiameseNetwork(Network):
    """A backbone and a neck. A subclass adds the head, as the method `match_exemplars`."""

    learning_rate = 2e-3
    clips_per_step: ClassVar[dict[str, int]] = {"cpu": 4, "cuda": 24}
    exemplar_count: ClassVar[int] = 1
    """Exemplars that `match_exemplars` compares with each search crop."""

    backbone: AlexNet | CIResNet
    cell_offsets: Tensor
    """Offset of each response row or column from the search crop's center, in crop pixels."""

    def __init__(self, backbone: AlexNet | CIResNet, scale_sigma: float) -> None:
        super().__init__()
        self.backbone = backbone
        self.neck: nn.Module = nn.Identity()
        is_resnet = isinstance(backbone, CIResNet)
        self.imagenet = RESNET if is_resnet else None
        # ResNet's first stage depends on small differences of large values, which int8 loses.
        quantized_module = "backbone.layer2" if is_resnet else "backbone"
        self.quantized_modules = {"match_exemplars": quantized_module}
        self.framing = Framing(
            SEARCH_SIZE,
            EXEMPLAR_SIZE,
            max_shift=52,
            context=CONTEXT_AMOUNT,
            scale_sigma=scale_sigma,
            absent_fraction=0.05,
        )
        max_offset = (SEARCH_SIZE - EXEMPLAR_SIZE) / 2
        cell_offsets = torch.arange(-max_offset, max_offset + 1, backbone.stride)
        self.register_buffer("cell_offsets", cell_offsets, persistent=False)

    def prepare_fine_tuning(self) -> None:
        """Lower the rates, and freeze the early layers and the batch norms' statistics."""
        self.learning_rate *= FINE_TUNING_RATE_FACTOR
        self.backbone_rate *= FINE_TUNING_RATE_FACTOR
        self.freeze_for_fine_tuning(self.backbone.early_layers)

    def embed_crops(self, crops: Tensor) -> Tensor:
        """Return the (N, C, H, W) features of RGB `crops`."""
        features: Tensor = self.neck(self.backbone(normalize_crops(crops)))
        return features

    def embed_exemplars(self, crops: Tensor) -> tuple[Tensor]:
        """Exported: return the features of exemplar crops."""
        return (self.embed_crops(crops),)

    def graphs(self) -> list[tuple[str, tuple[Tensor, ...]]]:
        exemplar_crops = torch.rand(2, 3, EXEMPLAR_SIZE, EXEMPLAR_SIZE)
        search_crops = torch.rand(2, 3, SEARCH_SIZE, SEARCH_SIZE)
        exemplars = [self.embed_crops(exemplar_crops).detach() for _ in range(self.exemplar_count)]
        return [
            ("embed_exemplars", (exemplar_crops,)),
            ("match_exemplars", (search_crops, *exemplars)),
        ]

    def embed_pairs(self, clips: Clips) -> TrainingPairs:
        """Pair the exemplar of each clip's first view with each of its other views."""
        exemplar_crops = _crop_exemplars(clips.images[:, 0], clips.boxes[:, 0, :2])
        search_crops = clips.images[:, 1:].flatten(0, 1)
        exemplars = self.embed_crops(exemplar_crops.contiguous(memory_format=torch.channels_last))
        searches = self.embed_crops(search_crops.contiguous(memory_format=torch.channels_last))
        exemplars = (
            exemplars[:, None].expand(-1, self.framing.view_count - 1, -1, -1, -1).flatten(0, 1)
        )
        centers, sizes = clips.boxes[:, 1:].flatten(0, 1).split(2, 1)
        return TrainingPairs(
            search_features=searches,
            exemplar_features=exemplars,
            boxes=torch.cat([centers - SEARCH_SIZE / 2, sizes], 1),
            visibility=clips.visible[:, 1:].flatten(),
        )


def _crop_exemplars(images: Tensor, centers: Tensor) -> Tensor:
    """Return the exemplar crops of search-size `images` at (N, 2) `centers`, in pixels."""
    offsets = torch.arange(EXEMPLAR_SIZE, device=images.device) + 0.5 - EXEMPLAR_SIZE / 2
    grid = torch.stack(torch.meshgrid(offsets, offsets, indexing="xy"), -1)
    grid = (grid + centers[:, None, None]) * (2 / SEARCH_SIZE) - 1
    return functional.grid_sample(images, grid, padding_mode="border", align_corners=False)


def compute_balanced_logistic_loss(
    logits: Tensor, is_positive: Tensor, is_negative: Tensor
) -> Tensor:
    """Return the logistic loss, with equal weight on each pair's positives and its negatives.

    Half of the negatives' weight goes to the hard negatives, which are the distractors' peaks.
    """
    logits = logits.flatten(1)
    is_positive = is_positive.flatten(1)
    is_negative = is_negative.flatten(1)
    positive_losses = functional.softplus(-logits) * is_positive
    positive_loss = positive_losses.sum(1) / is_positive.sum(1).clamp_min(1)
    negative_losses = functional.softplus(logits) * is_negative
    hard_negative_loss = negative_losses.topk(HARD_NEGATIVE_COUNT, 1).values.mean(1)
    negative_loss = negative_losses.sum(1) / is_negative.sum(1).clamp_min(1)
    return (positive_loss + (negative_loss + hard_negative_loss) / 2).mean() / 2
