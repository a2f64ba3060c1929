"""Training packs."""

import lzma
from pathlib import Path

import numpy as np
import torch

from followspot.trackers.nn.clips import Framing
from followspot.trackers.nn.imagenet import BACKBONE_LAYERS
from followspot.trackers.training import pack
from followspot.trackers.training.sampler import Sampler

RELEASE_PACK_PATH = Path(__file__).parents[2] / "fixtures/release-0.2.1/train.pack.xz"


def test_pack_round_trips_the_corpus_and_the_backbones(corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(pack, "download_backbone", lambda _: {"w": np.arange(3)})
    pack.write_pack(corpus, tmp_path / "train.pack")
    unpacked, backbones = pack.read_pack(tmp_path / "train.pack")
    assert [tensors["w"].tolist() for tensors in backbones.values()] == [[0, 1, 2]] * 2
    np.testing.assert_equal(
        [image.mask for image in unpacked.masked_images],
        [image.mask for image in corpus.masked_images],
    )
    np.testing.assert_equal(unpacked.video_crops.object_sizes, corpus.video_crops.object_sizes)
    assert np.abs(unpacked.video_crops.tiles.astype(int) - corpus.video_crops.tiles).mean() < 4


def test_pack_from_release_0_2_1_opens(tmp_path):
    path = tmp_path / "train.pack"
    path.write_bytes(lzma.decompress(RELEASE_PACK_PATH.read_bytes()))
    corpus, backbones = pack.read_pack(path)
    assert backbones.keys() == BACKBONE_LAYERS.keys()
    assert corpus.video_crops.origins.tolist() == [
        [sequence, sequence, frame] for sequence in range(2) for frame in range(8)
    ]
    clips = Sampler(corpus, Framing(112, 36, 30), torch.device("cpu")).sample_clips(4)
    assert clips.images.isfinite().all()
