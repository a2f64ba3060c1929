"""ADNet's action labels."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from followspot import Box
from followspot.trackers.online.actions import compute_action_labels


@given(
    x=st.floats(-9, 9),
    y=st.floats(-9, 9),
    width=st.floats(10, 90),
    height=st.floats(10, 90),
    target_scale=st.floats(0.8, 1.25),
)
def test_action_label_gives_the_highest_iou(x, y, width, height, target_scale):
    target_box = Box.around(0, 0, width * target_scale, height * target_scale)
    dx = max(1, 0.03 * width)
    dy = max(1, 0.03 * height)
    action_results = [
        *(Box.around(x + steps * dx, y, width, height) for steps in (-1, -2, 1, 2)),
        *(Box.around(x, y + steps * dy, width, height) for steps in (-1, -2, 1, 2)),
        *(Box.around(x, y, width * scale, height * scale) for scale in (1, 0.97, 1.03)),
    ]
    label = compute_action_labels(
        torch.tensor([x, y, width, height]), torch.tensor([0, 0, target_box.w, target_box.h])
    )
    max_iou = max(map(target_box.iou, action_results))
    assert target_box.iou(action_results[label]) == pytest.approx(max_iou, abs=1e-5)
