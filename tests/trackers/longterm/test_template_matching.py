"""Template matching between the network searches of `longterm`."""

import pytest

from followspot import Box, Start, Tracker
from followspot.operators.sources import synthetic
from followspot.operators.sources.synthetic import ORANGE
from followspot.trackers.base import Scene
from tests.helpers.video_factory import draw_scene


@pytest.mark.parametrize(("fps", "max_search_count"), [(25, 5), (10, 8), (6, 7), (4, 8)])
def test_steady_target_skips_searches_unless_the_frame_rate_is_low(model, fps, max_search_count):
    scene = Scene.from_starts([Start("van", synthetic.get_van_box(0))])
    search_count = 0
    for frame in synthetic.convert_to_frames(synthetic.generate_street(fps, min(25 / fps, 2)), fps):
        ((observation,),) = model.step([(scene, frame)])
        assert observation.box.iou(synthetic.get_van_box(frame.time)) > 0.85
        # Template matching does not update `seen_at`.
        if frame.index > 0 and scene.targets["van"].seen_at == frame.time:
            search_count += 1
    assert max_search_count - 3 < search_count <= max_search_count


def test_target_that_disappears_between_searches_is_lost_in_that_frame():
    box = Box(100, 220, 84, 44)
    image = draw_scene((box, ORANGE))
    tracker = Tracker(fps=100)
    tracker.add(image, box)
    assert [tracker.update(image)[0].state for _ in range(3)] == ["tracking"] * 3
    assert tracker.update(draw_scene())[0].state == "lost"
