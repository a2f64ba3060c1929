"""The embedding and relation modules of Li and Zhang's relation network."""

import torch
from torch import Tensor, nn

from followspot.trackers.nn.features import normalize_l2, pool_box_features
from followspot.trackers.nn.layers import build_conv_norm
from followspot.trackers.nn.mobilenet import SqueezeExcite
from followspot.trackers.online.network import BACKBONE_CHANNELS

LEVEL_COUNT = 4
"""Embedding modules. Each has a relation module."""
RELATION_GRID_SIZE = 3
RELATION_CHANNELS = 48


class EmbeddingModule(nn.Module):
    """A squeeze-and-excitation residual block that predicts a mean and a standard deviation."""

    def __init__(self) -> None:
        super().__init__()
        self.block = nn.Sequential(
            build_conv_norm(BACKBONE_CHANNELS, BACKBONE_CHANNELS // 2, 3, padded=True),
            nn.ReLU(),
            build_conv_norm(BACKBONE_CHANNELS // 2, BACKBONE_CHANNELS),
            SqueezeExcite(BACKBONE_CHANNELS, BACKBONE_CHANNELS // 4),
        )
        # Predicts one standard deviation for all the channels of a cell.
        self.spread = nn.Conv2d(BACKBONE_CHANNELS, 1, 1)
        self.spread.bias = nn.Parameter(torch.tensor([-2.0]))

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return the embedding and its standard deviation. In training it is a Gaussian sample."""
        mean = features + 0.5 * self.block(features)
        sigma = self.spread(mean).sigmoid()
        embedding = mean + torch.randn_like(mean) * sigma if self.training else mean
        return embedding, sigma


class RelationModule(nn.Module):
    """Compares the support and query features of one level, cell by cell."""

    def __init__(self) -> None:
        super().__init__()
        self.compare = nn.Linear(2 * BACKBONE_CHANNELS + RELATION_CHANNELS, RELATION_CHANNELS)
        # Predicts a score, and the logit of that score's attention weight.
        self.judge = nn.Sequential(
            nn.Linear(RELATION_GRID_SIZE**2 * RELATION_CHANNELS, RELATION_CHANNELS),
            nn.ReLU(),
            nn.Linear(RELATION_CHANNELS, 2),
        )

    def forward(
        self,
        support: Tensor,  # (N, 1, cells, C)
        queries: Tensor,  # (N, K, cells, C)
        previous_relations: Tensor,  # (N, K, cells, RELATION_CHANNELS)
    ) -> tuple[Tensor, Tensor]:
        """Return the relation features for the next level, and the (N, K) weighted scores."""
        products = BACKBONE_CHANNELS / 2 * support * queries
        differences = BACKBONE_CHANNELS**0.5 * (support - queries).abs()
        relations = self.compare(torch.cat([products, differences, previous_relations], -1)).relu()
        scores, weight_logits = self.judge(relations.flatten(2)).unbind(-1)
        return relations, scores * weight_logits.sigmoid()


def pool_level_features(level_maps: Tensor, boxes: Tensor) -> Tensor:
    """Return (N, K, cells, LEVEL_COUNT, C) unit vectors for (N, K, 4) `boxes`."""
    pooled = pool_box_features(level_maps, boxes, RELATION_GRID_SIZE)
    box_count = int(boxes.shape[1])
    return normalize_l2(
        pooled.reshape(-1, box_count, RELATION_GRID_SIZE**2, LEVEL_COUNT, BACKBONE_CHANNELS)
    )
