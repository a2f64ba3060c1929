"""Cropping-inside residual (CIR) networks (Zhang and Peng, CVPR 2019), with ResNet-50's names.

The paper pads each 3x3 convolution and then crops the border that depends on the padding. Omitting
the padding and cropping only the shortcut gives the same features, without computing that border.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from followspot.errors import InputError
from followspot.trackers.nn.layers import build_conv_norm

STEM_CHANNELS = 64
STAGE_WIDTHS = (64, 128)
"""Bottleneck width of the units of each stage."""


class Architecture(NamedTuple):
    """One row of the paper's table of backbones."""

    unit_counts: tuple[int, ...]
    """Residual units in each stage."""
    downsampling_index: int
    """Index of the CIR-D unit, counted over all stages."""
    has_stem_pool: bool = True
    groups: int = 1
    """Groups of each 3x3 convolution. More than 1 gives CIR-NeXt units."""
    is_inception: bool = False


ARCHITECTURES = {
    "ciresnet16": Architecture(unit_counts=(1, 4), downsampling_index=1),
    "ciresnet19": Architecture(unit_counts=(2, 4), downsampling_index=2),
    "ciresnet22": Architecture(unit_counts=(3, 4), downsampling_index=3),
    "ciresinception22": Architecture(unit_counts=(3, 4), downsampling_index=3, is_inception=True),
    "ciresnext22": Architecture(unit_counts=(3, 4), downsampling_index=3, groups=32),
    "ciresnet43": Architecture(unit_counts=(14,), downsampling_index=3, has_stem_pool=False),
}


def _crop_border(features: Tensor) -> Tensor:
    """Remove the outermost row or column on each side."""
    # Unlike a slice's gradient, this one stays channels-last, which avoids copies in training.
    return functional.pad(features, (-1, -1, -1, -1))


class ResidualUnit(nn.Module):
    """A CIR, CIR-Inception or CIR-NeXt unit. With `downsamples`, it is the CIR-D variant."""

    def __init__(
        self,
        input_channels: int,
        width: int,
        architecture: Architecture,
        downsamples: bool,
        padded: bool,
    ) -> None:
        super().__init__()
        self.is_inception = architecture.is_inception
        self.downsamples = downsamples
        self.padded = padded
        inner_channels = 2 * width if architecture.groups > 1 else width
        residual_channels = 4 * width
        self.conv1, self.bn1 = build_conv_norm(input_channels, inner_channels)
        self.conv2, self.bn2 = build_conv_norm(
            inner_channels, inner_channels, 3, groups=architecture.groups, padded=padded
        )
        self.conv3, self.bn3 = build_conv_norm(inner_channels, residual_channels)
        # `downsample` is ResNet's name for the projection on the shortcut.
        self.downsample: nn.Module = nn.Identity()
        self.channels = residual_channels
        if self.is_inception:
            self.downsample = build_conv_norm(input_channels, width)
            self.channels += width
        elif input_channels != residual_channels:
            self.downsample = build_conv_norm(input_channels, residual_channels)

    def forward(self, features: Tensor) -> Tensor:
        residual = self.bn1(self.conv1(features)).relu_()
        residual = self.bn2(self.conv2(residual)).relu_()
        residual = self.bn3(self.conv3(residual))
        shortcut = self.downsample(features if self.padded else _crop_border(features))
        merged = torch.cat([residual, shortcut], 1) if self.is_inception else residual + shortcut
        if self.downsamples:
            merged = functional.max_pool2d(merged, 2)
        return merged.relu()


class CIResNet(nn.Module):
    """The backbone `name`. With `padded`, it has ordinary residual units: the paper's ablation."""

    def __init__(self, name: str, padded: bool) -> None:
        super().__init__()
        if name not in ARCHITECTURES:
            raise InputError(f"unknown backbone {name!r}; choose from {', '.join(ARCHITECTURES)}")
        architecture = ARCHITECTURES[name]
        self.padded = padded
        self.has_stem_pool = architecture.has_stem_pool
        self.stride = 8 if self.has_stem_pool else 4
        self.conv1, self.bn1 = build_conv_norm(3, STEM_CHANNELS, 7, stride=2, padded=padded)
        self.layer1 = nn.Sequential()
        self.layer2 = nn.Sequential()
        self.channels = STEM_CHANNELS
        stages = (self.layer1, self.layer2)
        for stage, width, unit_count in zip(
            stages, STAGE_WIDTHS, architecture.unit_counts, strict=False
        ):
            for _ in range(unit_count):
                unit_index = len(self.layer1) + len(self.layer2)
                downsamples = unit_index == architecture.downsampling_index
                unit = ResidualUnit(self.channels, width, architecture, downsamples, padded)
                stage.append(unit)
                self.channels = unit.channels

        # Layers before the CIR-D unit keep their ImageNet weights, if ResNet-50 has all of them.
        self.early_layers: list[nn.Module] = [self.conv1, self.bn1]
        if architecture.groups == 1 and not architecture.is_inception:
            self.early_layers += list(self.layer1)[: architecture.downsampling_index]
        for module in self.early_layers:
            module.requires_grad_(False)

    def forward(self, images: Tensor) -> Tensor:
        """Return the (N, channels, H, W) features of normalized `images`."""
        stem = self.bn1(self.conv1(images if self.padded else _crop_border(images)))
        if self.has_stem_pool:
            stem = functional.max_pool2d(stem, 2)
        features: Tensor = self.layer2(self.layer1(stem.relu()))
        return features
