"""The short-term memory of `siamfc-memory` follows its paper's equations."""

import numpy as np
import pytest

from followspot import Start
from followspot.operators.sources import synthetic
from followspot.trackers.base import Scene
from followspot.trackers.loading import load_model
from followspot.trackers.settings import Settings
from followspot.trackers.siamese.fc_model import compute_memory_confidence
from followspot.trackers.siamese.geometry import SEARCH_SIZE
from followspot.trackers.siamese.model import SiameseRegion, create_window

pytestmark = pytest.mark.usefixtures("shared_engines")


def test_memory_confidence_is_the_squared_normalized_peak():
    assert [compute_memory_confidence(peak) for peak in (-1, 5, 12)] == [0, 0.25, 1]


def test_final_response_blends_the_exemplar_with_three_frames():
    model = load_model(Settings("siamfc-memory", "cpu"))
    scene = Scene.from_starts([Start("van", synthetic.get_van_box(0))])
    for frame in synthetic.convert_to_frames(synthetic.generate_street(seconds=0.2)):
        model.step([(scene, frame)])
    van = scene.targets["van"]
    assert len(van.memory) == 3

    window = create_window(SiameseRegion(van, frame, van.x, van.y, van.w, van.h))
    responses = model.compute_responses([van], [window], SEARCH_SIZE)
    memory = np.array(van.memory)
    memory_maps, _ = model.engine.run_on_windows(
        "match_exemplars", [window] * 3, SEARCH_SIZE, memory, memory
    )
    expected = 0.85 * responses.exemplar[0] + 0.15 * memory_maps.mean(0)
    np.testing.assert_allclose(responses.final[0], expected, atol=1e-3)
