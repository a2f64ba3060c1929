"""SiamFC's padding-free AlexNet, and its fusion of conv3 with conv5 (Wang, Li, Li and Liang)."""

import torch
from torch import Tensor, nn

from followspot.trackers.nn.layers import build_conv_norm

CONV3_CHANNELS = 384
CONV5_CHANNELS = 128


class AlexNet(nn.Module):
    """The SiamFC backbone. With `fusion`, its output concatenates conv3 and conv5."""

    stride = 8

    def __init__(self, fusion: bool) -> None:
        super().__init__()
        self.early_layers: list[nn.Module] = [
            build_conv_norm(3, 96, 11, stride=2),
            nn.MaxPool2d(3, 2),
            nn.ReLU(),
            build_conv_norm(96, 256, 5, groups=2),
            nn.MaxPool2d(3, 2),
            nn.ReLU(),
        ]
        self.to_conv3 = nn.Sequential(
            *self.early_layers, build_conv_norm(256, CONV3_CHANNELS, 3), nn.ReLU()
        )
        self.to_conv5 = nn.Sequential(
            build_conv_norm(CONV3_CHANNELS, 384, 3, groups=2),
            nn.ReLU(),
            build_conv_norm(384, CONV5_CHANNELS, 3, groups=2),
        )
        self.transition: nn.Module | None = None
        self.channels = CONV5_CHANNELS
        if fusion:
            # Depthwise, with the kernel size that reduces conv3's map to the size of conv5's.
            self.transition = build_conv_norm(
                CONV3_CHANNELS, CONV3_CHANNELS, 5, groups=CONV3_CHANNELS
            )
            self.channels += CONV3_CHANNELS

    def forward(self, images: Tensor) -> Tensor:
        """Return the (N, channels, H, W) features of normalized `images`."""
        conv3 = self.to_conv3(images)
        conv5: Tensor = self.to_conv5(conv3)
        if self.transition is None:
            return conv5
        return torch.cat([self.transition(conv3), conv5], 1)
