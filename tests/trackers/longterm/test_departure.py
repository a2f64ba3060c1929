"""An object that leaves its first box, while the background in that box still matches."""

import numpy as np
import pytest

from followspot import Box, Start, checkpoint
from followspot.operators.sources import synthetic
from followspot.operators.sources.synthetic import BLUE, ORANGE
from followspot.trackers.base import Scene
from followspot.trackers.longterm.departure import DepartureDetector
from tests.helpers.video_factory import draw_scene

FPS = 10
FRAME_COUNT = 24
FIRST_BOX = Box(200, 220, 84, 44)


def move_box(box, dx, dy=0):
    return box._replace(x=box.x + dx, y=box.y + dy)


def detect_departures(images):
    """Return the departed boxes by frame index, for a tracker that stays at FIRST_BOX."""
    first_frame, *frames = synthetic.convert_to_frames(images, FPS)
    detector = DepartureDetector.from_frame(first_frame, FIRST_BOX)
    boxes = {}
    for frame in frames:
        if box := detector.find_departed_box(frame, FIRST_BOX):
            boxes[frame.index] = box
        if detector.is_finished:
            return boxes
    pytest.fail("The detector did not finish.")


@pytest.mark.parametrize("velocity", [(8, 0), (-8, 0), (0, 4)])
def test_object_that_leaves_the_box_is_found(velocity):
    boxes = [move_box(FIRST_BOX, *np.multiply(velocity, index)) for index in range(FRAME_COUNT)]
    departures = detect_departures(draw_scene((box, ORANGE)) for box in boxes)
    first_index = min(departures)
    assert departures[first_index].iou(boxes[first_index]) > 0.5


@pytest.mark.parametrize("dy", [0, 30, 50])
def test_another_object_that_passes_a_parked_one_is_no_departure(dy):
    images = (
        draw_scene((FIRST_BOX, ORANGE), (move_box(FIRST_BOX, 14 * index - 110, dy), BLUE))
        for index in range(FRAME_COUNT)
    )
    assert detect_departures(images) == {}


@pytest.mark.parametrize("pan_speed", [1, 3, 10])
def test_object_that_the_camera_follows_is_no_departure(pan_speed):
    images = [np.roll(draw_scene(), pan_speed * index, 1) for index in range(FRAME_COUNT)]
    for image in images:
        synthetic.draw_van(image, FIRST_BOX, ORANGE)
    assert detect_departures(images) == {}


def test_change_of_exposure_is_no_departure():
    image = draw_scene((FIRST_BOX, ORANGE))
    assert detect_departures([image] * 4 + [image // 2] * FRAME_COUNT) == {}


def test_target_follows_a_van_that_emerges_in_front_of_houses(model):
    """At first, the van is visible in only the right 30% of its box."""
    background = draw_scene()
    boxes = [Box(200 + 7 * index, 90, 84, 44) for index in range(FRAME_COUNT)]
    images = [draw_scene((box, ORANGE)) for box in boxes]
    for image in images:
        image[:, :259] = background[:, :259]
    scene = Scene.from_starts([Start("van", boxes[0])])
    for frame in synthetic.convert_to_frames(images, FPS):
        scene = checkpoint.loads(checkpoint.dumps(scene))
        ((observation,),) = model.step([(scene, frame)])
    assert observation.box.iou(boxes[-1]) > 0.5
