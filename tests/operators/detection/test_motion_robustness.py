"""The proposals and events of `motion` under weather, light and camera faults, with no tracker."""

import math
from typing import NamedTuple

import cv2
import numpy as np
import pytest

from followspot import Box, checkpoint
from followspot.errors import InputError
from followspot.frame import Frame
from followspot.operators.detection.motion import Motion
from followspot.operators.detection.validation import START_SCORE_THRESHOLD
from followspot.operators.imaging.illumination import fit_tone_map
from followspot.operators.sources import synthetic
from followspot.trackers.inference.loading import TRAINED_DIRECTORY

FPS = 5
SIZE = (384, 216)
STREET = cv2.resize(synthetic.draw_background(seed=1), SIZE, interpolation=cv2.INTER_AREA)
OTHER_STREET = cv2.resize(synthetic.draw_background(seed=2), SIZE)[::-1].copy()
PLAIN_ROAD = np.full_like(STREET, 110)
VAN_FRAME_COUNT = 14


class MotionOutput(NamedTuple):
    boxes: list[list[Box] | None]
    """For each frame, the proposals that may start a target, or None if it was not examined."""
    events: list[tuple[str, int, str | None]]
    """Type, frame and detail."""


def run_motion(images, followed=(), restores_state=False):
    motion = Motion()
    state = {}
    output = MotionOutput([], [])
    for frame in synthetic.convert_to_frames(images, FPS):
        detections = motion.find(state, frame, followed)
        output.boxes.append(
            detections and [item.box for item in detections if item.score >= START_SCORE_THRESHOLD]
        )
        if restores_state:
            state = checkpoint.loads(checkpoint.dumps(state))
        output.events.extend(
            (item.type, item.frame, item.detail) for item in motion.pop_events(state)
        )
    return output


def get_van_box(index):
    return Box(-90 + 24 * index, 135, 52, 28)


def draw_van(background, box):
    image = background.copy()
    synthetic.draw_van(image, box, synthetic.ORANGE)
    return image


def shift_image(image, dx, dy):
    matrix = np.float32([[1, 0, dx], [0, 1, dy]])
    return cv2.warpAffine(image, matrix, SIZE, borderMode=cv2.BORDER_REFLECT)


def add_rain(image, index):
    image = cv2.convertScaleAbs(image, alpha=0.4)
    for x, y in np.random.default_rng(index).integers(0, SIZE, (25, 2)).tolist():
        cv2.line(image, (x, y), (x - 6, y + 30), (190,) * 3, 1, cv2.LINE_AA)
    return image


def add_snow(image, index):
    image = image.copy()
    for x, y in np.random.default_rng(0).integers(0, SIZE, (80, 2)).tolist():
        cv2.circle(image, (x, (y + 14 * index) % SIZE[1]), 1 + x % 2, (240,) * 3, -1, cv2.LINE_AA)
    return image


def draw_soft_ellipse(center):
    shape = np.zeros(SIZE[::-1], np.float32)
    cv2.ellipse(shape, (center, (110, 50), 10), 1, cv2.FILLED)
    return cv2.GaussianBlur(shape, (0, 0), 7)[..., None]


def add_headlights(image, index):
    light = draw_soft_ellipse((440 - 25 * index, 185))
    return cv2.convertScaleAbs(image * (0.35 + 0.6 * light) + 50 * light)


def add_cloud_shadow(image, index):
    return cv2.convertScaleAbs(image * (1 - 0.4 * draw_soft_ellipse((440 - 25 * index, 100))))


def shake_camera(image, index):
    return shift_image(image, 3 * math.sin(2.1 * index), 3 * math.sin(1.3 * index))


def switch_exposure(image, index):
    return cv2.convertScaleAbs(image, alpha=0.55, beta=10) if index > 6 else image


def switch_to_infrared(image, index):
    """From frame 5 the image is gray, surfaces reflect differently, and the center is lit."""
    if index < 5:
        return image
    gray = image @ np.float32([-0.6, 0.3, 1.2])
    gray *= 1.2 - np.linspace(-0.8, 0.8, SIZE[0]) ** 2
    return cv2.cvtColor(cv2.convertScaleAbs(gray), cv2.COLOR_GRAY2BGR)


def assert_one_box_each(boxes_by_frame, true_boxes):
    """Assert that at most one frame lacks the object or has a second box."""
    errors = [
        (true_box, boxes)
        for boxes, true_box in zip(boxes_by_frame, true_boxes, strict=True)
        if not (boxes and len(boxes) == 1 and boxes[0].iou(true_box.inside(*SIZE)) > 0.5)
    ]
    assert len(errors) <= 1, errors


@pytest.mark.parametrize(
    "disturb",
    [
        add_rain,
        add_snow,
        add_headlights,
        add_cloud_shadow,
        shake_camera,
        switch_exposure,
        switch_to_infrared,
    ],
)
def test_only_the_van_is_proposed_under_a_disturbance(disturb):
    boxes = [get_van_box(index) for index in range(VAN_FRAME_COUNT)]
    output = run_motion(disturb(draw_van(STREET, box), index) for index, box in enumerate(boxes))
    assert_one_box_each(output.boxes[7:], boxes[7:])
    assert output.events == []


@pytest.mark.parametrize("background", [STREET, PLAIN_ROAD], ids=["street", "plain"])
def test_an_object_that_fills_most_of_the_frame_is_proposed_whole(background):
    boxes = [Box(-370 + 45 * index, 20, 320, 180) for index in range(12)]
    output = run_motion(draw_van(background, box) for box in boxes)
    for true_box, proposed_boxes in zip(boxes[5:], output.boxes[5:], strict=True):
        assert max(box.iou(true_box.inside(*SIZE)) for box in proposed_boxes) > 0.6
        # A part, such as a wheel, may be proposed too. Association drops it.
        assert all(box.overlap(true_box) > 0.7 * box.w * box.h for box in proposed_boxes)
    assert output.events == []


@pytest.mark.parametrize("disturb", [switch_exposure, switch_to_infrared])
def test_a_parked_target_is_still_proposed_after_the_light_changes(disturb):
    box = get_van_box(10)
    images = [STREET] * 2 + [draw_van(STREET, box)] * 20
    output = run_motion((disturb(image, index) for index, image in enumerate(images)), [box])
    examined = [boxes for boxes in output.boxes[10:] if boxes is not None]
    assert len(examined) >= 5
    assert_one_box_each(examined, [box] * len(examined))


@pytest.mark.parametrize(
    ("fault_image", "detail"),
    [
        (np.full_like(STREET, 4), "covered"),
        (cv2.blur(OTHER_STREET, (121, 121)), "covered"),
        (cv2.convertScaleAbs(STREET, alpha=4), "overexposed"),
    ],
    ids=["dark", "cloth", "glare"],
)
def test_a_covered_or_overexposed_camera_is_reported_and_keeps_its_background(fault_image, detail):
    box = get_van_box(10)
    output = run_motion([STREET] * 5 + [fault_image] * 15 + [draw_van(STREET, box)])
    assert output.events == [("view_lost", 8, detail), ("view_restored", 20, None)]
    assert output.boxes[5:20] == [None] * 15
    assert output.boxes[20][0].iou(box) > 0.5


@pytest.mark.parametrize(
    "new_view", [OTHER_STREET, shift_image(STREET, 10, 3)], ids=["cut", "nudge"]
)
def test_a_moved_camera_is_reported_and_its_new_view_is_learned(new_view):
    box = get_van_box(10)
    images = [STREET] * 5 + [new_view] * 20 + [draw_van(new_view, box)]
    output = run_motion(images)
    assert [(kind, detail) for kind, _, detail in output.events] == [
        ("view_lost", "moved"),
        ("view_restored", None),
    ]
    assert not any(output.boxes[:-1])
    assert output.boxes[-1][0].iou(box) > 0.5
    assert run_motion(images, restores_state=True) == output


def test_a_flash_has_no_events():
    output = run_motion([STREET] * 3 + [np.full_like(STREET, 255)] + [STREET] * 3)
    assert output.events == []
    assert not any(output.boxes)


@pytest.mark.parametrize("shape", [(1, 1, 3), (2, 900, 3), (700, 9, 3), (37, 53, 3)])
def test_bgr_frames_of_any_shape_are_examined(shape):
    rng = np.random.default_rng(0)
    state = {}
    for index in range(4):
        image = rng.integers(0, 256, shape, np.uint8)
        for detection in Motion().find(state, Frame(index, index / FPS, (image,)), ()) or ():
            assert detection.box.inside(shape[1], shape[0]).iou(detection.box) > 0.99
    assert state["background"].update_time == 3 / FPS


def test_a_tone_map_is_fitted_despite_outliers():
    reference = np.random.default_rng(0).uniform(-60, 60, (3, 1000)) + np.c_[[120, 0, 0]]
    samples = reference * np.c_[[0.6, 0, 0]] + np.c_[[15, 3, -2]]
    samples[:, :400] = 230
    tone_map = fit_tone_map(samples, reference)
    assert tone_map.slopes == pytest.approx([0.6, 0, 0], abs=0.03)
    assert tone_map.offsets == pytest.approx([15, 3, -2], abs=1.5)


def test_the_weights_of_a_tracker_are_rejected():
    with pytest.raises(InputError, match="holds weights for longterm, not motion"):
        Motion(weights=TRAINED_DIRECTORY / "longterm.safetensors").check()
