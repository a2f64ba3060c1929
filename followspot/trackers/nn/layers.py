"""The convolution block and the input normalization of every network."""

from torch import Tensor, nn


def build_conv_norm(
    in_channels: int,
    out_channels: int,
    kernel_size: int = 1,
    stride: int = 1,
    groups: int = 1,
    padded: bool = False,
) -> nn.Sequential:
    """Return a convolution without bias, followed by a batch norm."""
    padding = kernel_size // 2 if padded else 0
    return nn.Sequential(
        nn.Conv2d(
            in_channels, out_channels, kernel_size, stride, padding, groups=groups, bias=False
        ),
        nn.BatchNorm2d(out_channels),
    )


def build_depthwise_conv(channels: int, kernel_size: int, stride: int = 1) -> nn.Sequential:
    """Return a padded depthwise convolution, followed by a batch norm."""
    return build_conv_norm(channels, channels, kernel_size, stride, groups=channels, padded=True)


def normalize_crops(crops: Tensor) -> Tensor:
    """Apply ImageNet's normalization to 0..255 values, with one mean and scale for all channels."""
    return crops * (1 / 57.6) - 1.99
