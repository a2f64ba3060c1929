"""Behavior that all the online trackers share."""

from itertools import cycle, islice

import numpy as np
import pytest

from followspot import Box, Start, Tracker, checkpoint
from followspot.errors import InputError
from followspot.operators.sources import synthetic
from followspot.operators.sources.synthetic import ORANGE
from followspot.trackers.base import Scene
from followspot.trackers.loading import load_model
from followspot.trackers.online.geometry import MEMORY_SIZE
from followspot.trackers.settings import Settings
from tests.helpers.video_factory import draw_scene

pytestmark = pytest.mark.usefixtures("shared_engines")

VAN_START = Start("van", synthetic.get_van_box(0))

parametrize_tracker = pytest.mark.parametrize("name", ["mdnet", "samdnet", "adnet", "relation"])


@parametrize_tracker
def test_learning_is_independent_of_other_targets_and_of_checkpoints(name, street_frames):
    """Two models give the same results, so this also checks that the random draws are seeded."""
    reference_model = load_model(Settings(name, "cpu"))
    reference_scene = Scene.from_starts([VAN_START])
    model = load_model(Settings(name, "cpu"))
    scene = Scene.from_starts([Start("blue", Box(550, 286, 90, 47)), VAN_START])
    for frame in street_frames[:12]:
        scene = checkpoint.loads(checkpoint.dumps(scene))
        ((expected,),) = reference_model.step([(reference_scene, frame)])
        ((_, observation),) = model.step([(scene, frame)])
        assert observation == expected
        if frame.index == 0:
            initial_weights = reference_scene.targets["van"].classifier_weights[0].copy()

    reference_target = reference_scene.targets["van"]
    assert checkpoint.dumps(scene.targets["van"]) == checkpoint.dumps(reference_target)
    assert not np.array_equal(reference_target.classifier_weights[0], initial_weights)
    assert observation.box.iou(synthetic.get_van_box(frame.time)) > 0.65


@parametrize_tracker
def test_lost_target_is_reported_and_redetected(name):
    initial_box = Box(60, 220, 84, 44)
    distant_box = Box(480, 280, 84, 44)
    tracker = Tracker(name)
    tracker.add(draw_scene((initial_box, ORANGE)), initial_box)
    for _ in range(3):
        (observation,) = tracker.update(synthetic.draw_background(1))
    assert observation.state == "lost"

    for _ in range(6):
        (observation,) = tracker.update(draw_scene((distant_box, ORANGE)))
    assert observation.box.iou(distant_box) > 0.5


@pytest.mark.parametrize("name", ["mdnet", "relation"])
def test_checkpoint_size_is_bounded(name, street_frames):
    model = load_model(Settings(name, "cpu"))
    scene = Scene.from_starts([VAN_START])
    oscillating_frames = cycle(street_frames[:3] + street_frames[2::-1])
    model.step([(scene, next(oscillating_frames))])
    # Filling the memory by tracking would take a hundred frames.
    samples = scene.targets["van"].samples
    samples += samples[-1:] * (MEMORY_SIZE - 2 - len(samples))
    sizes = []
    for frame in islice(oscillating_frames, 24):
        model.step([(scene, frame)])
        sizes.append(len(checkpoint.dumps(scene)))
    assert sizes[0] < sizes[8] < 4e6
    assert max(sizes) < sizes[8] + 100


def test_too_many_targets_are_rejected(relation_model, street_frames):
    starts = [Start(str(index), VAN_START.box) for index in range(101)]
    with pytest.raises(InputError, match="more than 100 targets"):
        relation_model.add(Scene(), street_frames[0], starts)


@parametrize_tracker
def test_degenerate_boxes_and_black_images_give_finite_results(name):
    boxes = [Box(5, 5, 1, 1), Box(0, 0, 640, 360), Box(300, 0, 1, 360), Box(630, 350, 50, 50)]
    starts = [Start(str(index), box) for index, box in enumerate(boxes)]
    image = draw_scene((VAN_START.box, ORANGE))
    first_frame, *frames = synthetic.convert_to_frames([image, image, np.zeros_like(image), image])
    model = load_model(Settings(name))
    scene = Scene()
    model.add(scene, first_frame, starts)

    reported_boxes = []
    for frame in frames:
        (observations,) = model.step([(scene, frame)])
        assert len(observations) == len(starts)
        assert np.isfinite([observation.score for observation in observations]).all()
        reported_boxes += [observation.box for observation in observations if observation.box]
        # A lost target reports no box, so its state is checked too.
        for target in scene.targets.values():
            assert np.isfinite([*target.box, *target.box_bias]).all()
            assert all(np.isfinite(matrix).all() for matrix in target.classifier_weights)
    assert reported_boxes
    assert np.isfinite(reported_boxes).all()
