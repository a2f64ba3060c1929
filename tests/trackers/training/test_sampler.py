"""The corpus, and the clips that are sampled from it."""

import cv2
import numpy as np
import torch

from followspot.operators.sources.video_file import VideoFile
from followspot.trackers.datasets import LabelledSequence
from followspot.trackers.nn.clips import Framing
from followspot.trackers.training import sampler
from followspot.trackers.training.corpus import read_corpus, split_holdout


def sample_clips(corpus, clip_count):
    framing = Framing(112, 36, 30)
    return sampler.Sampler(corpus, framing, torch.device("cpu")).sample_clips(clip_count)


def test_every_sixth_sequence_is_held_out(tmp_path):
    sequences = [LabelledSequence(name, tmp_path, tmp_path / name) for name in map(str, range(12))]
    training, held_out = split_holdout(sequences)
    assert [sequence.name for sequence in held_out] == ["3", "9"]
    assert len(training) == 10


def test_boxes_match_their_objects_after_warping(corpus, monkeypatch):
    """In real clips the target is the van, so its box must enclose the orange pixels."""
    monkeypatch.setattr(sampler, "apply_photometric_augmentation", lambda images, _: images)
    torch.manual_seed(0)
    clips = sample_clips(corpus, 48)
    assert clips.images.shape == (48, 4, 3, 112, 112)
    assert 0.05 < (clips.visible[:, 1:] < 0.1).float().mean() < 0.4
    errors = []
    for clip, view in (clips.visible[:12] > 0.99).nonzero():
        red, green, blue = clips.images[clip, view]
        is_orange = (red > 200) & (abs(green - 130) < 25) & (blue < 70)
        left, _, expected_width, _ = cv2.boundingRect(is_orange.numpy().astype(np.uint8))
        center_x, _, width, _ = clips.boxes[clip, view].tolist()
        center_error = abs(left + expected_width / 2 - center_x)
        errors.append(max(center_error, abs(expected_width - width) / 2))
    assert len(errors) > 12
    assert np.median(errors) < 2


def test_sampling_needs_no_masked_images(data_directory):
    corpus = read_corpus([data_directory / "clips"], VideoFile)
    assert sample_clips(corpus, 4).images.isfinite().all()
