"""Estimation and removal of the first frame's box error."""

import numpy as np
import pytest

from followspot.trackers.common.box_bias import (
    estimate_box_bias,
    estimate_size_correction,
    remove_box_bias,
)

TRUE_BOX = np.array([100.0, 50.0, 40.0, 20.0])
PREDICTED_BOX = np.array([104.0, 49.0, 44.0, 19.0])


def test_removing_the_bias_recovers_the_true_box():
    bias = estimate_box_bias(PREDICTED_BOX, TRUE_BOX, max_error=0.2)
    assert remove_box_bias(PREDICTED_BOX, bias) == pytest.approx(tuple(TRUE_BOX))


def test_bias_is_the_clipped_median_over_views():
    predicted_boxes = np.array([PREDICTED_BOX, 3 * PREDICTED_BOX, PREDICTED_BOX])
    bias = estimate_box_bias(predicted_boxes, np.array([TRUE_BOX] * 3), max_error=0.08)
    assert bias == pytest.approx([0.08, -0.05, 0.08, np.log(0.95)])


def test_size_correction_is_the_clipped_ratio():
    assert estimate_size_correction([50, 5], [40, 20], 0.6, 1.6) == pytest.approx((0.8, 1.6))
