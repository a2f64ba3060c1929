"""HOTA, IDF1 and the comparison of line crossings, on cases that can be computed by hand."""

import numpy as np
import pytest

from followspot.errors import InputError
from followspot.trackers.evaluation import crossings, hota
from followspot.trackers.evaluation.crossings import Segment
from followspot.trackers.labels import LabelledTrack

GATE = Segment(100, 0, 100, 200)


def create_track(xs, y=50, first_frame=0):
    """Return a track of 20x20 boxes whose centers are at `xs`."""
    boxes = np.array([[x - 10, y, 20, 20] for x in xs], float)
    return LabelledTrack("", first_frame + np.arange(len(boxes)), boxes, np.ones(len(boxes)))


def create_table(*tracks):
    return hota.BoxTable.from_tracks(tracks)


def count_gate_crossings(labelled_track, *reported_tracks, line=GATE):
    """Return (labelled, reported, matched) by direction, at 10 fps."""
    tables = create_table(labelled_track), create_table(*reported_tracks)
    return {item.direction: item[2:] for item in crossings.count_crossings(*tables, [line], 10)}


def test_an_identity_switch_lowers_only_the_association_accuracy():
    labels = create_table(create_track([50] * 10))
    results = create_table(create_track([50] * 5), create_track([50] * 5, first_frame=5))
    assert hota.compute_identity_metrics(labels, results) == pytest.approx(
        {"hota": 0.5**0.5, "detection_accuracy": 1, "association_accuracy": 0.5, "idf1": 0.5}
    )


def test_hota_is_a_mean_over_iou_thresholds():
    labels = create_table(create_track([50] * 10))
    # An IoU of 15 / 25 passes 12 of the 19 thresholds.
    metrics = hota.compute_identity_metrics(labels, create_table(create_track([55] * 10)))
    assert (metrics["hota"], metrics["idf1"]) == pytest.approx((12 / 19, 1))
    assert hota.compute_identity_metrics(labels, create_table())["hota"] == 0


def test_metrics_are_symmetric_and_independent_of_track_order():
    rng = np.random.default_rng(0)
    labels, results = (
        [create_track(50 + rng.normal(0, 5, 30).cumsum(), first_frame=start) for start in starts]
        for starts in ((0, 3, 9), (0, 1, 5, 20))
    )
    expected = hota.compute_identity_metrics(create_table(*labels), create_table(*results))
    actual = hota.compute_identity_metrics(create_table(*results[::-1]), create_table(*labels))
    assert 0 < expected["hota"] < 1
    assert actual == pytest.approx(expected)


def test_a_box_on_an_ignored_object_is_not_scored():
    labels = create_table(create_track([50] * 4))
    results = create_table(create_track([50] * 4), create_track([150] * 4))
    kept = hota.remove_ignored_matches(results, labels, create_table(create_track([152] * 3)))
    assert kept.frames[kept.track_indices == 1].tolist() == [3]
    assert (kept.track_indices == 0).sum() == 4


def test_a_crossing_matches_only_nearby_in_time_position_and_direction():
    xs = range(60, 140, 8)
    labels = create_track(xs)
    assert count_gate_crossings(labels, labels, labels)["rightward"] == (1, 2, 1)
    assert count_gate_crossings(labels, create_track(xs, first_frame=10))["rightward"] == (1, 1, 1)
    assert count_gate_crossings(labels, create_track(xs, first_frame=11))["rightward"] == (1, 1, 0)
    assert count_gate_crossings(labels, create_track(xs, y=75))["rightward"] == (1, 1, 0)
    expected = {"rightward": (1, 0, 0), "leftward": (0, 1, 0)}
    assert count_gate_crossings(labels, create_track(xs[::-1])) == expected
    reversed_gate = Segment(100, 200, 100, 0)
    assert count_gate_crossings(labels, create_track(xs[::-1]), line=reversed_gate) == expected


def test_jitter_counts_once_and_passing_beside_a_line_does_not_count():
    jittering_track = create_track([80, 103, 97, 104, 98, 120])
    counts = count_gate_crossings(jittering_track, create_track([80, 120], y=300))
    assert counts == {"rightward": (1, 0, 0), "leftward": (0, 0, 0)}


def test_crossing_metrics_are_undefined_without_crossings():
    counts = [crossings.CrossingCounts(GATE, "leftward", labelled=4, reported=2, matched=1)]
    assert crossings.summarize_crossings(counts) == pytest.approx(
        {
            "crossing_f1": 1 / 3,
            "crossing_precision": 0.5,
            "crossing_recall": 0.25,
            "count_error": 0.5,
        }
    )
    assert set(crossings.summarize_crossings([]).values()) == {None}


@pytest.mark.parametrize("text", ["1,2,3", "1,2,1,2", "1,2,x,4", "0,0,nan,1", "0,0,inf,1"])
def test_an_invalid_line_is_rejected(text):
    with pytest.raises(InputError, match=r"--line: .* is not a line"):
        crossings.create_segment(text.split(","), "--line")
