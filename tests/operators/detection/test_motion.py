"""Motion detection, with the association and the tracker that turn its boxes into targets."""

from collections import Counter
from itertools import islice

import cv2
import numpy as np
import pytest

import followspot
from followspot import Box, Start
from followspot.operators.analytics.line import Line
from followspot.operators.detection.motion import Motion
from followspot.operators.sources import synthetic
from followspot.operators.sources.recording import Recording
from followspot.operators.sources.synthetic import BLUE, ORANGE
from followspot.pipeline.config.task import Task
from followspot.pipeline.stream.backend import create_local_backend
from followspot.pipeline.stream.loop import SourceLoop
from followspot.pipeline.stream.messages import FrameInput, StreamConfig
from followspot.trackers.loading import load_model
from followspot.trackers.settings import Settings

FPS = 10
BACKGROUND = synthetic.draw_background(seed=1)


@pytest.fixture(scope="module")
def backend():
    return create_local_backend(load_model(Settings(device="cpu")))


@pytest.fixture
def track_images(backend):
    """A function that returns each target's trajectory, as boxes by frame index."""

    def collect_trajectories(images, finder=None, starts=()):
        config = StreamConfig(operators={"finder": finder or Motion()}, starts=tuple(starts))
        frames = synthetic.convert_to_frames(images, FPS)
        trajectories = {}
        for _, output in backend(config, map(FrameInput, frames)):
            for observation in output.observations:
                trajectory = trajectories.setdefault(observation.target, {})
                trajectory[observation.frame] = observation.box
        return trajectories

    return collect_trajectories


def generate_images(frame_count, *vans, get_gain=lambda index: 1.0, shadows=False):
    """Yield noisy images of `vans`, each a function from a frame index to a box."""
    noise_shape = (7, *BACKGROUND.shape[:2], 1)
    noise = np.random.default_rng(0).normal(0, 4, noise_shape).astype(np.float32)
    for index in range(frame_count):
        image = BACKGROUND.copy()
        for get_box, color in zip(vans, [ORANGE, BLUE] * 3, strict=False):
            if shadows:
                x, y, w, h = map(round, get_box(index))
                shadow = image[y + h - 5 : y + h + 35, max(x, 0) : max(x + w + 30, 0)]
                shadow[:] = shadow * 0.72
            synthetic.draw_van(image, get_box(index), color)
        noisy_image = image * np.float32(get_gain(index)) + noise[index % len(noise)]
        yield np.clip(noisy_image, 0, 255).astype(np.uint8)


def create_van(start_x=-150, speed=12, y=220):
    """Return a function from a frame index to the box of a van at constant speed."""
    return lambda index: Box(start_x + speed * index, y, 84, 44)


def compute_mean_iou(trajectory, get_true_box):
    """Return the mean IoU over the frames in which the van is fully visible."""
    ious = [
        box.iou(get_true_box(index)) if box else 0
        for index, box in trajectory.items()
        if 0 < get_true_box(index).x < 550
    ]
    return np.mean(ious)


def test_a_van_is_confirmed_tracked_and_ended(track_images):
    (trajectory,) = track_images(generate_images(90, create_van(), shadows=True)).values()
    assert 6 < min(trajectory) < 16
    assert 60 < max(trajectory) < 76
    assert compute_mean_iou(trajectory, create_van()) > 0.75


def test_noise_flicker_and_illumination_changes_start_no_target(track_images):
    def get_gain(index):
        fade = 1 - index / 500
        flicker = 1 + 0.05 * (-1) ** index
        return fade * flicker * (0.6 if 100 < index < 150 else 1)

    assert track_images(generate_images(250, get_gain=get_gain)) == {}


def test_a_target_survives_an_illumination_change(track_images):
    images = generate_images(60, create_van(), get_gain=lambda index: 0.75 if index > 30 else 1)
    (trajectory,) = track_images(images).values()
    assert compute_mean_iou(trajectory, create_van()) > 0.7


@pytest.mark.parametrize("pixels_per_frame", [0.3, 2, 9])
def test_a_panning_camera_starts_no_target(track_images, pixels_per_frame):
    def pan_background(index):
        translation = np.float32([[1, 0, pixels_per_frame * max(index - 10, 0)], [0, 1, 0]])
        return cv2.warpAffine(BACKGROUND, translation, (640, 360), borderMode=cv2.BORDER_WRAP)

    assert track_images(map(pan_background, range(80))) == {}


def test_a_stationary_van_keeps_its_identity(track_images):
    def get_box(index):
        return create_van()(min(index, 30) + max(index - 630, 0))

    (trajectory,) = track_images(generate_images(650, get_box)).values()
    assert max(trajectory) == 649
    assert compute_mean_iou(trajectory, get_box) > 0.75


def test_an_object_in_the_first_frame_leaves_no_ghost(track_images):
    get_box = create_van(start_x=100, speed=6)
    trajectories = track_images(generate_images(60, get_box)).values()
    (final_box,) = (trajectory[59] for trajectory in trajectories if trajectory.get(59))
    assert final_box.iou(get_box(59)) > 0.7
    boxes = [box for trajectory in trajectories for box in trajectory.values() if box]
    assert len(boxes) < 65


def test_two_vans_keep_their_identities_through_a_merge(track_images):
    vans = create_van(speed=9), create_van(start_x=700, speed=-9, y=240)
    trajectories = track_images(generate_images(80, *vans)).values()
    ious = [[compute_mean_iou(trajectory, van) for van in vans] for trajectory in trajectories]
    assert sorted(np.argmax(ious, 1)) == [0, 1]
    assert np.max(ious, 1).min() > 0.65


def test_masks_min_size_and_max_targets_are_applied(track_images):
    vans = create_van(y=210), create_van(y=290)
    upper_mask = ((0, 0), (640, 0), (640, 275), (0, 275))
    (trajectory,) = track_images(generate_images(30, *vans), Motion(masks=(upper_mask,))).values()
    assert compute_mean_iou(trajectory, vans[1]) > 0.7
    assert track_images(generate_images(30, *vans), Motion(min_size=90)) == {}
    assert len(track_images(generate_images(30, *vans), Motion(max_targets=1))) == 1


def test_a_user_target_is_not_duplicated_and_keeps_its_name(track_images):
    vans = create_van(), create_van(start_x=-300, y=290)
    trajectories = track_images(generate_images(45, *vans), starts=[Start("1", vans[0](14), 14)])
    assert trajectories["1"][44].iou(vans[0](44)) > 0.7
    assert len([trajectory for trajectory in trajectories.values() if trajectory.get(44)]) == 2


def test_a_user_target_is_not_duplicated_after_an_occlusion(street_video):
    observations = list(followspot.track(street_video, [synthetic.get_van_box(0)], auto="motion"))
    targets_on_van = {
        observation.target
        for observation in observations[-100:]
        if observation.box and observation.box.iou(synthetic.get_van_box(observation.time)) > 0.3
    }
    assert targets_on_van == {"1"}


def test_motion_counts_the_people_in_a_real_scene(data_directory, backend):
    line = Line(name="middle", points=((384, 0), (384, 576)))
    recording = Recording((data_directory / "eval/scenes/PETS09-S2L1/video.mp4",))
    steps = SourceLoop(Task("pets", recording, operators=(Motion(), line))).run_steps(backend)
    events = [event for step, _ in islice(steps, 400) for event in step.events]
    counts = Counter(event.detail for event in events if event.type == "crossed")
    assert dict(counts) == pytest.approx({"rightward": 6, "leftward": 8}, abs=1)
