"""SiamFC weights files that lack the scale search's graph still track."""

import pytest

from followspot import Tracker
from followspot.operators.sources import synthetic
from followspot.trackers.inference.loading import read_weights
from followspot.trackers.settings import Settings

pytestmark = pytest.mark.usefixtures("shared_engines")


def track_van(tracker):
    """Return the van's box after a few frames."""
    first_image, *images = synthetic.generate_street(seconds=0.2)
    tracker.add(first_image, synthetic.get_van_box(0))
    for image in images:
        (observation,) = tracker.update(image)
    return observation.box


def test_emulated_graph_gives_the_same_trajectory(tmp_path):
    older_weights = read_weights(Settings("siamfc"))
    del older_weights.graphs["look@127"]
    weights_path = tmp_path / "older.safetensors"
    older_weights.write(weights_path)
    expected_box = track_van(Tracker("siamfc"))
    assert track_van(Tracker("siamfc", weights=weights_path)).iou(expected_box) > 0.93
