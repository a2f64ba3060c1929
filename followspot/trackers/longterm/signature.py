"""The color signature: histograms of a box's pixels, with learned bins and learned regions.

The network's embedding must survive any change of light, so it barely separates two people in dark
coats. This small network reads the pixels themselves, and attends to the object's parts.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from followspot.trackers.nn.features import normalize_l2
from followspot.trackers.nn.geometry import SIGNATURE_SIZE
from followspot.trackers.nn.layers import build_conv_norm, build_depthwise_conv

PATCH_WIDTH = 16
PATCH_HEIGHT = 24
BIN_COUNT = 48
HIDDEN_CHANNELS = 32
REGION_CENTERS = (-0.8, -0.5, -0.15, 0.2, 0.5, 0.8)
"""Each region starts as a horizontal stripe at this y, where the box spans -1..1."""


def build_patch_grid(width: int = PATCH_WIDTH, height: int = PATCH_HEIGHT) -> Tensor:
    """Return the (height, width, 2) x and y of a patch's pixels, in a box that spans -1..1."""
    axes = [(2 * torch.arange(count) + 1) / count - 1 for count in (width, height)]
    return torch.stack(torch.meshgrid(*axes, indexing="xy"), -1)


class SignatureNetwork(nn.Module):
    """Maps (N, 3, PATCH_HEIGHT, PATCH_WIDTH) RGB patches in 0..255 to unit vectors."""

    box_to_grid: Tensor

    def __init__(self) -> None:
        super().__init__()
        # Brightness, and two color differences that a change of gain leaves unchanged.
        self.opponent_colors = nn.Conv2d(3, 3, 1)
        matrix = torch.tensor([[0.4, 0.4, 0.4], [3, 0, -3], [-3, 6, -3]])
        self.opponent_colors.weight = nn.Parameter(matrix[..., None, None], requires_grad=False)
        self.opponent_colors.bias = nn.Parameter(-4.5 * matrix.sum(1), requires_grad=False)
        self.attention = nn.Sequential(
            build_conv_norm(3, 16, 3, stride=2, padded=True),
            nn.ReLU(),
            build_conv_norm(16, 16, 3, padded=True),
            nn.ReLU(),
            build_depthwise_conv(16, 5),
            build_conv_norm(16, HIDDEN_CHANNELS),
            nn.ReLU(),
            attention_logits := nn.Conv2d(HIDDEN_CHANNELS, len(REGION_CENTERS), 1, bias=False),
        )
        nn.init.zeros_(attention_logits.weight)
        x, y = build_patch_grid(PATCH_WIDTH // 2, PATCH_HEIGHT // 2).flatten(0, 1).T
        distances = (y - torch.tensor(REGION_CENTERS)[:, None]) / 0.2
        self.region_priors = nn.Parameter(-0.5 * (distances**2 + (x / 0.45) ** 2))
        bins = build_conv_norm(HIDDEN_CHANNELS, BIN_COUNT)
        nn.init.constant_(bins.get_parameter("1.weight"), 2)
        self.bins = nn.Sequential(
            nn.AvgPool2d(2), build_conv_norm(3, HIDDEN_CHANNELS), nn.ReLU(), bins
        )
        self.projection = nn.Sequential(
            nn.Linear(len(REGION_CENTERS) * BIN_COUNT, SIGNATURE_SIZE),
            nn.BatchNorm1d(SIGNATURE_SIZE, affine=False),
        )
        # Maps a box's center and size to twice the coordinates of its patch's pixels.
        grid = build_patch_grid().flatten(0, 1)
        matrix = torch.cat([torch.full_like(grid, 2), grid], 1).T[..., None]
        self.register_buffer(
            "box_to_grid", (matrix * torch.eye(2).repeat(2, 1)[:, None]).flatten(1)
        )

    def forward(self, patches: Tensor) -> Tensor:
        colors = self.opponent_colors((patches + 16).log())
        regions = (self.attention(colors).flatten(2) + self.region_priors).softmax(2)
        histograms = regions @ self.bins(colors).flatten(2).mT.softmax(2)
        # The dot product of square roots is the Bhattacharyya coefficient.
        return normalize_l2(self.projection((histograms + 1e-4).sqrt().flatten(1)))

    def describe_boxes(self, crops: Tensor, boxes: Tensor) -> Tensor:
        """Return the (N, K, SIGNATURE_SIZE) signatures of (N, K, 4) `boxes`, in crop pixels."""
        box_count = int(boxes.shape[1])
        grid = (boxes / int(crops.shape[-1])) @ self.box_to_grid - 1
        grid = grid.reshape(-1, box_count, PATCH_HEIGHT * PATCH_WIDTH, 2)
        samples = functional.grid_sample(crops, grid, padding_mode="border", align_corners=False)
        patches = samples.transpose(1, 2).reshape(-1, 3, PATCH_HEIGHT, PATCH_WIDTH)
        return self.forward(patches).reshape(-1, box_count, SIGNATURE_SIZE)
