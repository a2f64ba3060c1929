"""Renders each clip's target, from a real track or from a masked image."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from followspot.trackers.training.corpus import VIDEO_TILE_SIZE
from followspot.trackers.training.synthesis.banks import MaskedImageBank, VideoCropBank
from followspot.trackers.training.synthesis.compositing import compute_ellipse_masks, warp_tiles
from followspot.trackers.training.synthesis.pose import Pose, PoseSampler


class RenderedTargets(NamedTuple):
    pixels: Tensor
    """Images, or a layer that still needs a background."""
    masks: Tensor
    """(clips, views, S, S)."""
    pose: Pose


def render_real_targets(
    poses: PoseSampler, bank: VideoCropBank, indices: Tensor
) -> RenderedTargets:
    """Render the video crops at the (clips, views) `indices`, with ellipses as their masks."""
    sizes = bank.object_sizes[indices]
    pose = poses.sample_poses(sizes, strength=0.4)
    coordinates = poses.sample_coordinates(pose, deformation=0.004)
    boxes = functional.pad(sizes, (2, 0), value=VIDEO_TILE_SIZE / 2).flatten(0, 1)
    tiles = bank.tiles[indices.flatten()]
    images = warp_tiles(tiles, boxes, coordinates.flatten(0, 1)[:, None], "border")
    images = images.view(*indices.shape, *images.shape[2:])
    return RenderedTargets(images, compute_ellipse_masks(coordinates), pose)


def render_synthetic_targets(
    poses: PoseSampler, bank: MaskedImageBank, indices: Tensor, is_absent: Tensor
) -> RenderedTargets:
    """Render the masked images at the (clips,) `indices`, cut out or with their backgrounds.

    The target is the whole object or its top part. With a background, it may also be any part.
    """
    random = poses.random
    clip_count = len(indices)
    has_background = random.sample_bernoulli(0.45, clip_count, 1)

    centers, sizes = bank.object_boxes[indices].split(2, 1)
    fractions = (
        random.sample_uniform(0.35, 0.8, clip_count, 1)
        * random.sample_normal(0.2, clip_count, 2).exp()
    )
    offsets = (1 - fractions) * random.sample_uniform(-0.4, 0.4, clip_count, 2)
    random_part_boxes = torch.cat([centers + sizes * offsets, sizes * fractions], 1)
    is_random_part = has_background & random.sample_bernoulli(0.3, clip_count, 1)
    is_top_large_enough = bank.top_part_boxes[indices, 2:].amin(1, keepdim=True) > 11
    is_top_part = random.sample_bernoulli(0.17, clip_count, 1) & is_top_large_enough
    boxes = torch.where(is_top_part, bank.top_part_boxes[indices], bank.object_boxes[indices])
    boxes = torch.where(is_random_part, random_part_boxes, boxes)

    pose = poses.sample_poses(boxes[:, None, 2:], strength=1.0)
    coordinates = poses.sample_coordinates(pose, deformation=0.03)
    layer = warp_tiles(bank.tiles[indices], boxes, coordinates, "zeros")
    object_masks = layer[:, :, 3]
    is_part = (is_top_part | is_random_part)[..., None, None]
    target_masks = torch.where(is_part, compute_ellipse_masks(coordinates), object_masks)

    background_alpha = _compute_image_alpha(bank.image_boxes[indices], boxes, coordinates)
    background_alpha = background_alpha * has_background[..., None, None]
    layer[:, :, 3] = object_masks.maximum(background_alpha) * ~is_absent[..., None, None]
    return RenderedTargets(layer, target_masks, pose)


def _compute_image_alpha(image_boxes: Tensor, target_boxes: Tensor, coordinates: Tensor) -> Tensor:
    """Return an alpha that is 1 inside the source image, and fades over 8 pixels at its edge."""
    image_centers, image_sizes = image_boxes[:, None, :, None, None].split(2, 2)
    target_centers, target_sizes = target_boxes[:, None, :, None, None].split(2, 2)
    offsets = torch.addcmul(target_centers - image_centers, coordinates, target_sizes).abs()
    edge_distances = (image_sizes / 2 - offsets).amin(2)
    return (edge_distances / 8).clamp(0, 1)
