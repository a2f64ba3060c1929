"""Identity-aware metrics of multi-object tracking: HOTA and IDF1.

HOTA follows Luiten et al., "HOTA: A Higher Order Metric for Evaluating Multi-Object Tracking"
(2021), and IDF1 follows Ristani et al., "Performance Measures and a Data Set for Multi-Target,
Multi-Camera Tracking" (2016).
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.sparse import coo_array, csgraph

from followspot.io.number_table import NumberTable
from followspot.trackers.labels import LabelledTrack

HOTA_IOU_THRESHOLDS = np.arange(1, 20) / 20
MATCH_IOU_THRESHOLD = 0.5
_EPSILON = 1e-9

type Indices = NDArray[np.int64]


class BoxTable(NamedTuple):
    """The boxes of several tracks, ordered by frame."""

    frames: Indices  # (N,)
    track_indices: Indices  # (N,)
    boxes: NumberTable
    """(N, 4): x, y, width and height."""

    @classmethod
    def from_tracks(cls, tracks: Sequence[LabelledTrack]) -> "BoxTable":
        frames = np.concatenate([np.zeros(0, np.int64), *(track.frames for track in tracks)])
        track_indices = np.repeat(np.arange(len(tracks)), [len(track.frames) for track in tracks])
        boxes = np.concatenate([np.zeros((0, 4)), *(track.boxes for track in tracks)])
        return cls(frames, track_indices, boxes).select_rows(np.argsort(frames, kind="stable"))

    def select_rows(self, selection: Indices | NDArray[np.bool_]) -> "BoxTable":
        return BoxTable(
            self.frames[selection], self.track_indices[selection], self.boxes[selection]
        )

    def find_frame_rows(self, frame: int) -> slice:
        return slice(*np.searchsorted(self.frames, [frame, frame + 1]))


class _FrameOverlaps(NamedTuple):
    """The pairs of a labelled and a reported box that overlap in one frame."""

    label_box_indices: Indices
    result_box_indices: Indices
    """Indices among the frame's boxes."""
    ious: NumberTable
    iou_fractions: NumberTable
    """Each IoU over the total of all the pairs that have either of its boxes."""
    track_pairs: Indices
    """(N, 2): the indices of the labelled and of the reported track."""


def remove_ignored_matches(results: BoxTable, labels: BoxTable, ignored: BoxTable) -> BoxTable:
    """Return `results` without the boxes that match an `ignored` box, as MOTChallenge does."""
    is_kept = np.ones(len(results.frames), bool)
    for frame in np.intersect1d(results.frames, ignored.frames).tolist():
        rows = results.find_frame_rows(frame)
        label_boxes = labels.boxes[labels.find_frame_rows(frame)]
        ignored_boxes = ignored.boxes[ignored.find_frame_rows(frame)]
        ious = _compute_iou_matrix(results.boxes[rows], np.vstack([label_boxes, ignored_boxes]))
        ious[ious < MATCH_IOU_THRESHOLD] = 0
        box_indices, columns = linear_sum_assignment(ious, maximize=True)
        is_ignored = (ious[box_indices, columns] > 0) & (columns >= len(label_boxes))
        is_kept[rows.start + box_indices[is_ignored]] = False
    return results.select_rows(is_kept)


def compute_identity_metrics(labels: BoxTable, results: BoxTable) -> dict[str, float]:
    """Return `hota`, its `detection_accuracy` and `association_accuracy`, and `idf1`."""
    frames = list(_find_overlaps(labels, results))
    if not frames:
        return dict.fromkeys(("hota", "detection_accuracy", "association_accuracy", "idf1"), 0.0)
    # Only the pairs of tracks that ever overlap are held, so memory is linear in the frames.
    track_pairs, pair_indices = np.unique(
        np.concatenate([frame.track_pairs for frame in frames]), axis=0, return_inverse=True
    )
    pair_box_counts = (
        np.bincount(labels.track_indices)[track_pairs[:, 0]]
        + np.bincount(results.track_indices)[track_pairs[:, 1]]
    )
    ious = np.concatenate([frame.ious for frame in frames])
    soft_counts = np.bincount(
        pair_indices, np.concatenate([frame.iou_fractions for frame in frames])
    )
    alignments = soft_counts / (pair_box_counts - soft_counts)
    is_matched = _match_frames(frames, alignments[pair_indices] * ious)

    box_count = len(labels.frames) + len(results.frames)
    accuracies = []
    for threshold in HOTA_IOU_THRESHOLDS:
        is_true = is_matched & (ious >= threshold - _EPSILON)
        counts = np.bincount(pair_indices[is_true], minlength=len(track_pairs))
        true_count = int(counts.sum())
        association_accuracy = (counts**2 / (pair_box_counts - counts)).sum() / max(true_count, 1)
        accuracies.append((true_count / (box_count - true_count), association_accuracy))
    detection_accuracies, association_accuracies = np.transpose(accuracies)
    overlap_counts = np.bincount(pair_indices, ious >= MATCH_IOU_THRESHOLD)
    return {
        "hota": float(np.sqrt(detection_accuracies * association_accuracies).mean()),
        "detection_accuracy": float(detection_accuracies.mean()),
        "association_accuracy": float(association_accuracies.mean()),
        "idf1": 2 * _count_identity_matches(track_pairs, overlap_counts) / box_count,
    }


def _compute_iou_matrix(first: NumberTable, second: NumberTable) -> NumberTable:
    starts = np.maximum(first[:, None, :2], second[:, :2])
    ends = (first[:, None, :2] + first[:, None, 2:]).clip(max=second[:, :2] + second[:, 2:])
    intersections = np.maximum(ends - starts, 0).prod(2)
    unions = first[:, None, 2:].prod(2) + second[:, 2:].prod(1) - intersections
    return np.asarray(intersections / np.maximum(unions, _EPSILON))


def _find_overlaps(labels: BoxTable, results: BoxTable) -> Iterator[_FrameOverlaps]:
    for frame in np.intersect1d(labels.frames, results.frames).tolist():
        label_rows = labels.find_frame_rows(frame)
        result_rows = results.find_frame_rows(frame)
        matrix = _compute_iou_matrix(labels.boxes[label_rows], results.boxes[result_rows])
        rows, columns = np.nonzero(matrix)
        if len(rows):
            ious = matrix[rows, columns]
            iou_fractions = ious / (matrix.sum(1)[rows] + matrix.sum(0)[columns] - ious)
            track_pairs = np.column_stack(
                [
                    labels.track_indices[label_rows][rows],
                    results.track_indices[result_rows][columns],
                ]
            )
            yield _FrameOverlaps(rows, columns, ious, iou_fractions, track_pairs)


def _match_frames(frames: list[_FrameOverlaps], scores: NumberTable) -> NDArray[np.bool_]:
    """Return which overlaps are in the one-to-one matching with each frame's best total score."""
    boundaries = np.cumsum([len(frame.ious) for frame in frames])[:-1]
    selections = []
    for frame, frame_scores in zip(frames, np.split(scores, boundaries), strict=True):
        box_indices = (frame.label_box_indices, frame.result_box_indices)
        matrix = np.zeros((frame.label_box_indices.max() + 1, frame.result_box_indices.max() + 1))
        matrix[box_indices] = frame_scores
        is_assigned = np.zeros(matrix.shape, bool)
        is_assigned[linear_sum_assignment(matrix, maximize=True)] = True
        selections.append(is_assigned[box_indices])
    return np.concatenate(selections)


def _count_identity_matches(track_pairs: Indices, overlap_counts: NDArray[np.number]) -> float:
    """Return the highest total of `overlap_counts` over one-to-one matchings of the tracks."""
    label_count, result_count = track_pairs.max(0) + 1
    # Each labelled track also gets a dummy column, so that a full matching exists. The
    # solver treats a zero as no edge, so every weight is raised by 1.
    label_indices = np.arange(label_count)
    rows = np.concatenate([track_pairs[:, 0], label_indices])
    columns = np.concatenate([track_pairs[:, 1], result_count + label_indices])
    weights = np.concatenate([overlap_counts, np.zeros(label_count)]) + 1
    matrix = coo_array((weights, (rows, columns))).tocsr()
    matching = csgraph.min_weight_full_bipartite_matching(matrix, maximize=True)
    return float(matrix[matching].sum() - label_count)
