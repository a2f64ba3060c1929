"""Warping and alpha compositing of layers, and the bounding boxes of their masks."""

import torch
from torch import Tensor
from torch.nn import functional

TRIM_FRACTION = 0.004
"""The fraction of a mask left outside each edge of its box, as labellers leave out thin parts."""
ELLIPSE_RADIUS = 0.5175
"""The radius of the ellipse whose trimmed box has sides of 1."""


def warp_tiles(tiles: Tensor, boxes: Tensor, coordinates: Tensor, padding_mode: str) -> Tensor:
    """Return (N, views, C, S, S) samples, in 0..1, of the (N, T, T, C) uint8 `tiles`.

    `coordinates` is (N, views, 2, S, S), relative to the (N, 4) `boxes`, which span -0.5..0.5.
    """
    clip_count, view_count, _, crop_size, _ = coordinates.shape
    scaled_boxes = 2 * boxes[:, None, :, None, None] / tiles.shape[1]
    grid = torch.addcmul(scaled_boxes[:, :, :2] - 1, coordinates, scaled_boxes[:, :, 2:])
    pixels = functional.grid_sample(
        tiles.permute(0, 3, 1, 2) / 255,
        grid.permute(0, 1, 3, 4, 2).reshape(clip_count, view_count * crop_size, crop_size, 2),
        padding_mode=padding_mode,
        align_corners=False,
    )
    return pixels.unflatten(2, (view_count, crop_size)).transpose(1, 2)


def composite_layer(images: Tensor, layer: Tensor) -> Tensor:
    """Return `images` with `layer` blended over them."""
    return images.lerp(layer[:, :, :3], layer[:, :, 3:])


def compute_ellipse_masks(coordinates: Tensor) -> Tensor:
    """Return the (clips, views, S, S) masks of the ellipses that fill the objects' boxes."""
    return (coordinates.square().sum(2) < ELLIPSE_RADIUS**2).float()


def compute_bounding_boxes(masks: Tensor) -> Tensor:
    """Return the trimmed (..., 4) box of each (..., S, S) mask, with subpixel precision."""
    projections = torch.stack([masks.sum(-2), masks.sum(-1)], -2)
    areas = projections.sum(-1, keepdim=True)
    preceding_areas = projections.cumsum(-1) - projections

    def compute_quantile(fraction: float) -> Tensor:
        return ((fraction * areas - preceding_areas) / (projections + 1e-6)).clamp(0, 1).sum(-1)

    top_left = compute_quantile(TRIM_FRACTION)
    bottom_right = compute_quantile(1 - TRIM_FRACTION)
    return torch.cat([(top_left + bottom_right) / 2, (bottom_right - top_left).clamp_min(2)], -1)
