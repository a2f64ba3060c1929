"""The corpus as tensors on the training device, with the indices that sampling needs."""

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from followspot.trackers.nn.tensor_random import TensorRandom
from followspot.trackers.training.corpus import (
    EXEMPLAR_VISIBILITY_THRESHOLD,
    IMAGE_TILE_SIZE,
    MaskedImage,
    VideoCrops,
)

NEIGHBOR_COUNT = 24
"""How many similar objects each object has as its possible distractors."""
ABSENCE_MARGIN_FRAMES = 30
"""An object counts as absent from frames that are further than this from its track."""
FULL_DETAIL_PIXEL_STEP = 0.7
TRIAL_COUNT = 32
"""How many random crops or images are examined to find the most suitable one."""


class MaskedImageBank:
    """Masked images as (N, T, T, 4) uint8 RGBA tiles. Boxes are (N, 4), in tile pixels."""

    def __init__(self, masked_images: list[MaskedImage], device: torch.device) -> None:
        tiles = np.empty((len(masked_images), IMAGE_TILE_SIZE, IMAGE_TILE_SIZE, 4), np.uint8)
        rectangles = []
        thumbnails = []
        generator = np.random.default_rng(0)
        for tile, masked_image in zip(tiles, masked_images, strict=True):
            mask = masked_image.mask
            image_height, image_width = mask.shape
            margins = (0, IMAGE_TILE_SIZE - image_height, 0, IMAGE_TILE_SIZE - image_width)
            cv2.mixChannels(
                [
                    cv2.copyMakeBorder(masked_image.image, *margins, cv2.BORDER_REFLECT),
                    cv2.copyMakeBorder(mask, *margins, cv2.BORDER_CONSTANT),
                ],
                [tile],
                [0, 0, 1, 1, 2, 2, 3, 3],
            )
            x, y, width, height = cv2.boundingRect(mask)
            top_part = cv2.boundingRect(mask[: y + 1 + int(height * generator.uniform(0.17, 0.4))])
            rectangles.append([(x, y, width, height), top_part, (0, 0, image_width, image_height)])
            object_pixels = tile[y : y + height, x : x + width]
            thumbnails.append(cv2.resize(object_pixels, (8, 8), interpolation=cv2.INTER_AREA))
        self.tiles = torch.from_numpy(tiles).to(device)
        boxes = torch.tensor(rectangles, dtype=torch.float32, device=device)
        boxes[..., :2] += boxes[..., 2:] / 2
        self.object_boxes = boxes[:, 0]
        self.top_part_boxes = boxes[:, 1]
        self.image_boxes = boxes[:, 2]
        log_aspect_ratios = (self.object_boxes[:, 3] / self.object_boxes[:, 2]).log()
        # Standing people are the most common targets, but a small fraction of the images.
        self.cumulative_weights = torch.where(log_aspect_ratios > 0.6, 3.0, 1.0).cumsum(0)
        self.neighbors = _find_nearest_neighbors(
            torch.from_numpy(np.stack(thumbnails)).to(device), log_aspect_ratios
        )
        self._log_aspect_ratios = log_aspect_ratios

    def sample_similar_shapes(self, random: TensorRandom, sizes: Tensor) -> Tensor:
        """Return the (N,) indices of objects with about the aspect ratios of the (N, 2) `sizes`."""
        trials = random.sample_index(len(self.tiles), len(sizes), TRIAL_COUNT)
        differences = self._log_aspect_ratios[trials] - (sizes[:, 1:] / sizes[:, :1]).log()
        return trials.gather(1, differences.abs().argmin(1, keepdim=True))[:, 0]


def _find_nearest_neighbors(thumbnails: Tensor, log_aspect_ratios: Tensor) -> Tensor:
    """Return the (N, K) indices of the objects most similar in color, shape and aspect ratio."""
    colors, masks = (thumbnails / 255).split([3, 1], -1)
    features = torch.cat(
        [((colors - 0.5) * masks).flatten(1), masks.flatten(1), 5 * log_aspect_ratios[:, None]], 1
    )
    count = min(NEIGHBOR_COUNT + 1, len(features))
    nearest = torch.cat(
        [
            torch.cdist(rows, features).topk(count, largest=False).indices
            for rows in features.split(1024)
        ]
    )
    # The nearest is the object itself, which is kept only if there is no other.
    return nearest[:, min(1, count - 1) :]


class VideoCropBank:
    """`VideoCrops` as tensors. Every attribute has one row for each crop."""

    def __init__(self, crops: VideoCrops, device: torch.device) -> None:
        self.tiles = torch.from_numpy(crops.tiles).to(device)
        self.object_sizes = torch.from_numpy(crops.object_sizes).to(device)
        self.visibility = torch.from_numpy(crops.visibility).to(device)
        origins = torch.from_numpy(crops.origins).to(device)
        self.sequence_ids, self.track_ids, self.frame_indices = origins.T.contiguous()
        self.track_starts, self.track_lengths = _find_runs(self.track_ids)
        self.sequence_starts, self.sequence_lengths = _find_runs(self.sequence_ids)
        is_exemplar = self.visibility > EXEMPLAR_VISIBILITY_THRESHOLD
        # A much enlarged object has too little detail to be told from its neighbors.
        pixel_steps = torch.from_numpy(crops.pixel_steps).to(device)
        detail = (pixel_steps / FULL_DETAIL_PIXEL_STEP).clamp_max(1) ** 2
        weights = self.track_lengths.float().rsqrt() * is_exemplar * detail
        self.cumulative_weights = weights.cumsum(0)

    def sample_tracks(self, random: TensorRandom, clip_count: int, view_count: int) -> Tensor:
        """Return (clips, views) indices: an exemplar, then crops of its track close in time.

        Every second clip shows a neighbor of the previous clip's object, if it has one. The losses
        that contrast a batch's clips thus get hard negatives.
        """
        first = random.sample_weighted(self.cumulative_weights, clip_count, 1)
        first[1::2] = self._sample_neighbors(random, first[:-1:2], fallback=first[1::2])
        starts = self.track_starts[first]
        lengths = self.track_lengths[first]
        offsets = random.sample_uniform(0, 1, clip_count, 1) * lengths
        offsets = offsets + random.sample_normal(4, clip_count, view_count - 1)
        return torch.cat([first, starts + offsets.long().clamp_min(0).minimum(lengths - 1)], 1)

    def _sample_neighbors(self, random: TensorRandom, indices: Tensor, fallback: Tensor) -> Tensor:
        """Return an exemplar of another object near the frame of each of the (N, 1) `indices`."""
        fractions = random.sample_uniform(0, 0.999, len(indices), TRIAL_COUNT)
        trials = self.sequence_starts[indices] + (fractions * self.sequence_lengths[indices]).long()
        is_other_object = self.track_ids[trials] != self.track_ids[indices]
        is_usable = is_other_object & (self.visibility[trials] > EXEMPLAR_VISIBILITY_THRESHOLD)
        frame_distances = (self.frame_indices[trials] - self.frame_indices[indices]).abs()
        nearest = (is_usable / (1 + frame_distances)).argmax(1, keepdim=True)
        return torch.where(is_usable.any(1, keepdim=True), trials.gather(1, nearest), fallback)

    def sample_negatives(self, random: TensorRandom, indices: Tensor) -> tuple[Tensor, Tensor]:
        """Return another crop for each of `indices`, and whether it lacks that crop's object.

        It comes from the same sequence if the first one tried there lacks the object.
        """
        offsets = (
            random.sample_uniform(0, 0.999, *indices.shape) * self.sequence_lengths[indices]
        ).long()
        track_first = self.track_starts[indices]
        track_last = track_first + self.track_lengths[indices] - 1

        def lacks_object(candidates: Tensor) -> Tensor:
            frames = self.frame_indices[candidates]
            is_before = frames < self.frame_indices[track_first] - ABSENCE_MARGIN_FRAMES
            is_after = frames > self.frame_indices[track_last] + ABSENCE_MARGIN_FRAMES
            is_other_sequence = self.sequence_ids[candidates] != self.sequence_ids[indices]
            return is_before | is_after | is_other_sequence

        same_sequence = self.sequence_starts[indices] + offsets
        any_sequence = random.sample_weighted(self.cumulative_weights, *indices.shape)
        negatives = torch.where(lacks_object(same_sequence), same_sequence, any_sequence)
        return negatives, lacks_object(negatives)


def _find_runs(ids: Tensor) -> tuple[Tensor, Tensor]:
    """Return, for each element, the start index and the length of its run of equal `ids`."""
    _, run_indices, lengths = ids.unique_consecutive(return_inverse=True, return_counts=True)
    return functional.pad(lengths.cumsum(0), (1, 0))[run_indices], lengths[run_indices]
