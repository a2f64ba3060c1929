"""The metrics, on cases that are small enough to compute by hand."""

import numpy as np

from followspot import Box, Observation, Start
from followspot.trackers.evaluation import metrics, restarts
from followspot.trackers.evaluation.protocol import Trial


def test_one_pass_metrics():
    """IoUs of 1 and 1/3, then a miss; then one false report in two absent frames."""
    truth = Box(0, 0, 100, 100)
    trial = Trial(Start("a", truth), np.arange(5), np.array([truth] * 3 + [[np.nan] * 4] * 2))
    boxes = [truth, truth._replace(x=50), None, truth, None]
    observations = [Observation(index, index, "a", box, 0.9) for index, box in enumerate(boxes)]
    assert metrics.summarize_results(metrics.compare_with_labels([trial], observations)) == {
        "targets": 1,
        "auc": round((20 + 7 + 0) / 63, 3),
        "precision": 0.333,
        "f": round(4 / 9, 3),
        "false_report": 0.5,
        "calibration_error": round(0.9 - 1 / 3, 3),
    }


def test_supervised_metrics():
    """The last run ends with its video, before the shortest length that the EAO covers."""
    all_runs = [
        restarts.Run([0.6] * 50 + [0], has_failed=True),
        restarts.Run([0.8] * 400, has_failed=False),
        restarts.Run([0.5] * 49, has_failed=False),
    ]
    assert restarts.summarize_runs(all_runs) == {
        "failures": 1,
        "accuracy": round((0.6 * 41 + 0.8 * 391 + 0.5 * 40) / 472, 3),
        "robustness": 0.2,
        "eao": round(np.mean([(30 / length + 0.8) / 2 for length in range(100, 357)]), 3),
    }
