"""How `longterm` batches and limits its inference requests."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from followspot import Box, Start
from followspot.frame import Frame
from followspot.operators.sources import synthetic
from followspot.operators.sources.synthetic import ORANGE
from followspot.trackers.base import Scene
from followspot.trackers.common import redetection
from followspot.trackers.longterm import schedule
from followspot.types import create_numbered_starts
from tests.helpers.video_factory import draw_scene

START_BOX = Box(100, 220, 84, 44)
BLACK_IMAGE = np.zeros((360, 640, 3), np.uint8)


def record_engine_calls(model, monkeypatch):
    """Return a list that receives the requests of each call, which is one GPU synchronization."""
    calls = []
    run_requests = model.engine.run_requests

    def record_and_run(requests):
        calls.append(requests)
        return run_requests(requests)

    monkeypatch.setattr(model.engine, "run_requests", record_and_run)
    return calls


def test_steady_new_and_lost_targets_share_one_engine_call(model, monkeypatch):
    images = [draw_scene((START_BOX._replace(x=100 + 3 * index), ORANGE)) for index in range(4)]
    frames = list(synthetic.convert_to_frames(images, fps=4))
    black_frames = list(synthetic.convert_to_frames([BLACK_IMAGE] * 4, fps=4))
    steady_scene = Scene.from_starts(create_numbered_starts([START_BOX], 0))
    new_scene = Scene.from_starts(create_numbered_starts([START_BOX], 2))
    lost_scene = Scene.from_starts(create_numbered_starts([START_BOX], 0))
    *earlier_batches, last_batch = (
        [(steady_scene, frame), (new_scene, frame), (lost_scene, lost_scene_frame)]
        for frame, lost_scene_frame in zip(frames, [frames[0], *black_frames[1:]], strict=True)
    )
    for batch in earlier_batches:
        model.step(batch)
    calls = record_engine_calls(model, monkeypatch)
    states = [observation.state for (observation,) in model.step(last_batch)]
    assert states == ["tracking", "tracking", "lost"]
    methods = [[request.method for request in requests] for requests in calls]
    assert methods == [["search_candidates", "search_candidates", "scan_tiles"]]


def test_fifty_lost_targets_share_a_fixed_budget(model, monkeypatch):
    boxes = [Box(12 * index, 40 + 5 * index, 20 + index, 30) for index in range(50)]
    frames = list(synthetic.convert_to_frames([draw_scene()] + [BLACK_IMAGE] * 60))
    scene = Scene.from_starts(create_numbered_starts(boxes, 0))
    for frame in frames[:2]:
        model.step([(scene, frame)])
    calls = record_engine_calls(model, monkeypatch)
    max_window_count = (
        redetection.MAX_TILES_PER_FRAME
        # Each local search may come with a second one, at the target's hint or anchor.
        + 2 * redetection.MAX_LOCAL_SEARCHES_PER_FRAME
        + redetection.MAX_PROPOSALS_PER_FRAME
    )
    window_counts = []
    for frame in frames[2:]:
        calls.clear()
        assert {observation.state for observation in model.step([(scene, frame)])[0]} == {"lost"}
        window_counts.append(count_windows(calls))
    assert max(window_counts) <= max_window_count
    # Three frames are longer than one search period.
    assert sliding_window_view(window_counts, 3).any(1).all()
    assert all(target.last_search_time > 0 for target in scene.targets.values())


def test_batched_scenes_get_the_same_results_as_separate_ones(model):
    boxes = [synthetic.get_van_box(0), synthetic.KIOSK]
    scene_starts = [create_numbered_starts(boxes[:count], 0) for count in (1, 2, 1)]
    batched_scenes = [Scene.from_starts(starts) for starts in scene_starts]
    separate_scenes = [Scene.from_starts(starts) for starts in scene_starts]
    for frame in synthetic.convert_to_frames(synthetic.generate_street(fps=5), 5):
        expected = [model.step([(scene, frame)])[0] for scene in separate_scenes]
        assert model.step([(scene, frame) for scene in batched_scenes]) == expected


def count_windows(calls):
    return sum(len(request.windows) for requests in calls for request in requests)


@pytest.mark.parametrize("fps", [2, 25])
def test_parked_target_needs_no_inference_until_its_pixels_change(model, monkeypatch, fps):
    parked_image = draw_scene((START_BOX, ORANGE))
    moved_box = START_BOX._replace(x=112)
    images = [parked_image] * (4 * fps) + [draw_scene((moved_box, ORANGE))]
    *parked_frames, moved_frame = synthetic.convert_to_frames(images, fps)
    scene = Scene.from_starts(create_numbered_starts([START_BOX], 0))
    for frame in parked_frames[:2]:
        model.step([(scene, frame)])
    calls = record_engine_calls(model, monkeypatch)
    for frame in parked_frames[2:]:
        ((observation,),) = model.step([(scene, frame)])
        assert observation.box.iou(START_BOX) > 0.9
    assert count_windows(calls) == 0
    ((observation,),) = model.step([(scene, moved_frame)])
    assert observation.box.iou(moved_box) > 0.85


def test_search_for_a_lost_target_gets_cheaper_with_time(model, monkeypatch):
    scene = Scene.from_starts(create_numbered_starts([START_BOX], 0))
    image = draw_scene((START_BOX, ORANGE))
    model.step([(scene, Frame(0, 0.0, (image,)))])
    calls = record_engine_calls(model, monkeypatch)
    window_counts = []
    for start_index in (1, 50, 2000):
        calls.clear()
        for index in range(start_index, start_index + 9):
            model.step([(scene, Frame(index, index / 25, (BLACK_IMAGE,)))])
        window_counts.append(count_windows(calls))
    assert window_counts[0] > 2 * window_counts[1] > 2 * window_counts[2] > 0
    for index in range(2009, 2019):
        ((observation,),) = model.step([(scene, Frame(index, index / 25, (image,)))])
    assert observation.box.iou(START_BOX) > 0.8


def test_targets_that_were_lost_at_different_times_share_their_scans(model, monkeypatch):
    boxes = [START_BOX._replace(x=20 + 120 * index) for index in range(5)]
    scene = Scene.from_starts(create_numbered_starts(boxes, 0))
    images = [draw_scene(*((box, ORANGE) for box in boxes[index:])) for index in range(5)]
    frames = list(synthetic.convert_to_frames(images + [BLACK_IMAGE] * 95, fps=25))
    for frame in frames[:50]:
        model.step([(scene, frame)])
    calls = record_engine_calls(model, monkeypatch)
    for frame in frames[50:]:
        model.step([(scene, frame)])
    scan_count = sum(request.method == "scan_tiles" for requests in calls for request in requests)
    assert 10 < scan_count <= 2 / schedule.SEARCH_PERIOD_SECONDS + 1


def test_lost_automatic_target_gets_no_scan(model, monkeypatch):
    first_frame, *frames = synthetic.convert_to_frames(
        [draw_scene((START_BOX, ORANGE))] + [BLACK_IMAGE] * 3
    )
    scene = Scene()
    model.add(scene, first_frame, [Start("van", START_BOX)])
    scene.targets["van"].rank = -1
    calls = record_engine_calls(model, monkeypatch)
    for frame in frames:
        model.step([(scene, frame)])
    assert {request.method for requests in calls for request in requests} == {"search_candidates"}


def test_target_keeps_its_state_when_it_moves_between_scenes(model):
    first_frame, *frames = synthetic.convert_to_frames(synthetic.generate_street(5, 2), 5)
    van_start = Start("van", synthetic.get_van_box(0))
    fixed_scene = Scene()
    source_scene = Scene()
    model.add(fixed_scene, first_frame, [van_start])
    model.add(source_scene, first_frame, [Start("kiosk", synthetic.KIOSK), van_start])
    for frame in frames:
        destination_scene = Scene(change_detector=source_scene.change_detector)
        destination_scene.targets["van"] = source_scene.targets.pop("van")
        assert model.step([(destination_scene, frame)]) == model.step([(fixed_scene, frame)])
        source_scene = destination_scene


def test_scan_skips_the_tiles_that_have_not_changed(model, monkeypatch):
    """The van disappears from a static scene, and later appears at its other end."""
    return_box = START_BOX._replace(x=530)
    images = [draw_scene((START_BOX, ORANGE))] * 2 + [draw_scene()] * 14
    images += [draw_scene((return_box, ORANGE))] * 14
    scene = Scene.from_starts(create_numbered_starts([START_BOX], 0))
    calls = record_engine_calls(model, monkeypatch)
    frames = list(synthetic.convert_to_frames(images, fps=10))
    for frame in frames[:16]:
        model.step([(scene, frame)])
    tiles = [
        Box.around(window.x, window.y, window.side, window.side)
        for requests in calls
        for request in requests
        if request.method == "scan_tiles"
        for window in request.windows
    ]
    assert 0 < len(tiles) < scene.scanned_tile_count
    assert all(tile.overlap(START_BOX) for tile in tiles)
    for frame in frames[16:]:
        ((observation,),) = model.step([(scene, frame)])
    assert observation.box.iou(return_box) > 0.7
