"""Samples patches for the color signature: groups of objects that one camera could show."""

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from followspot.frame import Pixels
from followspot.trackers.longterm.signature import PATCH_HEIGHT, PATCH_WIDTH, build_patch_grid
from followspot.trackers.nn.tensor_random import TensorRandom
from followspot.trackers.training.corpus import VIDEO_TILE_SIZE, Corpus
from followspot.trackers.training.synthesis.banks import VideoCropBank
from followspot.trackers.training.synthesis.photometric import (
    build_hue_rotations,
    transform_colors,
)

OBJECTS_PER_GROUP = 10
VIEWS_PER_OBJECT = 3
PATCH_COUNT = OBJECTS_PER_GROUP * VIEWS_PER_OBJECT

SOURCE_SIZE = 48
SOURCE_CONTEXT = 1.5
"""Each object is stored as a square of SOURCE_SIZE pixels that spans this many box sizes."""
MIN_VISIBILITY = 0.55
STANDING_ASPECT_RATIO = 1.8
STANDING_WEIGHT = 8.0
"""People are the objects most often confused, but a small fraction of the masked images."""


class PatchSampler:
    """Each group is (PATCH_COUNT, 3, PATCH_HEIGHT, PATCH_WIDTH), ordered by object."""

    def __init__(self, corpus: Corpus) -> None:
        self._random = TensorRandom(torch.device("cpu"))
        crops = corpus.video_crops
        self._bank = VideoCropBank(crops, self._random.device)
        self._crop_weights = self._bank.cumulative_weights.diff(prepend=torch.zeros(1)) + 1e-9
        center = VIDEO_TILE_SIZE / 2
        self._real_sources = _stack_sources(
            [
                _cut_source(tile, center, center, *size)
                for tile, size in zip(crops.tiles, crops.object_sizes.tolist(), strict=True)
            ]
        )
        cutouts = []
        weights = []
        for masked_image in corpus.masked_images:
            x, y, w, h = cv2.boundingRect(masked_image.mask)
            cutouts.append(_cut_source(np.dstack(masked_image), x + w / 2, y + h / 2, w, h))
            weights.append(STANDING_WEIGHT if h > STANDING_ASPECT_RATIO * w else 1.0)
        self._cutouts = _stack_sources(cutouts)
        self._cutout_weights = torch.tensor(weights).cumsum(0)
        grid = build_patch_grid()
        self._x, self._y = grid.unbind(2)
        terms = [grid, torch.ones_like(grid[..., :1]), grid[..., 1:] ** 2 - 1 / 3, (4 * grid).sin()]
        self._warp_basis = torch.cat(terms, -1).flatten(0, 1)

    def sample_real_group(self) -> tuple[Tensor, Tensor]:
        """Return patches of tracks that are mostly from one video and time, and their track ids."""
        bank = self._bank
        first = self._random.sample_weighted(bank.cumulative_weights, 1)
        closeness = 1 / (1 + (bank.frame_indices - bank.frame_indices[first]).abs() / 100)
        is_same_video = bank.sequence_ids == bank.sequence_ids[first]
        weights = self._crop_weights * torch.where(is_same_video, closeness, 1e-3)
        track_ids = []
        indices = []
        for _ in range(OBJECTS_PER_GROUP):
            track_ids.append(bank.track_ids[self._random.sample_weighted(weights.cumsum(0), 1)])
            is_on_track = bank.track_ids == track_ids[-1]
            weights = weights * torch.where(is_on_track, 1e-3, 1)
            view_weights = is_on_track * (1e-6 + (bank.visibility > MIN_VISIBILITY))
            indices.append(self._random.sample_weighted(view_weights.cumsum(0), VIEWS_PER_OBJECT))
        patches = self._warp_sources(self._real_sources[torch.cat(indices)], deformation=0.02)
        return self._augment_group(patches), torch.cat(track_ids)

    def sample_synthetic_group(self) -> Tensor:
        """Return patches of cutouts on a few shared backgrounds. Some differ only in one color."""
        random = self._random
        indices = random.sample_weighted(self._cutout_weights, OBJECTS_PER_GROUP)
        layers = self._warp_sources(
            self._cutouts[indices.repeat_interleave(VIEWS_PER_OBJECT)], deformation=0.07
        ).unflatten(0, (OBJECTS_PER_GROUP, VIEWS_PER_OBJECT))
        originals, others = layers.chunk(2)
        is_variant = random.sample_bernoulli(0.5, len(others), 1, 1, 1, 1)
        others[:] = torch.where(is_variant, self._recolor_parts(originals).roll(1, 1), others)
        colors, alphas = layers.flatten(0, 1).split([3, 1], 1)
        is_dark = random.sample_bernoulli(0.4, 1)
        colors = colors.clamp(0, 1) * torch.where(is_dark, random.sample_uniform(0.25, 0.7, 1), 1)

        scenes = self._real_sources[random.sample_index(len(self._real_sources), 4)]
        scenes = scenes[random.sample_index(len(scenes), PATCH_COUNT)]
        backgrounds = scenes[:, :, : 2 * PATCH_HEIGHT : 2, :PATCH_WIDTH] / 255
        return self._augment_group(backgrounds.lerp(colors, alphas))

    def _warp_sources(self, sources: Tensor, deformation: float) -> Tensor:
        """Return patches in 0..1, with the errors of a tracker's box and a random deformation."""
        random = self._random
        count = len(sources)
        errors = random.sample_normal(1, count, 4) * torch.tensor([0.12, 0.05, 0.09, 0.045])
        errors *= torch.where(random.sample_bernoulli(0.25, count, 1), 2, 1)
        coefficients = random.sample_normal(deformation, count, 2, self._warp_basis.shape[1])
        coefficients[:, 0, 0] = errors[:, 2].exp() * random.sample_sign(0.5, count)
        coefficients[:, 1, 1] = errors[:, 3].exp()
        coefficients[:, :, 2] = errors[:, :2]
        coefficients[:, 1, 3:] *= 0.4
        grid = (self._warp_basis @ coefficients.mT).view(count, PATCH_HEIGHT, PATCH_WIDTH, 2)
        return functional.grid_sample(
            sources / 255, grid / SOURCE_CONTEXT, padding_mode="border", align_corners=False
        )

    def _recolor_parts(self, layers: Tensor) -> Tensor:
        """Return (objects, views, 4, H, W) `layers` with each object's top or bottom recolored."""
        random = self._random
        shape = (len(layers), 1, 1, 1, 1)
        colors, alphas = layers.split([3, 1], 2)
        rotations = build_hue_rotations(random.sample_uniform(1, 5.3, len(layers), 1))
        gains = (random.sample_uniform(0.3, 0.9, *shape) * random.sample_sign(0.5, *shape)).exp()
        tints = random.sample_normal(0.05, len(layers), 1, 3, 1, 1)
        offsets = self._y - random.sample_uniform(-0.6, 0.4, *shape)
        is_recolored = offsets * random.sample_sign(0.5, *shape) > 0
        recolored = transform_colors(colors, rotations) * gains + tints
        return torch.cat([torch.where(is_recolored, recolored, colors), alphas], 2)

    def _augment_group(self, patches: Tensor) -> Tensor:
        """Occlude some patches, and simulate one camera whose light varies a little."""
        random = self._random
        shape = (PATCH_COUNT, 1, 1, 1)
        sideways = self._x * random.sample_sign(0.5, *shape)
        positions = torch.where(random.sample_bernoulli(0.7, *shape), sideways, self._y)
        is_covered = positions > random.sample_uniform(0.3, 0.9, *shape)
        occluders = patches[torch.randperm(PATCH_COUNT)].roll(PATCH_WIDTH // 2, 3)
        patches = torch.where(
            is_covered & random.sample_bernoulli(0.25, *shape), occluders, patches
        )

        saturation = random.sample_uniform(0.5, 1.3, 1) * random.sample_bernoulli(0.92, 1)
        hue = random.sample_uniform(-3.14, 3.14, 1) * random.sample_bernoulli(0.4, 1)
        matrix = (saturation * torch.eye(3) + (1 - saturation) / 3) @ build_hue_rotations(hue)
        variability = torch.where(random.sample_bernoulli(0.15, PATCH_COUNT, 1, 1), 2.5, 1)
        log_gains = variability * random.sample_normal(0.07, PATCH_COUNT, 1, 1)
        log_casts = variability * random.sample_normal(0.012, PATCH_COUNT, 3, 1)
        log_casts += random.sample_normal(0.05, 3, 1)
        gains = (random.sample_normal(0.25, 1) + log_gains + log_casts * (saturation > 0)).exp()
        gamma = random.sample_normal(0.2, 1).exp()
        patches = transform_colors(patches, matrix * gains).clamp(1e-3, 1) ** gamma
        patches += random.sample_uniform(0, 0.08, 1) * random.sample_bernoulli(0.4, 1)

        blurred = functional.avg_pool2d(patches, 3, 1, 1, count_include_pad=False)
        patches = torch.where(random.sample_bernoulli(0.2, *shape), blurred, patches)
        noise = random.sample_normal(0.006, PATCH_COUNT, 1, PATCH_HEIGHT, PATCH_WIDTH)
        return 255 * (patches + noise).clamp(0, 1)


def _cut_source(image: Pixels, x: float, y: float, w: float, h: float) -> Pixels:
    """Return the stored square for the box with this center and size."""
    steps = SOURCE_CONTEXT / SOURCE_SIZE * np.array([w, h])
    origin = np.array([x, y]) - steps * (SOURCE_SIZE - 1) / 2 - 0.5
    matrix = np.column_stack([np.diag(steps), origin])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpAffine(image, matrix, (SOURCE_SIZE, SOURCE_SIZE), flags=flags))


def _stack_sources(sources: list[Pixels]) -> Tensor:
    return torch.from_numpy(np.stack(sources)).permute(0, 3, 1, 2)
