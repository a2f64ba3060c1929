"""SAMDNet's spatial and channel attention (Li and Zhang). Both start as the identity."""

import torch
from torch import Tensor, nn


class SpatialAttention(nn.Module):
    """E = alpha * F T' + F, where T is the softmax over positions of B A'.

    One 1x1 convolution of F gives both A and B.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.project = nn.Conv2d(channels, channels // 4, 1)
        self.alpha = nn.Parameter(torch.zeros(1))

    def forward(self, features: Tensor) -> Tensor:
        projected: Tensor = self.project(features).flatten(2)
        attention = (projected.transpose(1, 2) @ projected).softmax(-1)
        attended = (features.flatten(2) @ attention.transpose(1, 2)).reshape_as(features)
        return self.alpha * attended + features


class ChannelAttention(nn.Module):
    """E = beta * T' F + F, where T is the softmax over channels of F F'."""

    def __init__(self) -> None:
        super().__init__()
        self.beta = nn.Parameter(torch.zeros(1))

    def forward(self, features: Tensor) -> Tensor:
        flattened = features.flatten(2)
        # A mean over positions, so that the crop size can differ between training and tracking.
        scale = 4 / int(flattened.shape[2])
        attention = (flattened @ flattened.transpose(1, 2) * scale).softmax(-1)
        attended = (attention.transpose(1, 2) @ flattened).reshape_as(features)
        return self.beta * attended + features
