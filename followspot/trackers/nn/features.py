"""The fused feature map of `longterm`, which the online trackers share, and pooling from it."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from followspot.trackers.nn.geometry import CHANNELS, GRID_SIZE, STRIDE
from followspot.trackers.nn.layers import build_conv_norm, build_depthwise_conv, normalize_crops
from followspot.trackers.nn.mobilenet import MobileNet


class FeatureExtractor(nn.Module):
    """A MobileNet whose maps of strides 4, 8 and 16 are fused into one of stride 8."""

    def __init__(self, fusion: bool = True) -> None:
        """Without `fusion`, only the backbone's last map is used."""
        super().__init__()
        self.backbone: nn.Module = MobileNet()
        fine_channels, middle_channels, coarse_channels = MobileNet.channels
        self.fusion = fusion
        if fusion:
            self.from_fine = nn.Sequential(
                build_depthwise_conv(fine_channels, 3, stride=2),
                build_conv_norm(fine_channels, CHANNELS),
            )
            self.from_middle = build_conv_norm(middle_channels, CHANNELS)
        self.from_coarse = build_conv_norm(coarse_channels, CHANNELS)
        self.fuse = nn.Sequential(
            build_depthwise_conv(CHANNELS, 3), nn.ReLU(), build_conv_norm(CHANNELS, CHANNELS)
        )

    def extract_features(self, crops: Tensor) -> Tensor:
        """Return the fused map alone: (N, CHANNELS, size / STRIDE, size / STRIDE)."""
        return self.forward(crops)[0]

    def forward(self, crops: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the fused map, and the backbone's maps of strides 8 and 16."""
        fine, middle, coarse = self.backbone(normalize_crops(crops))
        merged = functional.interpolate(self.from_coarse(coarse), scale_factor=2.0)
        if self.fusion:
            merged = merged + self.from_fine(fine) + self.from_middle(middle)
        return self.fuse(merged), middle, coarse


def compute_cell_centers(maps: Tensor, stride: int = STRIDE) -> Tensor:
    """Return the crop coordinate of each cell along one axis of `maps`."""
    # Padded stride-2 convolutions center cell i on pixel i * stride.
    return torch.arange(int(maps.shape[-1]), device=maps.device) * stride + 0.5


def pool_box_features(
    features: Tensor,  # (N, C, S, S)
    boxes: Tensor,  # (N, K, 4): center and size, in crop pixels
    grid_size: int = GRID_SIZE,
) -> Tensor:
    """Return (N, K, grid_size**2, C) bilinear samples on a grid inside each box."""
    box_count = int(boxes.shape[1])
    channel_count = int(features.shape[1])
    map_size = int(features.shape[2])
    unit_offsets = (torch.arange(grid_size, device=boxes.device) + 0.5) / grid_size - 0.5
    coordinates = boxes[..., :2, None] + boxes[..., 2:, None] * unit_offsets
    coordinates = coordinates.clamp(0.5, (map_size - 1) * STRIDE + 0.5)
    distances = (coordinates[..., None] - compute_cell_centers(features)).abs()
    weights_x, weights_y = (1 - distances * (1 / STRIDE)).relu().unbind(2)
    rows = weights_y.flatten(1, 2) @ features.permute(0, 2, 3, 1).flatten(2)
    pooled = weights_x[:, :, None] @ rows.reshape(-1, box_count, grid_size, map_size, channel_count)
    return pooled.reshape(-1, box_count, grid_size**2, channel_count)


def normalize_l2(vectors: Tensor) -> Tensor:
    """Scale `vectors` to unit length along the last axis."""
    # Along any other axis, the rounding of ONNX Runtime's sum depends on the batch size.
    return vectors * ((vectors * vectors).sum(-1, keepdim=True) + 1e-6).rsqrt()
