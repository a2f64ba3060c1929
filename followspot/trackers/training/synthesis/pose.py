"""Geometric augmentation: random poses, and the warps that render them."""

from typing import NamedTuple

import torch
from torch import Tensor

from followspot.trackers.nn.clips import Framing
from followspot.trackers.nn.tensor_random import TensorRandom

WAVE_COUNT = 12
"""Elastic deformations are random combinations of this many fixed sinusoids."""


class Pose(NamedTuple):
    """An object's placement in each view of each clip. Lengths are in crop pixels."""

    center: Tensor
    """(clips, views, 2), from the crop's center."""
    size: Tensor
    """(clips, views, 2): width and height, before rotation."""
    angle: Tensor
    """(clips, views), in radians."""
    flip: Tensor
    """(clips, views): -1 if mirrored, otherwise 1."""


def concatenate_poses(first: Pose, second: Pose) -> Pose:
    return Pose(*map(torch.cat, zip(first, second, strict=True)))


class PoseSampler:
    """Samples poses and warps for one `Framing`."""

    def __init__(self, framing: Framing, random: TensorRandom) -> None:
        self.framing = framing
        self.random = random
        self.is_later_view = torch.arange(framing.view_count, device=random.device) > 0
        # Along either axis, from the crop's center.
        self.pixel_offsets = (
            torch.arange(framing.crop_size, device=random.device) + 0.5 - framing.crop_size / 2
        )
        # The side of a square target at the nominal scale, in crop pixels.
        self.nominal_size = framing.target_size / (1 + 2 * framing.context)
        grid = torch.meshgrid(self.pixel_offsets, self.pixel_offsets, indexing="xy")
        points = torch.stack(grid, -1).flatten(0, 1)
        frequencies = random.sample_normal(3.2 / self.nominal_size, 2, WAVE_COUNT)
        waves = torch.sin(points @ frequencies + random.sample_uniform(0, 6.3, WAVE_COUNT))
        self._warp_basis = torch.cat([points, torch.ones_like(points[:, :1]), waves], 1)

    def sample_poses(self, object_sizes: Tensor, strength: float) -> Pose:
        """Return poses for objects with the aspect ratios of the (clips, views or 1, 2) sizes.

        The first view is nearly centered. `strength` scales the rotation and the stretching.
        """
        random = self.random
        framing = self.framing
        is_later_view = self.is_later_view
        clip_count = len(object_sizes)
        shape = (clip_count, framing.view_count)

        def sample_drift(sigma: float, *dimensions: int) -> Tensor:
            """The later views drift from the first together, and less from each other."""
            drift = random.sample_normal(sigma, clip_count, 1, *dimensions)
            drift = drift + random.sample_normal(0.6 * sigma, *shape, *dimensions)
            return strength * drift * is_later_view.view(-1, *[1] * len(dimensions))

        rotates_freely = random.sample_bernoulli(0.15 * strength, clip_count, 1)
        angle = rotates_freely * random.sample_uniform(-3.14, 3.14, clip_count, 1)
        angle = angle + sample_drift(0.1) * torch.where(rotates_freely, 8, 1)

        size = object_sizes * sample_drift(0.11, 2).exp()
        cos = angle.cos()[..., None]
        sin = angle.sin()[..., None]
        box_size = torch.hypot(size * cos, size.flip(-1) * sin)
        padded_size = box_size + framing.context * box_size.sum(-1, keepdim=True)
        log_zoom = random.sample_normal(framing.scale_sigma, *shape) * torch.where(
            is_later_view, 1.0, 0.3
        )
        is_far = random.sample_bernoulli(framing.far_fraction, clip_count)
        far_log_zoom = random.sample_uniform(-0.9, 0.3, clip_count)
        log_zoom[:, -1] = torch.where(is_far, far_log_zoom, log_zoom[:, -1])
        size = (
            size * (framing.target_size * log_zoom.exp() / padded_size.prod(-1).sqrt())[..., None]
        )

        max_shift = framing.max_shift * torch.where(
            random.sample_bernoulli(0.5, *shape, 1), 1.0, 0.4
        )
        center = max_shift * random.sample_uniform(-1, 1, *shape, 2)
        center = center * torch.where(is_later_view, 1, 0.1)[:, None]

        later_flip = torch.where(is_later_view, random.sample_sign(0.12, clip_count, 1), 1.0)
        flip = random.sample_sign(0.5, clip_count, 1) * later_flip
        flip = flip * random.sample_sign(0.03, *shape)
        return Pose(center, size, angle, flip)

    def sample_coordinates(self, pose: Pose, deformation: float) -> Tensor:
        """Return each crop pixel's (x, y) in the object's box, which spans -0.5..0.5.

        The result is (clips, views, 2, S, S). `deformation` scales a random shear and elastic warp.
        """
        random = self.random
        clip_count, view_count = pose.angle.shape
        cos = pose.angle.cos()
        sin = pose.angle.sin()
        shear = random.sample_normal(3 * deformation, clip_count, view_count) * self.is_later_view
        linear = torch.stack(
            [(cos + shear * sin) * pose.flip, (sin - shear * cos) * pose.flip, -sin, cos], -1
        )
        linear = linear.view(clip_count, view_count, 2, 2) / pose.size[..., None]

        persistent = random.sample_normal(deformation, clip_count, 1, 2, WAVE_COUNT)
        persistent = persistent * self.is_later_view[:, None, None]
        amplitudes = random.sample_normal(0.8 * deformation, clip_count, view_count, 2, WAVE_COUNT)
        amplitudes = (amplitudes + persistent) * random.sample_uniform(0, 1, clip_count, 1, 1, 1)
        amplitudes = amplitudes * self.nominal_size / pose.size[..., None]

        coefficients = torch.cat([linear, -linear @ pose.center[..., None], amplitudes], -1)
        coordinates = coefficients @ self._warp_basis.T
        return coordinates.view(
            clip_count, view_count, 2, self.framing.crop_size, self.framing.crop_size
        )
