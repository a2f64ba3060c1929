"""A small fully convolutional detector of objects that differ from a background image."""

import torch
from torch import Tensor, nn
from torch.nn import functional

STRIDE = 4
_OFFSET_UNIT_PIXELS = 8.0
_SIZE_UNIT_PIXELS = 20.0
_INITIAL_LOGIT = -3.0


def _build_block(input_width: int, output_width: int, stride: int = 1, size: int = 3) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(input_width, output_width, size, stride, size // 2, bias=False),
        nn.BatchNorm2d(output_width),
        nn.ReLU(inplace=True),
    )


class MotionNetwork(nn.Module):
    """An encoder and decoder with a center heat map, as in CenterNet (Zhou et al., 2019)."""

    def __init__(self) -> None:
        super().__init__()
        self.encode4 = nn.Sequential(_build_block(8, 16, 2), _build_block(16, 24, 2))
        self.refine4 = _build_block(24, 24)
        self.encode8 = _build_block(24, 40, 2)
        self.refine8 = _build_block(40, 40)
        self.encode16 = _build_block(40, 48, 2)
        self.refine16 = _build_block(48, 48)
        self.project16 = _build_block(48, 40, size=1)
        self.decode8 = _build_block(40, 40)
        self.project8 = _build_block(40, 24, size=1)
        self.decode4 = _build_block(24, 24)
        self.head = nn.Conv2d(24, 6, 1)
        with torch.no_grad():
            self.head.weight.mul_(0.1)
            self.head.get_parameter("bias").copy_(torch.tensor([_INITIAL_LOGIT, 0, 0, 0, 0, -1]))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return maps with one cell for each STRIDE pixels of the (N, 9, H, W) `images`.

        `images` holds the luma and zero-centered chroma of the current frame, the background and
        the previous frame. H and W are multiples of 16. The maps are the logit of an object's
        center, its offset from the cell's center and its size, as x and y in pixels, and the logit
        of foreground.
        """
        features4 = self.encode4(_compute_input_features(images))
        features4 = features4 + self.refine4(features4)
        features8 = self.encode8(features4)
        features8 = features8 + self.refine8(features8)
        features16 = self.encode16(features8)
        features16 = features16 + self.refine16(features16)
        features8 = features8 + functional.interpolate(self.project16(features16), scale_factor=2.0)
        features8 = features8 + self.decode8(features8)
        features4 = features4 + functional.interpolate(self.project8(features8), scale_factor=2.0)
        centers, offsets, sizes, foreground = self.head(self.decode4(features4)).split(
            [1, 2, 2, 1], dim=1
        )
        sizes = _SIZE_UNIT_PIXELS * sizes.clamp(max=3).exp()
        return centers, _OFFSET_UNIT_PIXELS * offsets, sizes, foreground


def _compute_input_features(images: Tensor) -> Tensor:
    """Return 8 channels of about unit scale. Differences are compressed, to favor faint ones."""
    current, background, previous = images.split(3, dim=1)
    luma, u, v = current.split(1, dim=1)
    difference = current - background
    # An object adds edges to the image, while a ghost has them only in the background.
    edge_gain = 3 * (_compute_edge_strength(luma) - _compute_edge_strength(background[:, :1]))
    differences = torch.cat(
        [difference, _compute_length(difference), _compute_length(current - previous), edge_gain],
        dim=1,
    )
    compressed = 2 * differences / (differences.abs() + 24)
    return torch.cat([luma / 64 - 1.5, (v - u) / 32, compressed], dim=1)


def _compute_length(difference: Tensor) -> Tensor:
    luma, u, v = difference.abs().split(1, dim=1)
    return luma + 2 * (u + v)


def _compute_edge_strength(luma: Tensor) -> Tensor:
    return (luma - functional.avg_pool2d(luma, 3, 1, 1, count_include_pad=False)).abs()
