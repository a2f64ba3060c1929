"""Training the candidate scorer: its episodes, and the whole command."""

import numpy as np
import pytest

from followspot import Start
from followspot.operators.sources import synthetic
from followspot.operators.sources.video_file import VideoFile
from followspot.trackers.base import Scene
from followspot.trackers.inference.loading import read_weights
from followspot.trackers.loading import load_model
from followspot.trackers.settings import Settings
from followspot.trackers.training.scorer.effects import apply_effects
from followspot.trackers.training.scorer.episodes import Episode
from followspot.trackers.training.scorer.run import train_scorer

FRAME_COUNT = 24


def create_episode():
    """Return a white square that crosses a black image."""
    images = [np.zeros((90, 160, 3), np.uint8) for _ in range(FRAME_COUNT)]
    boxes = np.array([[(50.0 + 2 * index, 45, 20, 20)] for index in range(FRAME_COUNT)])
    for index, image in enumerate(images):
        image[35:55, 40 + 2 * index : 60 + 2 * index] = 255
    return Episode(images, 10, boxes, np.ones((FRAME_COUNT, 1)))


def test_labels_match_the_pixels_after_every_effect():
    hidden_count = 0
    for seed in range(40):
        episode = create_episode()
        apply_effects(episode, [], [np.zeros((90, 160, 3), np.uint8)], np.random.default_rng(seed))
        episode.clip_boxes()
        for image, boxes, visibility in zip(
            episode.images, episode.boxes, episode.visibility, strict=True
        ):
            if visibility[0] > 0.99:
                x, y = boxes[0, :2].astype(int)
                assert image[y, x].min() > 50
            elif not visibility.any():
                hidden_count += 1
                assert (image > 50).all(2).sum() < 0.2 * 20 * 20
    assert hidden_count > 20


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_trained_scorer_is_stored_with_the_network_and_tracks(data_directory, tmp_path):
    path = tmp_path / "scored.safetensors"
    fractions = []
    train_scorer(
        Settings(device="cpu"),
        [data_directory],
        path,
        4,
        2,
        VideoFile,
        lambda fraction, _: fractions.append(fraction),
    )
    assert fractions == [0.25, 0.5, 0.75, 1, 0, 0.5]
    settings = Settings(device="cpu", weights=path)
    shipped = read_weights(Settings())
    trained = read_weights(settings)
    for name, tensor in trained.tensors.items():
        if not name.startswith("signature."):
            np.testing.assert_equal(tensor, shipped.tensors[name])
    name = "signature.projection.0.weight"
    assert not np.array_equal(trained.tensors[name], shipped.tensors[name])
    assert not np.array_equal(trained.scorer["input_bias"], shipped.scorer["input_bias"])

    model = load_model(settings)
    scene = Scene.from_starts([Start("van", synthetic.get_van_box(0))])
    for frame in synthetic.convert_to_frames(synthetic.generate_street(10, 1), 10):
        ((observation,),) = model.step([(scene, frame)])
        assert observation.box.iou(synthetic.get_van_box(frame.time)) > 0.6
