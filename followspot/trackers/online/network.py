"""The base of the online networks: `longterm`'s frozen backbone, run once for each crop."""

from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from followspot.trackers.network import Network
from followspot.trackers.nn.clips import Framing
from followspot.trackers.nn.features import FeatureExtractor
from followspot.trackers.nn.geometry import CHANNELS, CROP_SIZE, STRIDE, TARGET_SIZE
from followspot.trackers.nn.layers import build_conv_norm, normalize_crops
from followspot.trackers.nn.mobilenet import MobileNet

BACKBONE_CHANNELS = CHANNELS
VISIBLE_THRESHOLD = 0.5
"""A training view has positives only if its target's visibility is higher."""
ABSENT_THRESHOLD = 0.1
"""Every box of a training view is a negative if its target's visibility is lower."""


class OnlineNetwork(Network):
    """A frozen backbone, with trained projections of its intermediate feature maps."""

    learning_rate = 3e-3
    backbone_rate = 0.0
    clips_per_step: ClassVar[dict[str, int]] = {"cpu": 8, "cuda": 64}

    imagenet = None
    backbone_tracker = "longterm"
    framing = Framing(CROP_SIZE, TARGET_SIZE, max_shift=22, scale_sigma=0.12, absent_fraction=0.04)

    def __init__(self) -> None:
        super().__init__()
        self.backbone = FeatureExtractor().requires_grad_(False)
        _, stride8_channels, stride16_channels = MobileNet.channels
        # The three additional input channels are the crop's colors.
        self.from_fine = build_conv_norm(stride8_channels + 3, BACKBONE_CHANNELS)
        self.from_coarse = build_conv_norm(stride16_channels, BACKBONE_CHANNELS)
        for _, batch_norm in (self.from_fine, self.from_coarse):
            nn.init.constant_(batch_norm.get_parameter("weight"), 0.4)

    def run_backbone(self, crops: Tensor) -> Tensor:
        """Return the fused feature map, plus the detail and color that fusion discards."""
        if self.training:
            crops = crops.contiguous(memory_format=torch.channels_last)
        fused_map, stride8_map, stride16_map = self.backbone(crops)
        colors = 4 * normalize_crops(functional.avg_pool2d(crops, STRIDE))
        features: Tensor = fused_map + self.from_fine(torch.cat([stride8_map, colors], 1))
        return features + functional.interpolate(self.from_coarse(stride16_map), scale_factor=2.0)


def compute_masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """Return the mean of `values` where `mask` is true, or 0 if it is false everywhere."""
    return (values * mask).sum() / mask.sum().clamp_min(1)
