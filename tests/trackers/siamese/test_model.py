"""Behavior that all the Siamese trackers share."""

import msgpack
import numpy as np
import pytest

from followspot import Box, Tracker, checkpoint
from followspot.operators.sources.synthetic import ORANGE
from followspot.trackers.siamese.model import SiameseTarget
from tests.helpers.video_factory import draw_scene

pytestmark = pytest.mark.usefixtures("shared_engines")

RECORD_EXTENSION_CODE = 3


@pytest.mark.parametrize("name", ["siamfc", "siamfc-memory", "siamdw", "siamrpn"])
def test_redetection_can_be_enabled(name):
    initial_box = Box(60, 220, 84, 44)
    distant_box = Box(480, 280, 84, 44)
    short_term_tracker = Tracker(name)
    redetecting_tracker = Tracker(name, redetect=True)
    black_image = np.zeros((360, 640, 3), np.uint8)
    for tracker in (short_term_tracker, redetecting_tracker):
        tracker.add(draw_scene((initial_box, ORANGE)), initial_box)
    assert short_term_tracker.update(black_image)[0].state == "tracking"
    assert redetecting_tracker.update(black_image)[0].state == "lost"

    for _ in range(4):
        (observation,) = redetecting_tracker.update(draw_scene((distant_box, ORANGE)))
    assert observation.box.iou(distant_box) > 0.6


@pytest.mark.parametrize(
    ("stored_fields", "expected_aspect", "expected_correction"),
    [
        ({"trim": (0.9, 1.1), "first_aspect": 1.5}, 1.5, (0.9, 1.1)),
        ({"trim": (1.0, 1.0), "first_aspect": None}, 2.0, (1.0, 1.0)),
        ({}, 2.0, (1.0, 1.0)),
    ],
)
def test_version_1_target_is_upgraded(stored_fields, expected_aspect, expected_correction):
    fields = {"name": "van", "x": 50.0, "y": 50.0, "w": 40.0, "h": 20.0, "seen_at": 0.0}
    fields |= {"exemplar": np.zeros(1, np.float32), "memory": [], **stored_fields}
    record = msgpack.ExtType(RECORD_EXTENSION_CODE, checkpoint.dumps(["siamese.target", fields]))
    target = checkpoint.loads(msgpack.packb(record))
    assert isinstance(target, SiameseTarget)
    assert target.initial_aspect == expected_aspect
    assert target.size_correction == expected_correction
