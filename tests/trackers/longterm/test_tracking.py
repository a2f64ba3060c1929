"""`longterm` through occlusions, cuts and distractors."""

from copy import deepcopy

import cv2
import numpy as np
import pytest

from followspot import Box, Start, Tracker
from followspot.operators.sources import synthetic
from followspot.operators.sources.synthetic import BLUE, ORANGE
from followspot.trackers.base import Scene
from tests.helpers.video_factory import draw_scene

START_BOX = Box(100, 220, 84, 44)


@pytest.mark.parametrize("fps", [5, 30])
def test_occluded_target_is_lost_and_never_switches_to_the_distractor(fps):
    first_image, *later_images = synthetic.generate_street(fps)
    tracker = Tracker(fps=fps)
    tracker.add(first_image, synthetic.get_van_box(0))
    for image in later_images:
        (observation,) = tracker.update(image)
        true_box = synthetic.get_van_box(observation.time)
        if 3.8 < observation.time < 4.5:
            assert observation.state == "lost"
            assert observation.score < 0.5
        elif not 2.3 < observation.time < 6.2:
            assert observation.box.iou(true_box) > 0.65
        elif observation.box:
            assert observation.box.iou(true_box) > 0


@pytest.mark.parametrize(
    ("image_scale", "return_scale"), [(1, 1), (1, 0.6), (1, 1.8), (2, 1), (3, 0.5)]
)
def test_target_is_lost_within_3_frames_of_a_cut_and_reacquired_within_10(
    image_scale, return_scale
):
    def resize_image(image):
        return cv2.resize(image, None, fx=image_scale, fy=image_scale)

    start_box = START_BOX._replace(w=42, h=22) if image_scale == 3 else START_BOX
    return_box = Box(470, 270, 84 * return_scale, 44 * return_scale)
    first_image = resize_image(draw_scene((start_box, ORANGE)))
    tracker = Tracker(fps=25)
    tracker.add(first_image, np.multiply(start_box, image_scale))
    assert all(tracker.update(first_image)[0].box for _ in range(10))

    cut_image = resize_image(draw_scene(seed=5)[::-1])
    boxes_after_cut = [tracker.update(cut_image)[0].box for _ in range(30)]
    assert not any(boxes_after_cut[2:])

    return_image = resize_image(draw_scene((return_box, ORANGE), (start_box, BLUE)))
    for _ in range(10):
        (observation,) = tracker.update(return_image)
    assert observation.box.iou(Box(*np.multiply(return_box, image_scale))) > 0.5


@pytest.mark.parametrize("gray_level", [0, 90, 255])
def test_covered_lens_changes_neither_size_nor_appearance_model(model, gray_level):
    image = draw_scene((START_BOX, ORANGE))
    noise = np.random.default_rng(0).normal(gray_level, 3, image.shape)
    covered_image = np.clip(noise, 0, 255).astype(np.uint8)
    scene = Scene.from_starts([Start("van", START_BOX)])
    observations = []
    snapshots = []
    for frame in synthetic.convert_to_frames([image] * 10 + [covered_image] * 40 + [image] * 3):
        ((observation,),) = model.step([(scene, frame)])
        observations.append(observation)
        snapshots.append(deepcopy(scene.targets["van"]))
    expected = snapshots[10]
    assert expected.box.iou(START_BOX) > 0.85
    for observation, target in zip(observations[10:50], snapshots[10:50], strict=True):
        assert observation.state == "lost"
        assert target.box == expected.box
        for name in ("templates", "long_term_template", "descriptors", "query"):
            np.testing.assert_equal(target.columns[name], expected.columns[name])
    assert observations[-1].box.iou(START_BOX) > 0.8


def test_targets_with_identical_appearance_never_share_one_object():
    """One of two identical vans disappears as they approach each other."""
    tracker = Tracker(fps=25)
    for index in range(60):
        left_box = START_BOX._replace(x=100 + 2 * index)
        right_box = START_BOX._replace(x=300 - 2 * index, y=240)
        boxes = [left_box, right_box] if index < 25 else [left_box]
        image = draw_scene(*[(box, ORANGE) for box in boxes])
        if index == 0:
            tracker.add(image, left_box)
            tracker.add(image, right_box)
        else:
            left_observation, right_observation = tracker.update(image)
            assert left_observation.box.iou(left_box) > 0.6
    assert right_observation.state == "lost"


def test_static_distractor_is_not_reacquired_as_a_lost_target():
    parked_van = (START_BOX._replace(x=450), ORANGE)
    image = draw_scene((START_BOX, ORANGE), parked_van)
    tracker = Tracker(fps=2)
    tracker.add(image, START_BOX)
    assert all(tracker.update(image)[0].box for _ in range(3))
    assert not any(tracker.update(draw_scene(parked_van))[0].box for _ in range(30))


def test_two_targets_started_on_one_object_are_both_tracked():
    tracker = Tracker()
    image = draw_scene((START_BOX, ORANGE))
    tracker.add(image, START_BOX)
    tracker.add(image, START_BOX._replace(x=102))
    assert [observation.state for observation in tracker.update(image)] == ["tracking", "tracking"]


def test_lost_target_ends_after_max_lost_seconds():
    tracker = Tracker(fps=10, max_lost_seconds=0.55)
    tracker.add(draw_scene((START_BOX, ORANGE)), START_BOX)
    assert [len(tracker.update(draw_scene())) for _ in range(7)] == [1, 1, 1, 1, 1, 0, 0]


def test_search_is_only_local_without_redetection():
    tracker = Tracker(redetect=False)
    tracker.add(draw_scene((START_BOX, ORANGE)), START_BOX)
    displaced_image = draw_scene((START_BOX._replace(x=500), ORANGE), seed=5)
    assert not any(tracker.update(displaced_image)[0].box for _ in range(12))
    *_, (observation,) = (tracker.update(draw_scene((START_BOX, ORANGE))) for _ in range(3))
    assert observation.box.iou(START_BOX) > 0.8
