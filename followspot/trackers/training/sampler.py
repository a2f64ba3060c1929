"""Samples batches of short training clips, composed in layers on the training device."""

import torch
from torch import Tensor

from followspot.trackers.crop import BORDER_GRAY_LEVEL
from followspot.trackers.nn.clips import Clips, Framing
from followspot.trackers.nn.tensor_random import TensorRandom
from followspot.trackers.training.corpus import Corpus
from followspot.trackers.training.synthesis.backgrounds import render_backgrounds, render_shadows
from followspot.trackers.training.synthesis.banks import MaskedImageBank, VideoCropBank
from followspot.trackers.training.synthesis.compositing import (
    composite_layer,
    compute_bounding_boxes,
)
from followspot.trackers.training.synthesis.distractors import (
    render_background_distractors,
    render_foreground_distractors,
)
from followspot.trackers.training.synthesis.occlusion import (
    render_background_patches,
    render_obstacles,
    sample_frame_masks,
)
from followspot.trackers.training.synthesis.photometric import apply_photometric_augmentation
from followspot.trackers.training.synthesis.pose import PoseSampler, concatenate_poses
from followspot.trackers.training.synthesis.targets import (
    RenderedTargets,
    render_real_targets,
    render_synthetic_targets,
)

BLACKOUT_PROBABILITY = 0.01
REAL_OCCLUSION_PROBABILITY = 0.5


class Sampler:
    """A clip's first view shows its target centered and unoccluded.

    The later views move, deform, occlude and sometimes remove the target, among distractors.
    """

    def __init__(self, corpus: Corpus, framing: Framing, device: torch.device) -> None:
        self.device = device
        self._framing = framing
        self._image_bank = MaskedImageBank(corpus.masked_images, device)
        self._video_bank = VideoCropBank(corpus.video_crops, device)
        self._random = TensorRandom(device)
        self._poses = PoseSampler(framing, self._random)

    def sample_clips(self, clip_count: int) -> Clips:
        """Return clips, of which the first are real tracks and the rest are synthetic."""
        random = self._random
        poses = self._poses
        shape = (clip_count, self._framing.view_count)
        real_count = max(1, int(clip_count * self._framing.real_fraction))

        is_absent = random.sample_bernoulli(self._framing.absent_fraction, *shape)
        is_absent &= poses.is_later_view
        crop_indices = self._video_bank.sample_tracks(random, real_count, self._framing.view_count)
        negative_indices, lacks_target = self._video_bank.sample_negatives(random, crop_indices)
        is_absent[:real_count] &= lacks_target
        crop_indices = torch.where(is_absent[:real_count], negative_indices, crop_indices)
        image_indices = random.sample_weighted(self._image_bank.cumulative_weights, clip_count)
        # A real clip uses its image only to choose a foreground distractor.
        image_indices[:real_count] = self._image_bank.sample_similar_shapes(
            random, self._video_bank.object_sizes[crop_indices[:, 0]]
        )

        real = render_real_targets(poses, self._video_bank, crop_indices)
        synthetic = self._render_scenes(image_indices[real_count:], is_absent[real_count:])
        pose = concatenate_poses(real.pose, synthetic.pose)
        images = torch.cat([real.pixels, synthetic.pixels])
        masks = torch.cat([real.masks, synthetic.masks])
        full_areas = masks.sum((-2, -1))

        is_in_frame = sample_frame_masks(poses, pose)
        masks = masks * is_in_frame
        visible_masks = masks
        # Real clips have occlusions of their own, so fewer get generated ones.
        may_be_occluded = random.sample_bernoulli(REAL_OCCLUSION_PROBABILITY, clip_count)
        may_be_occluded[real_count:] = True
        for occluder in (
            render_background_patches(poses, images, pose),
            render_foreground_distractors(poses, self._image_bank, image_indices, pose),
            render_obstacles(poses, self._image_bank, pose),
        ):
            occluder[:, :, 3] *= may_be_occluded[:, None, None, None]
            images = composite_layer(images, occluder)
            visible_masks = visible_masks * (1 - occluder[:, :, 3])
        is_blackout = random.sample_bernoulli(BLACKOUT_PROBABILITY, *shape) & poses.is_later_view
        images = images * ~is_blackout[..., None, None, None]
        images = apply_photometric_augmentation(images, random) * 255
        images = torch.where(is_in_frame[:, :, None], images, BORDER_GRAY_LEVEL)

        visibility = visible_masks.sum((-2, -1)) / full_areas.clamp_min(1)
        visibility = visibility * ~(is_absent | is_blackout)
        visibility[:real_count] *= self._video_bank.visibility[crop_indices]
        # Negative, so that no track has the identity of a masked image.
        real_identities = -1 - self._video_bank.track_ids[crop_indices[:, 0]]
        identities = torch.cat([real_identities, image_indices[real_count:]])
        return Clips(images, compute_bounding_boxes(masks), visibility, identities)

    def _render_scenes(self, indices: Tensor, is_absent: Tensor) -> RenderedTargets:
        """Return synthetic targets, composited over backgrounds, shadows and distractors."""
        poses = self._poses
        bank = self._image_bank
        targets = render_synthetic_targets(poses, bank, indices, is_absent)
        images = render_backgrounds(poses, self._video_bank, bank, len(indices))
        images = images * render_shadows(poses, bank, indices, targets.pose, is_absent)
        distractors = render_background_distractors(poses, bank, indices, targets.pose, is_absent)
        images = composite_layer(images, distractors)
        return targets._replace(pixels=composite_layer(images, targets.pixels))
