"""Renders what hides a target: patches of background, obstacles and the frame's edge."""

import torch
from torch import Tensor

from followspot.trackers.training.synthesis.backgrounds import render_textures
from followspot.trackers.training.synthesis.banks import MaskedImageBank
from followspot.trackers.training.synthesis.pose import Pose, PoseSampler


def render_background_patches(poses: PoseSampler, images: Tensor, target_pose: Pose) -> Tensor:
    """Return a layer that covers some targets with another part of the same image.

    This stops the network from inferring the target's presence from its surroundings.
    """
    random = poses.random
    shape = target_pose.angle.shape
    centers = target_pose.center + target_pose.size * random.sample_normal(0.17, *shape, 2)
    offsets = (poses.pixel_offsets - centers[..., None]).abs() / target_pose.size[..., None]
    x_alpha, y_alpha = ((0.7 - offsets) / 0.2).clamp(0, 1).unbind(2)
    shift = poses.framing.crop_size // 2
    # A larger target would be copied onto itself.
    is_small = target_pose.size.amin(-1) < 0.8 * shift
    is_shown = random.sample_bernoulli(0.1, *shape) & poses.is_later_view & is_small
    alpha = x_alpha[:, :, None, :] * y_alpha[:, :, :, None] * is_shown[..., None, None]
    return torch.cat([images.roll((shift, shift), (-2, -1)), alpha[:, :, None]], 2)


def render_obstacles(poses: PoseSampler, bank: MaskedImageBank, target_pose: Pose) -> Tensor:
    """Return a layer with a textured rectangle: a post, a wall or, with a ragged edge, foliage."""
    random = poses.random
    shape = target_pose.angle.shape
    clip_count = shape[0]
    per_clip = (clip_count, 1, 1, 1, 1)
    tiles = bank.tiles[random.sample_index(len(bank.tiles), clip_count)]
    textures = render_textures(poses, tiles, zoom=12.0)
    pose = Pose(
        center=target_pose.center + target_pose.size * random.sample_normal(0.5, *shape, 2),
        size=poses.nominal_size * random.sample_uniform(-2.0, 1.4, *shape, 2).exp(),
        angle=random.sample_normal(0.5, *shape) * random.sample_bernoulli(0.5, *shape),
        flip=target_pose.flip,
    )
    coordinates = poses.sample_coordinates(pose, deformation=0.02)
    # In crop pixels, positive inside the rectangle.
    edge_distances = ((0.5 - coordinates.abs()) * pose.size[..., None, None]).amin(2, keepdim=True)
    edge_noise = torch.sin(25 * textures[:, :, 1:2]) * random.sample_bernoulli(0.4, *per_clip)
    edge_distances = edge_distances + 0.2 * poses.nominal_size * edge_noise
    is_shown = random.sample_bernoulli(0.25, *shape) & poses.is_later_view
    alpha = (edge_distances * random.sample_uniform(0.25, 1, *per_clip)).clamp(0, 1)
    return torch.cat([textures, alpha * is_shown[..., None, None, None]], 2)


def sample_frame_masks(poses: PoseSampler, target_pose: Pose) -> Tensor:
    """Return (clips, views, S, S) booleans, false beyond an edge beside or across the target."""
    random = poses.random
    shape = target_pose.center.shape
    directions = random.sample_sign(0.5, *shape)
    # From the target's center, in target sizes.
    distances = random.sample_uniform(-0.6, 1.8, *shape)
    distances = torch.where(poses.is_later_view[:, None], distances, distances.clamp_min(0.4))
    edges = directions * target_pose.center + target_pose.size * distances
    edges = edges.masked_fill(random.sample_bernoulli(0.87, *shape), torch.inf)
    x_inside, y_inside = (directions[..., None] * poses.pixel_offsets < edges[..., None]).unbind(2)
    return x_inside[:, :, None, :] & y_inside[:, :, :, None]
