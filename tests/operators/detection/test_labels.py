"""The class of an automatic target."""

from followspot.operators.detection.detections import Detections
from tests.helpers.finders import register_detector, track_static_scene

BOX = (160, 200, 60, 50)


def test_label_is_the_score_weighted_vote_so_far(monkeypatch):
    votes = [("car", 1.0), ("car", 1.0), ("bus", 0.6), ("bus", 0.6), ("bus", 0.6), ("bus", 0.6)]
    detections = iter([(BOX, score, label)] for label, score in votes)
    name = register_detector(monkeypatch, lambda bgr: next(detections))
    outputs = track_static_scene(Detections(detector=name, every_seconds=0), len(votes))
    labels = [row.label for output in outputs for row in output.observations]
    assert labels == ["car", "car", "car", "bus"]
    events = [event for output in outputs for event in output.events]
    assert [(event.type, event.label) for event in events] == [("started", "car")]


def test_label_is_none_without_labelled_detections(monkeypatch):
    name = register_detector(monkeypatch, lambda bgr: [(BOX, 0.9)])
    (row,) = track_static_scene(Detections(detector=name, every_seconds=0))[-1].observations
    assert row.label is None
