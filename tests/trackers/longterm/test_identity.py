"""How `longterm` keeps a target on its own object: distractors, ranks and the scorer."""

from dataclasses import replace

import numpy as np
import pytest

from followspot import Box, Start
from followspot.operators.sources import synthetic
from followspot.operators.sources.synthetic import BLUE, ORANGE
from followspot.trackers.base import Scene
from followspot.trackers.inference.loading import read_weights
from followspot.trackers.loading import load_model
from followspot.trackers.longterm.features import CASE_NAMES, FEATURE_INDICES, FEATURE_SIGNS
from followspot.trackers.longterm.geometry import compute_iou, find_overlapping_pairs
from followspot.trackers.longterm.scorer import run_scorer, select_choice_logits
from followspot.trackers.longterm.table import DISTRACTORS
from followspot.trackers.settings import Settings
from tests.helpers.video_factory import draw_scene

START_BOX = Box(100, 220, 84, 44)
FPS = 10


def create_frames(boxes_by_frame):
    """Return frames that show an orange van at each box."""
    images = (draw_scene(*[(box, ORANGE) for box in boxes]) for boxes in boxes_by_frame)
    return list(synthetic.convert_to_frames(images, FPS))


def test_neighbor_is_followed_unreported_and_not_taken_when_the_target_disappears(model):
    target_boxes = [START_BOX._replace(x=100 + 4 * index) for index in range(24)]
    neighbor_boxes = [box._replace(x=box.x + 20, y=box.y + 52) for box in target_boxes]
    frames = create_frames(
        [*zip(target_boxes[:12], neighbor_boxes, strict=False), *zip(neighbor_boxes[12:])]
    )
    scene = Scene.from_starts([Start("van", START_BOX)])
    for frame, neighbor_box in zip(frames, neighbor_boxes, strict=True):
        ((observation,),) = model.step([(scene, frame)])
        assert observation.box is None or observation.box.iou(neighbor_box) < 0.1
    assert observation.box is None
    columns = scene.targets["van"].columns
    center = columns["boxes"][DISTRACTORS][columns["distractor_weights"].argmax(), :2]
    assert np.abs(center - neighbor_boxes[-1].centre).max() < 8


def test_users_target_does_not_take_the_object_of_an_older_automatic_target(model):
    """The user's van disappears, and an identical one drives through its position."""
    other_boxes = [START_BOX._replace(x=300 - 10 * index) for index in range(24)]
    frames = create_frames(
        [START_BOX, box] if index < 5 else [box] for index, box in enumerate(other_boxes)
    )
    scene = Scene()
    model.add(scene, frames[0], [Start("user", START_BOX), Start("automatic", other_boxes[0])])
    scene.targets["automatic"].rank = -1
    for frame, other_box in zip(frames[1:], other_boxes[1:], strict=True):
        ((users_row, automatic_row),) = model.step([(scene, frame)])
        assert automatic_row.box.iou(other_box) > 0.6
        # For a second, it may be reported as occluded where it was.
        assert users_row.score < 0.5 or frame.index < 5
    assert users_row.box is None


def test_users_target_returns_to_an_object_that_a_detector_found_first(model):
    frames = create_frames([[START_BOX]] * 3 + [[]] * 5 + [[START_BOX]] * 4)
    scene = Scene.from_starts([Start("user", START_BOX)])
    for frame in frames[:8]:
        model.step([(scene, frame)])
    model.add(scene, frames[8], [Start("automatic", START_BOX)])
    scene.targets["automatic"].rank = -1
    for frame in frames[9:]:
        ((users_row, _),) = model.step([(scene, frame)])
        assert users_row.box.iou(START_BOX) > 0.8


@pytest.mark.parametrize("case", CASE_NAMES)
def test_shipped_scorer_is_monotonic_and_penalizes_a_long_absence(model, case):
    def compute_logits(features):
        return select_choice_logits(run_scorer(model.scorer_parameters, features), features)

    features = np.random.default_rng(0).normal(0.5, 0.5, (200, 1, len(FEATURE_SIGNS)))
    features[..., -len(CASE_NAMES) :] = [name == case for name in CASE_NAMES]
    steps = np.eye(len(FEATURE_SIGNS))
    for name, sign in FEATURE_SIGNS.items():
        changes = compute_logits(features + steps[FEATURE_INDICES[name]]) - compute_logits(features)
        assert (sign * changes > -1e-6).all(), name
        assert name != "absence" or changes.mean() < -0.1


def test_target_leaves_an_occluder_that_has_taken_its_box(model):
    """The box is put on a van of another color, and the short-term memory learns that one."""
    other_box = START_BOX._replace(y=290)
    boxes = [START_BOX._replace(x=100 + 4 * index) for index in range(16)]
    images = (draw_scene((box, ORANGE), (other_box, BLUE)) for box in boxes)
    scene = Scene.from_starts([Start("van", START_BOX)])
    for frame in synthetic.convert_to_frames(images, FPS):
        ((observation,),) = model.step([(scene, frame)])
        if frame.index == 8:
            target = scene.targets["van"]
            (occluder,) = model.add(helper_scene := Scene(), frame, [Start("blue", other_box)])
            template = helper_scene.targets[occluder.target].columns["long_term_template"]
            target.columns["templates"][1] = template
            target.move(frame, *other_box.centre, other_box.w, other_box.h)
            target.table.tracks["has_patch"] = False
    assert observation.box.iou(boxes[-1]) > 0.7


def test_weights_without_a_scorer_use_the_shipped_one(model, tmp_path):
    path = tmp_path / "own.safetensors"
    replace(read_weights(Settings()), scorer={}).write(path)
    own_model = load_model(Settings(device="cpu", weights=path))
    scene = Scene.from_starts([Start("van", START_BOX)])
    own_scene = Scene.from_starts([Start("van", START_BOX)])
    for frame in create_frames([START_BOX._replace(x=100 + 5 * index)] for index in range(4)):
        assert own_model.step([(own_scene, frame)]) == model.step([(scene, frame)])


@pytest.mark.parametrize("box_count", [0, 1, 2, 60])
def test_sweep_finds_the_same_pairs_as_a_full_comparison(box_count):
    random = np.random.default_rng(box_count)
    boxes = random.uniform((0, 0, 1, 1), (200, 200, 90, 90), (box_count, 4))
    scene_indices = random.integers(3, size=box_count)
    is_expected = compute_iou(boxes[:, None], boxes) > 0
    is_expected &= (scene_indices[:, None] == scene_indices) & ~np.eye(box_count, dtype=bool)
    pairs = np.column_stack(find_overlapping_pairs(boxes, scene_indices))
    assert sorted(pairs.tolist()) == np.argwhere(is_expected).tolist()
