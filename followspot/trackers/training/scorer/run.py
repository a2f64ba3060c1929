"""`followspot train-scorer`: alternates between tracking the training videos and fitting."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.random import Generator

from followspot.errors import InputError
from followspot.frame import Pixels
from followspot.io.paths import check_writable
from followspot.trackers.datasets import LabelledSequence, OpenVideo
from followspot.trackers.inference.loading import read_weights
from followspot.trackers.inference.onnx_engine import OnnxEngine
from followspot.trackers.longterm.search import concatenate_rows
from followspot.trackers.settings import Settings
from followspot.trackers.training.corpus import find_training_sequences, read_corpus
from followspot.trackers.training.scorer.effects import apply_effects, sample_element
from followspot.trackers.training.scorer.episodes import Episode, cut_episodes
from followspot.trackers.training.scorer.fit import create_initial_scorer, fit_scorer
from followspot.trackers.training.scorer.rollout import RecordingTracker, Samples, track_episode
from followspot.trackers.training.scorer.sprites import Sprite, compose_crowd, extract_sprites
from followspot.trackers.training.signature.run import add_signature

MAX_SEQUENCES_PER_ROUND = 150
HISTORY_LENGTH = 60
"""How many sprites and images of earlier episodes are kept for the effects."""
CROWD_SIZE = 7
CROWD_PROBABILITY = 0.35
"""That an episode with enough objects also gives a fixed camera's view of them."""


def train_scorer(
    settings: Settings,
    data_paths: Sequence[Path],
    output_path: Path,
    signature_step_count: int,
    round_count: int,
    open_video: OpenVideo,
    report: Callable[[float, str], None],
) -> None:
    """Write the weights of `settings` to `output_path`, with a new signature and scorer.

    A `signature_step_count` of 0 keeps the signature. `report` receives the completed fraction of
    the current stage, and a description.
    """
    check_writable(output_path)
    sequences = find_training_sequences(data_paths)
    weights = read_weights(settings)
    if signature_step_count:
        weights = add_signature(
            weights,
            read_corpus(data_paths, open_video),
            signature_step_count,
            lambda fraction: report(fraction, "signature"),
        )
    tracker = RecordingTracker(settings)
    tracker.engine = OnnxEngine(weights, settings.threads)
    tracker.scorer_parameters = create_initial_scorer()
    samples: list[Samples] = []
    for round_index in range(round_count):
        random = np.random.default_rng(round_index)
        for fraction, episode in generate_episodes(sequences, open_video, random):
            samples += track_episode(tracker, episode, random)
            sample_count = sum(len(part.labels) for part in samples)
            report((round_index + fraction) / round_count, f"{sample_count} samples")
        if not samples:
            raise InputError("no object is labelled, and large enough to track, in several frames")
        weights = replace(weights, scorer=fit_scorer(concatenate_rows(samples)))
        tracker.scorer_parameters = weights.scorer
        weights.write(output_path)


def generate_episodes(
    sequences: Sequence[LabelledSequence], open_video: OpenVideo, random: Generator
) -> Iterator[tuple[float, Episode]]:
    """Yield one round's episodes with their effects, each with the fraction of the round done."""
    sprites: deque[Sprite] = deque(maxlen=HISTORY_LENGTH)
    images: deque[Pixels] = deque(maxlen=HISTORY_LENGTH)
    order = random.permutation(len(sequences))[:MAX_SEQUENCES_PER_ROUND].tolist()
    for position, sequence_index in enumerate(order):
        fraction = position / len(order)
        first_images = []
        for episode in cut_episodes(sequences[sequence_index], open_video, random):
            if not episode.visibility.any():
                continue
            new_sprites = extract_sprites(episode)
            first_images.append(episode.images[0])
            other_images = list(images) or [first_images[0][::-1].copy()]
            apply_effects(episode, list(sprites), other_images, random)
            yield fraction, episode
            if len(new_sprites) >= CROWD_SIZE and random.random() < CROWD_PROBABILITY:
                members = [new_sprites[index] for index in random.permutation(len(new_sprites))]
                background = sample_element(other_images, random)
                yield fraction, compose_crowd(background, members[:CROWD_SIZE], random)
            sprites.extend(new_sprites)
        images.extend(first_images[:1])
