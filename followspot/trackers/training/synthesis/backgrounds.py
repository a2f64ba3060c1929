"""Renders the backgrounds of synthetic clips, and the shadows that targets cast on them."""

import torch
from torch import Tensor

from followspot.trackers.nn.tensor_random import get_constant_tensor
from followspot.trackers.training.synthesis.banks import MaskedImageBank, VideoCropBank
from followspot.trackers.training.synthesis.compositing import warp_tiles
from followspot.trackers.training.synthesis.pose import Pose, PoseSampler


def render_backgrounds(
    poses: PoseSampler, video_bank: VideoCropBank, image_bank: MaskedImageBank, clip_count: int
) -> Tensor:
    """Return images, of which half come from video crops and half from masked images."""
    random = poses.random
    video_count = clip_count // 2
    video_indices = random.sample_weighted(video_bank.cumulative_weights, video_count)
    image_indices = random.sample_index(len(image_bank.tiles), clip_count - video_count)
    return torch.cat(
        [
            render_textures(poses, video_bank.tiles[video_indices], zoom=5.5),
            render_textures(poses, image_bank.tiles[image_indices], zoom=4.5),
        ]
    )


def render_textures(poses: PoseSampler, tiles: Tensor, zoom: float) -> Tensor:
    """Return images filled with `tiles`, each of which spans about `zoom` target sizes."""
    random = poses.random
    clip_count, tile_size = tiles.shape[:2]
    shape = (clip_count, poses.framing.view_count)
    side = zoom * poses.nominal_size * random.sample_uniform(-0.5, 0.5, clip_count, 1, 1).exp()
    center = random.sample_normal(poses.nominal_size, clip_count, 1, 2)
    center = center + random.sample_normal(poses.nominal_size, *shape, 2)
    pose = Pose(
        center=center,
        size=side.expand(*shape, 2),
        angle=random.sample_normal(0.05, *shape),
        flip=random.sample_sign(0.5, clip_count, 1).expand(shape),
    )
    box = get_constant_tensor((tile_size / 2, tile_size / 2, tile_size, tile_size), tiles.device)
    coordinates = poses.sample_coordinates(pose, deformation=0.001)
    return warp_tiles(tiles[..., :3], box.expand(clip_count, 4), coordinates, "reflection")


def render_shadows(
    poses: PoseSampler, bank: MaskedImageBank, indices: Tensor, target_pose: Pose, is_absent: Tensor
) -> Tensor:
    """Return (clips, views, 1, S, S) brightness factors for the targets' shadows.

    These teach the network to exclude a shadow from the box.
    """
    random = poses.random
    clip_count, view_count = is_absent.shape
    angle = random.sample_uniform(-3.14, 3.14, clip_count, 1) + random.sample_normal(
        0.5, clip_count, view_count
    )
    width, height = target_pose.size.unbind(-1)
    length = height * random.sample_uniform(0.5, 1.4, clip_count, 1)
    offset = torch.stack([angle.sin() * length, 0.9 * height - angle.cos() * length], -1) / 2
    pose = Pose(
        center=target_pose.center + offset,
        size=torch.stack([width, length], -1),
        angle=angle,
        flip=target_pose.flip,
    )
    coordinates = poses.sample_coordinates(pose, deformation=0.03)
    masks = warp_tiles(
        bank.tiles[..., 3:][indices], bank.object_boxes[indices], coordinates, "zeros"
    )
    opacity = random.sample_uniform(0.3, 0.85, clip_count, 1)
    opacity = opacity * random.sample_bernoulli(0.25, clip_count, 1) * ~is_absent
    return 1 - masks * opacity[..., None, None, None]
