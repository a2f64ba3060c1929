"""Training the network of the `motion` operator."""

import numpy as np
import pytest
import torch

from followspot.errors import InputError
from followspot.frame import Frame
from followspot.operators.detection.motion_proposals import load_motion_network
from followspot.operators.sources import synthetic
from followspot.trackers.inference.loading import TRAINED_DIRECTORY
from followspot.trackers.inference.weights import Weights
from followspot.trackers.training.corpus import MaskedImage
from followspot.trackers.training.loop import Budget
from followspot.trackers.training.motion import run
from followspot.trackers.training.motion.assets import create_assets, read_assets
from followspot.trackers.training.motion.scenes import generate_sample


@pytest.fixture(scope="module")
def assets():
    street = synthetic.draw_background(seed=1)
    masks = (np.full(shape, 255, np.uint8) for shape in ((60, 20), (30, 60)))
    images = [MaskedImage(street[60:, 20:][tuple(map(slice, mask.shape))], mask) for mask in masks]
    return create_assets(images, [Frame(0, 0.0, (street,))])


def test_boxes_enclose_the_foreground_of_generated_scenes(assets):
    rng = np.random.default_rng(0)
    samples = [generate_sample(assets, rng) for _ in range(40)]
    assert sum(len(sample.boxes) for sample in samples) > 40
    for sample in samples:
        assert np.isfinite(sample.images).all()
        foreground = sample.foreground.copy()
        for left, top, right, bottom in sample.boxes.astype(int):
            foreground[top:bottom, left:right] = 0
        assert foreground.max() < 0.7


def test_training_resumes_and_its_graph_agrees_with_torch(assets, tmp_path):
    path = tmp_path / "motion.safetensors"
    network = run.MotionNetwork()
    shipped = Weights.read(TRAINED_DIRECTORY / path.name, "motion")
    state = {name: torch.tensor(array) for name, array in shipped.tensors.items()}
    checkpoint = {"run": "motion", "steps": 98, "seconds": 1.0, "network": state}
    torch.save(checkpoint, f"{path}.checkpoint")
    steps = []
    run.train_motion_network(
        assets, path, Budget(steps=100), lambda _, step, __: steps.append(step)
    )
    assert steps == [99, 100]

    tensors = Weights.read(path, "motion").tensors
    assert not np.array_equal(tensors["refine8.0.weight"], shipped.tensors["refine8.0.weight"])
    network.load_state_dict({name: torch.tensor(array) for name, array in tensors.items()})
    images = generate_sample(assets, np.random.default_rng(1)).images[:48].transpose(2, 0, 1)[None]
    actual_maps = load_motion_network(path).run(None, {"input0": images})
    for actual, expected in zip(actual_maps, network.eval()(torch.tensor(images)), strict=True):
        assert actual == pytest.approx(expected.detach().numpy(), abs=0.01, rel=0.001)


def test_data_without_masked_images_is_rejected(tmp_path):
    with pytest.raises(InputError, match="found 0 files of masked images"):
        read_assets([tmp_path], list)
