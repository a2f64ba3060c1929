"""The motion network on the changed regions of an image."""

from types import SimpleNamespace

import numpy as np

from followspot import Box
from followspot.operators.detection.background import Background
from followspot.operators.detection.motion_images import downsample_frame
from followspot.operators.detection.motion_proposals import load_motion_network, propose_boxes
from followspot.operators.sources import synthetic
from followspot.trackers.inference.loading import TRAINED_DIRECTORY
from tests.helpers.finders import BACKGROUND, draw_van_image


def test_changed_regions_give_the_boxes_of_the_whole_image_at_a_lower_cost():
    images = [BACKGROUND]
    for dx in (0, 8):
        images.append(draw_van_image(Box(40 + dx, 200, 84, 44)))
        synthetic.draw_van(images[-1], Box(540 + dx, 300, 84, 44), synthetic.BLUE)
    background, previous, current = map(downsample_frame, synthetic.convert_to_frames(images, 10))
    empty_mask = np.zeros(current.shape[1:], np.uint8)
    comparison = Background.from_image(background, 0).compare_image(current, empty_mask)
    network = load_motion_network(TRAINED_DIRECTORY / "motion.safetensors")
    input_sizes = []

    def run_network(names, inputs):
        input_sizes.append(inputs["input0"].size)
        return network.run(names, inputs)

    def find_boxes(mask):
        input_sizes.clear()
        session = SimpleNamespace(run=run_network)
        boxes = propose_boxes(session, current, background, previous, mask, lambda *_: True).boxes
        return boxes[boxes[:, 0].argsort()], sum(input_sizes)

    expected_boxes, whole_size = find_boxes(empty_mask + 1)
    boxes, size = find_boxes(comparison.foreground_mask)
    assert len(boxes) == 2
    np.testing.assert_allclose(boxes, expected_boxes, atol=1.5)
    assert size < whole_size / 2
