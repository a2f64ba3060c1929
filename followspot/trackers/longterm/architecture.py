"""The layers of the `longterm` network. Boxes here are center and size, in crop pixels.

Module attributes are tensor names in weights files, so they cannot be renamed.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from followspot.trackers.nn.features import FeatureExtractor, compute_cell_centers, normalize_l2
from followspot.trackers.nn.geometry import (
    CHANNELS,
    EMBEDDING_SIZE,
    GRID_SIZE,
    QUERY_SIZE,
    STRIDE,
    TARGET_SIZE,
)
from followspot.trackers.nn.layers import build_conv_norm, build_depthwise_conv

HEAD_CHANNELS = 64
TEMPLATE_CELL_COUNT = 2 * GRID_SIZE**2
"""The cells of the first template and of the short-term one."""
PADDING_CHANNELS = 8
"""ONNX Runtime's blocked convolutions need a multiple of 16 input channels."""
PEAK_COUNT = 3


class SeparableBlock(nn.Module):
    """A 5 x 5 depthwise and a pointwise convolution, with a residual if the shape is unchanged."""

    def __init__(self, in_channels: int, out_channels: int, stride: int = 1) -> None:
        super().__init__()
        self.spatial = build_depthwise_conv(in_channels, 5, stride)
        self.mix = build_conv_norm(in_channels, out_channels)
        self.has_residual = in_channels == out_channels and stride == 1

    def forward(self, features: Tensor) -> Tensor:
        output: Tensor = self.mix(self.spatial(features))
        return (output + features if self.has_residual else output).relu()


class LongTermArchitecture(FeatureExtractor):
    """A feature extractor with three heads: matching, re-identification and re-detection."""

    def __init__(self, fusion: bool = True) -> None:
        super().__init__(fusion)
        # The matching head.
        self.gather = SeparableBlock(TEMPLATE_CELL_COUNT + PADDING_CHANNELS, HEAD_CHANNELS)
        self.objectness = build_conv_norm(CHANNELS, HEAD_CHANNELS)
        self.head = nn.Sequential(*[SeparableBlock(HEAD_CHANNELS, HEAD_CHANNELS) for _ in range(3)])
        self.predict = nn.Conv2d(HEAD_CHANNELS, 6, 1)
        nn.init.normal_(self.predict.weight, std=0.01)
        self.predict.bias = nn.Parameter(torch.tensor([-4.0, 1.0, 0, 0, 0, 0]))
        # The re-identification head.
        self.identify = nn.Sequential(
            nn.Linear(CHANNELS * 9, 160), nn.ReLU(), nn.Linear(160, EMBEDDING_SIZE + QUERY_SIZE)
        )
        # The re-detection head.
        self.scout = nn.Sequential(
            SeparableBlock(CHANNELS, 96, stride=2),
            SeparableBlock(96, 96),
            nn.Conv2d(96, QUERY_SIZE, 1),
        )

    def compute_response(
        self,
        features: Tensor,  # (N, CHANNELS, S, S)
        templates: Tensor,  # (N, TEMPLATE_CELL_COUNT, CHANNELS)
    ) -> Tensor:
        """Return (N, 6, S, S): for each cell, a center logit, a visibility logit and a box."""
        map_size = int(features.shape[-1])
        cell_centers = compute_cell_centers(features)
        search_vectors = normalize_l2(features.permute(0, 2, 3, 1).flatten(1, 2))
        cosines = normalize_l2(templates) @ search_vectors.transpose(1, 2)
        cosines = cosines.reshape(-1, TEMPLATE_CELL_COUNT, map_size, map_size)
        correlation = torch.cat([cosines, features[:, :PADDING_CHANNELS]], 1)
        hidden = self.head(self.gather(correlation) + self.objectness(features))
        logits, offsets, log_sizes = self.predict(hidden).float().split(2, 1)
        centers = torch.stack(torch.meshgrid(cell_centers, cell_centers, indexing="xy"))
        sizes = log_sizes.clamp(-3, 3).exp() * TARGET_SIZE
        return torch.cat([logits, centers + offsets * (2 * STRIDE), sizes], 1)

    def embed_templates(self, templates: Tensor) -> tuple[Tensor, Tensor]:
        """Return the embeddings and re-detection queries of (N, K, cells, CHANNELS) templates."""
        box_count = int(templates.shape[1])
        # 2 x 2 average pooling, from the 6 x 6 grid to 3 x 3.
        block_sums = templates.reshape(-1, 2, 3, 2, CHANNELS).sum((1, 3))
        output = self.identify(block_sums.reshape(-1, box_count, 9 * CHANNELS) * 0.25)
        embeddings = normalize_l2(output[..., :EMBEDDING_SIZE])
        queries = normalize_l2(output[..., EMBEDDING_SIZE:])
        return embeddings, queries

    def compute_redetection_map(self, features: Tensor) -> Tensor:
        """Return (N, QUERY_SIZE, S / 2, S / 2) embeddings to compare with queries, unnormalized."""
        embeddings: Tensor = self.scout(features)
        return embeddings


def select_peaks(response: Tensor, position_prior: Tensor | float) -> Tensor:
    """Return (N, PEAK_COUNT, 6): the values of `response` at its best local maxima.

    `position_prior` weights the cells for ranking. The visibility and the box are weighted means
    over each peak's 3 x 3 neighborhood.
    """
    logits = response[:, :1]
    regressions = response[:, 1:]
    probabilities = logits.sigmoid() + 1e-6
    is_peak = logits >= functional.max_pool2d(logits, 3, 1, 1)
    peak_indices = ((probabilities * is_peak).flatten(1) * position_prior).topk(PEAK_COUNT)[1]
    map_size = int(response.shape[-1])
    axis = torch.arange(map_size, device=response.device)
    is_near_row = ((peak_indices // map_size)[..., None] - axis).abs() <= 1
    is_near_column = ((peak_indices % map_size)[..., None] - axis).abs() <= 1
    is_neighbor = (is_near_row[..., None] & is_near_column[:, :, None]).flatten(2)
    weights = is_neighbor * (probabilities * probabilities).flatten(2)
    means = (weights @ regressions.flatten(2).transpose(1, 2)) / weights.sum(2, keepdim=True)
    return torch.cat([logits.flatten(1).gather(1, peak_indices)[..., None], means], 2)
