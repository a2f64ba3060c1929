"""Each component of the relation tracker, with its shipped weights."""

import numpy as np
import torch

from followspot import Box, Start
from followspot.operators.sources import synthetic
from followspot.operators.sources.video_file import VideoFile
from followspot.trackers.base import Scene
from followspot.trackers.crop import Window
from followspot.trackers.datasets import find_sequences
from followspot.trackers.inference.loading import read_weights
from followspot.trackers.inference.torch_engine import TorchEngine
from followspot.trackers.nn.geometry import compute_pixel_step
from followspot.trackers.online.dimp import create_gaussian_labels
from followspot.trackers.online.geometry import (
    INITIAL_SAMPLE_COUNT,
    PEAK_COUNT,
    PROPOSAL_COUNT,
    SEARCH_SIZE,
)
from followspot.trackers.online.model import CROP_CENTER
from followspot.trackers.online.target import stack_samples


def start_target(model, frame, box):
    """Return the state of a target that starts at `box`."""
    scene = Scene()
    model.add(scene, frame, [Start("target", box)])
    return scene.targets["target"]


def embed_box(model, frame, box):
    """Return the feature maps of the search crop centered on `box`, and the box in that crop."""
    pixel_step = compute_pixel_step(box.w, box.h)
    (features,) = model.embed_windows([Window(frame, *box.centre, pixel_step * SEARCH_SIZE)])
    return features, np.array([CROP_CENTER, CROP_CENTER, box.w / pixel_step, box.h / pixel_step])


def compute_support(model, frame, box):
    """Return the support features of a target at `box`, without training its filter."""
    (filter_map, iou_map, level_maps), crop_box = embed_box(model, frame, box)
    samples = [filter_map] * INITIAL_SAMPLE_COUNT
    boxes = [crop_box] * INITIAL_SAMPLE_COUNT
    return model.call_network("initialize_relation_target", samples, boxes, iou_map, level_maps)[2]


def get_person_boxes(tracks, frame):
    """Return the labeled box of each person in `frame`, by the index of their track."""
    return {
        person: Box(*track.boxes[track.frames == frame.index][0])
        for person, track in enumerate(tracks)
        if frame.index in track.frames
    }


@torch.no_grad()
def test_each_optimizer_step_lowers_the_filter_loss(relation_model, street_frames):
    predictor = TorchEngine(read_weights(relation_model.settings), "cpu").network.filter
    target = start_target(relation_model, street_frames[0], synthetic.get_van_box(0))
    samples, boxes = (torch.tensor(array[None]) for array in stack_samples(target.samples))
    labels = create_gaussian_labels(samples, boxes)
    sample_weights = torch.full((1, len(target.samples)), 1 / len(target.samples))

    filters = predictor.initialize_filters(samples, boxes)

    def compute_loss(filters):
        residuals, _ = predictor.compute_residuals(
            predictor.compute_scores(samples, filters), labels
        )
        data_term = (sample_weights * residuals.square().sum((2, 3))).sum()
        return float(data_term + predictor.log_penalty.exp() * filters.square().sum())

    losses = [compute_loss(filters)]
    for _ in range(8):
        filters = predictor.step_filters(samples, labels, sample_weights, filters)
        losses.append(compute_loss(filters))
    assert (np.diff(losses) < 0).all()
    assert losses[-1] < losses[0] / 2


def test_refinement_increases_the_iou(relation_model, street_frames):
    target = start_target(relation_model, street_frames[0], synthetic.get_van_box(0))
    modulation, _ = target.reference_tensors
    generator = np.random.default_rng(0)
    zero_noise = np.zeros((PROPOSAL_COUNT, 4))
    iou_gains = []
    for frame in street_frames[4:]:
        features, true_box = embed_box(relation_model, frame, synthetic.get_van_box(frame.time))
        _, iou_map, _ = features
        errors = generator.normal(0, 0.13, 4)
        true_size = true_box[2:]
        noisy_box = np.r_[true_box[:2] + errors[:2] * true_size, true_size * np.exp(errors[2:])]
        refined_boxes, _ = relation_model.call_network(
            "refine_box_by_iou", iou_map, noisy_box, zero_noise, modulation
        )
        noisy_iou = Box.around(*true_box).iou(Box.around(*noisy_box))
        refined_iou = Box.around(*true_box).iou(Box.around(*refined_boxes[0]))
        iou_gains.append(refined_iou - noisy_iou)
    assert np.mean(iou_gains) > 0.08


def test_relation_score_ranks_the_target_above_other_people(relation_model, data_directory):
    """The scene is not in any training set. Each person is scored in a separate crop."""
    (sequence,) = find_sequences(data_directory / "eval/scenes/PETS09-S2L1")
    frames = list(sequence.read_frames(VideoFile, range(20, 780, 20)))
    tracks = sequence.read_tracks()

    def score_query(query, support):
        (_, _, level_maps), box = query
        boxes = np.tile(box, (PEAK_COUNT, 1))
        (logits,) = relation_model.call_network("score_relations", level_maps, boxes, support)
        return logits[0]

    comparisons = []
    for support_frame, query_frame in zip(frames[::4], frames[1::4], strict=False):
        support_boxes = get_person_boxes(tracks, support_frame)
        queries = {
            person: embed_box(relation_model, query_frame, box)
            for person, box in get_person_boxes(tracks, query_frame).items()
        }
        for person in support_boxes.keys() & queries.keys():
            support = compute_support(relation_model, support_frame, support_boxes[person])
            scores = {other: score_query(query, support) for other, query in queries.items()}
            target_score = scores.pop(person)
            comparisons += [target_score > score for score in scores.values()]
    assert len(comparisons) > 100
    assert np.mean(comparisons) > 0.8
