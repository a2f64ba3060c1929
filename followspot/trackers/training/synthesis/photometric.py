"""Photometric augmentation: color, illumination, blur and sensor noise."""

import torch
from torch import Tensor

from followspot.trackers.nn.tensor_random import TensorRandom


def apply_photometric_augmentation(images: Tensor, random: TensorRandom) -> Tensor:
    """Simulate a different camera for each clip, with light and focus that vary between views."""
    # Scales the variation between the views of a clip.
    variability = torch.where(random.sample_bernoulli(0.2, len(images), 1, 1, 1), 2.5, 1.0)
    images = _jitter_colors(images, variability, random)
    images = _jitter_contrast(images, variability, random)
    images = _apply_blur(images, random)
    return _add_noise(images, random).clamp_(0, 1)


def recolor_objects(tiles: Tensor, boxes: Tensor, random: TensorRandom) -> Tensor:
    """Return the (N, T, T, 4) uint8 `tiles` with all, the top or the bottom of each recolored."""
    count = len(tiles)
    colors, masks = (tiles.permute(0, 3, 1, 2) / 255).split([3, 1], 1)
    row_offsets = torch.arange(tiles.shape[1], device=tiles.device) - boxes[:, 1:2]
    boundary = random.sample_uniform(-1.1, 0.1, count, 1) * boxes[:, 3:]
    is_recolored = (row_offsets * random.sample_sign(0.5, count, 1) > boundary)[:, None, :, None]
    weights = masks * is_recolored
    weights = weights / (weights.sum((2, 3), keepdim=True) + 1e-6)

    def average_over_region(values: Tensor) -> Tensor:
        return (values * weights).sum((2, 3), keepdim=True).mean(1, keepdim=True)

    # Change only the hue where that is visible, since a change of brightness would let the network
    # ignore color. Otherwise add a tint, and change the brightness if the tint is weak.
    rotated = transform_colors(colors, build_hue_rotations(random.sample_uniform(1.2, 5.1, count)))
    tint = random.sample_normal(0.16, count, 3, 1, 1)
    tint = tint - tint.mean(1, keepdim=True)
    brightness_sign = torch.where(average_over_region(colors) < 0.42, 1.0, -1.0)
    brightness_shift = brightness_sign * random.sample_uniform(0.2, 0.4, count, 1, 1, 1)
    tinted = colors + tint + brightness_shift * (tint.abs().amax(1, keepdim=True) < 0.15)
    is_rotation_visible = average_over_region((rotated - colors).abs()) > 0.08
    new_colors = torch.where(is_rotation_visible, rotated, tinted).clamp(0, 1)
    rgba = torch.cat([torch.where(is_recolored, new_colors, colors), masks], 1)
    return (rgba * 255).round().byte().permute(0, 2, 3, 1)


def build_hue_rotations(angles: Tensor) -> Tensor:
    """Return (..., 3, 3) matrices that rotate RGB colors about the gray axis."""
    identity = torch.eye(3, device=angles.device)
    cross_product = (identity.roll(1, 0) - identity.roll(1, 1)) / 3**0.5
    cos = angles.cos()[..., None, None]
    sin = angles.sin()[..., None, None]
    return cos * identity + (1 - cos) / 3 + sin * cross_product


def transform_colors(images: Tensor, matrices: Tensor) -> Tensor:
    """Return (..., 3, H, W) `images` with each color multiplied by (..., 3, 3) `matrices`."""
    return (matrices @ images.flatten(-2)).reshape_as(images)


def _jitter_colors(images: Tensor, variability: Tensor, random: TensorRandom) -> Tensor:
    """Vary hue, saturation, white balance and gain. Some clips become grayscale."""
    clip_count, view_count = images.shape[:2]
    per_clip = (clip_count, 1, 1, 1)
    per_view = (clip_count, view_count, 1, 1)

    # In some clips the illumination changes permanently after the first view.
    is_later_view = (torch.arange(view_count, device=images.device) > 0).view(view_count, 1, 1)
    is_relit = is_later_view * random.sample_bernoulli(0.3, *per_clip)

    hue = random.sample_uniform(-3.14, 3.14, clip_count, 1) * random.sample_bernoulli(
        0.35, clip_count, 1
    )
    saturation = random.sample_uniform(0.5, 1.3, *per_clip) * random.sample_bernoulli(
        0.88, *per_clip
    )
    saturation = saturation * random.sample_normal(0.12, *per_view).exp()
    identity = torch.eye(3, device=images.device)
    matrices = (saturation * identity + (1 - saturation) / 3) @ build_hue_rotations(hue)

    log_cast = random.sample_normal(0.07, clip_count, 1, 3, 1)
    log_cast = log_cast + variability * random.sample_normal(0.03, clip_count, view_count, 3, 1)
    log_gain = random.sample_normal(0.15, *per_clip) + variability * random.sample_normal(
        0.12, *per_view
    )
    log_cast = log_cast + is_relit * random.sample_normal(0.09, clip_count, 1, 3, 1)
    log_gain = log_gain + is_relit * random.sample_normal(0.35, *per_clip)
    return transform_colors(images, matrices * (log_cast * (saturation > 0) + log_gain).exp())


def _jitter_contrast(images: Tensor, variability: Tensor, random: TensorRandom) -> Tensor:
    """Add uneven illumination, a change of contrast, and haze."""
    clip_count, view_count, _, crop_size, _ = images.shape
    per_clip = (clip_count, 1, 1, 1)
    per_view = (clip_count, view_count, 1, 1)
    ramp = torch.linspace(-1, 1, crop_size, device=images.device)

    def sample_illumination() -> Tensor:
        phases = random.sample_normal(5, *per_view) * ramp + random.sample_uniform(0, 7, *per_view)
        return 1 + 0.08 * variability * torch.sin(phases)

    x_illumination = sample_illumination()
    y_illumination = sample_illumination().mT
    contrast = random.sample_uniform(0.5, 1.8, *per_clip).clamp_max(1.08)
    contrast = contrast * (variability * random.sample_normal(0.08, *per_view)).exp()
    haze = (1 - contrast) * random.sample_uniform(0.1, 0.7, *per_clip)
    gains = contrast * x_illumination * y_illumination
    return torch.addcmul(haze[..., None], images, gains[:, :, None])


def _apply_blur(images: Tensor, random: TensorRandom) -> Tensor:
    """Apply defocus, and motion blur along each axis."""
    clip_count, view_count, _, crop_size, _ = images.shape
    per_clip = (clip_count, 1, 1, 1)
    per_view = (clip_count, view_count, 1, 1)
    defocus = random.sample_uniform(0.4, 1.5, *per_clip) * random.sample_bernoulli(0.25, *per_clip)
    defocus = defocus + random.sample_uniform(0, 1.3, *per_view) * random.sample_bernoulli(
        0.2, *per_view
    )

    def sample_blur_matrices() -> Tensor:
        motion = random.sample_uniform(0, 3.5, *per_view) * random.sample_bernoulli(0.07, *per_view)
        return _build_blur_matrices(defocus + motion, crop_size)[:, :, None]

    horizontal = sample_blur_matrices()
    vertical = sample_blur_matrices()
    return vertical @ images @ horizontal.mT


def _build_blur_matrices(sigmas: Tensor, size: int) -> Tensor:
    """Return (..., size, size) matrices that apply a Gaussian blur along one axis."""
    positions = torch.arange(size, device=sigmas.device, dtype=torch.float32)
    squared_distances = (positions[:, None] - positions) ** 2
    # The clamp is far below any visible weight. It avoids denormal numbers, which are slow on CPUs.
    return (-squared_distances / (2 * sigmas**2 + 1e-3)).clamp_min(-30).softmax(-1)


def _add_noise(images: Tensor, random: TensorRandom) -> Tensor:
    clip_count, view_count, _, crop_size, _ = images.shape
    per_clip = (clip_count, 1, 1, 1, 1)
    sigmas = random.sample_uniform(0, 0.04, *per_clip) * random.sample_bernoulli(0.4, *per_clip)
    return images.addcmul(
        sigmas, random.sample_normal(1, clip_count, view_count, 1, crop_size, crop_size)
    )
