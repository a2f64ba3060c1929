"""One-pass metrics: OTB success and precision, long-term F, false reports and calibration."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from followspot.io.number_table import NumberTable
from followspot.trackers.evaluation.protocol import Trial
from followspot.types import Box, Observation

IOU_THRESHOLDS = np.linspace(0, 1, 21)
PIXEL_THRESHOLDS = np.arange(51)
PRECISION_PIXELS = 20
ON_TARGET_IOU = 0.5
"""A score estimates the probability that the reported box's IoU exceeds this."""
SCORE_BIN_COUNT = 10


class TrialResult(NamedTuple):
    """One trial's results. Each array has an element for each scored frame."""

    visible: NDArray[Any]
    """Whether the ground truth has a box."""
    reported: NDArray[Any]
    """Whether the tracker reported a box."""
    iou: NumberTable
    """0 unless there are both boxes."""
    center_error: NumberTable
    """In pixels. Infinite unless there are both boxes."""
    score: NumberTable

    def compute_success_curve(self) -> NumberTable:
        """Return the fraction of visible frames above each of IOU_THRESHOLDS."""
        return np.asarray((self.iou[self.visible, None] > IOU_THRESHOLDS).mean(0))

    def compute_precision_curve(self) -> NumberTable:
        """Return the fraction of visible frames within each of PIXEL_THRESHOLDS."""
        return np.asarray((self.center_error[self.visible, None] <= PIXEL_THRESHOLDS).mean(0))


class ReliabilityCurve(NamedTuple):
    """Each array has an element for each score bin that contains a reported box."""

    mean_scores: NumberTable
    accuracies: NumberTable
    """The fraction of the bin's boxes whose IoU exceeds ON_TARGET_IOU."""
    box_fractions: NumberTable
    """The bin's fraction of all reported boxes."""


def compare_with_labels(
    trials: Sequence[Trial], observations: Iterable[Observation]
) -> list[TrialResult]:
    """Return each trial's results, given the tracker's `observations` for their sequence."""
    reports = {(row.target, row.frame): row for row in observations if row.box}
    return [_score_trial(trial, reports) for trial in trials]


def _score_trial(trial: Trial, reports: dict[tuple[str, int], Observation]) -> TrialResult:
    frame_count = len(trial.frames)
    result = TrialResult(
        visible=~np.isnan(trial.boxes[:, 0]),
        reported=np.zeros(frame_count, np.bool_),
        iou=np.zeros(frame_count),
        center_error=np.full(frame_count, np.inf),
        score=np.zeros(frame_count),
    )
    for index, frame_index in enumerate(trial.frames.tolist()):
        report = reports.get((trial.start.target, frame_index))
        if report is None or report.box is None:
            continue
        result.reported[index] = True
        result.score[index] = report.score
        if result.visible[index]:
            truth = Box(*trial.boxes[index].tolist())
            result.iou[index] = report.box.iou(truth)
            result.center_error[index] = np.hypot(*np.subtract(report.box.centre, truth.centre))
    return result


def summarize_results(results: Sequence[TrialResult]) -> dict[str, float]:
    """Return the metrics as means over targets. F uses the mean precision and the mean recall."""
    precision = np.mean(
        [result.iou[result.reported].mean() if result.reported.any() else 0 for result in results]
    )
    recall = np.mean([result.iou[result.visible].mean() for result in results])
    metrics = {
        "auc": np.mean([result.compute_success_curve() for result in results]),
        "precision": np.mean(
            [result.compute_precision_curve()[PRECISION_PIXELS] for result in results]
        ),
        "f": 2 * precision * recall / (precision + recall) if recall else 0,
    }
    false_report_rates = [
        result.reported[~result.visible].mean() for result in results if not result.visible.all()
    ]
    if false_report_rates:
        metrics["false_report"] = np.mean(false_report_rates)
    curve = compute_reliability_curve(results)
    metrics["calibration_error"] = curve.box_fractions @ np.abs(
        curve.mean_scores - curve.accuracies
    )
    rounded = {name: round(float(value), 3) for name, value in metrics.items()}
    return {"targets": len(results)} | rounded


def compute_reliability_curve(results: Sequence[TrialResult]) -> ReliabilityCurve:
    """Bin the reported boxes by score, and compare each bin's score with its accuracy."""
    scores = np.concatenate([result.score[result.reported] for result in results])
    is_on_target = np.concatenate(
        [result.iou[result.reported] > ON_TARGET_IOU for result in results]
    )
    bins = np.minimum(scores * SCORE_BIN_COUNT, SCORE_BIN_COUNT - 1).astype(int)
    # Renumber the bins without the empty ones.
    _, bins = np.unique(bins, return_inverse=True)
    counts = np.bincount(bins)
    return ReliabilityCurve(
        mean_scores=np.bincount(bins, scores) / counts,
        accuracies=np.bincount(bins, is_on_target) / counts,
        box_fractions=counts / len(scores),
    )
