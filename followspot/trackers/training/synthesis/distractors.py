"""Renders distractors: objects that resemble the target, behind it or in front of it."""

import torch
from torch import Tensor

from followspot.trackers.training.synthesis.banks import MaskedImageBank
from followspot.trackers.training.synthesis.compositing import warp_tiles
from followspot.trackers.training.synthesis.photometric import recolor_objects
from followspot.trackers.training.synthesis.pose import Pose, PoseSampler


def render_background_distractors(
    poses: PoseSampler, bank: MaskedImageBank, indices: Tensor, target_pose: Pose, is_absent: Tensor
) -> Tensor:
    """Return a layer with up to two distractors. One is at the position of an absent target."""
    random = poses.random
    shape = is_absent.shape
    near_centers = target_pose.center + target_pose.size * random.sample_normal(0.9, *shape, 2)
    near_centers = torch.where(is_absent[..., None], target_pose.center, near_centers)
    far_centers = poses.nominal_size * random.sample_uniform(-1.7, 1.7, *shape, 2)
    near, far = (
        _render_distractors(
            poses, bank, indices, target_pose, centers, random.sample_bernoulli(0.65, *shape)
        )
        for centers in (near_centers, far_centers)
    )
    far_alpha = far[:, :, 3:] * (1 - near[:, :, 3:])
    alpha = near[:, :, 3:] + far_alpha
    return torch.cat([near[:, :, :3].lerp(far[:, :, :3], far_alpha / (alpha + 1e-6)), alpha], 2)


def render_foreground_distractors(
    poses: PoseSampler, bank: MaskedImageBank, indices: Tensor, target_pose: Pose
) -> Tensor:
    """Return a layer with a distractor that may occlude the target, except in the first view."""
    random = poses.random
    shape = target_pose.angle.shape
    centers = target_pose.center + target_pose.size * random.sample_normal(0.7, *shape, 2)
    is_beside = ((centers - target_pose.center).abs() > 0.7 * target_pose.size).any(-1)
    is_shown = random.sample_bernoulli(0.35, *shape) & (poses.is_later_view | is_beside)
    # It is nearer to the camera, so it is usually the larger one.
    zoom = random.sample_normal(0.3, *shape, 1).abs().exp()
    nearer_pose = target_pose._replace(size=target_pose.size * zoom)
    return _render_distractors(poses, bank, indices, nearer_pose, centers, is_shown)


def _render_distractors(
    poses: PoseSampler,
    bank: MaskedImageBank,
    target_indices: Tensor,
    target_pose: Pose,
    centers: Tensor,
    is_shown: Tensor,
) -> Tensor:
    """Return a layer with a similar object, a random one, or a recolored copy of the target."""
    random = poses.random
    clip_count = len(target_indices)
    neighbor_ranks = random.sample_index(bank.neighbors.shape[1], clip_count)
    is_copy = random.sample_bernoulli(0.33, clip_count)
    is_neighbor = random.sample_bernoulli(0.75, clip_count)
    random_indices = random.sample_weighted(bank.cumulative_weights, clip_count)
    indices = torch.where(
        is_neighbor, bank.neighbors[target_indices, neighbor_ranks], random_indices
    )
    indices = torch.where(is_copy, target_indices, indices)

    boxes = bank.object_boxes[indices]
    pose = poses.sample_poses(boxes[:, None, 2:], strength=1.0)
    scale = (target_pose.size.prod(-1) / pose.size.prod(-1)).sqrt()
    scale = scale * random.sample_normal(0.15, *scale.shape).exp()
    pose = pose._replace(center=centers, size=pose.size * scale[..., None], angle=target_pose.angle)
    coordinates = poses.sample_coordinates(pose, deformation=0.03)

    tiles = bank.tiles[indices]
    tiles = torch.where(is_copy[:, None, None, None], recolor_objects(tiles, boxes, random), tiles)
    layer = warp_tiles(tiles, boxes, coordinates, "zeros")
    layer[:, :, 3] *= is_shown[..., None, None]
    return layer
