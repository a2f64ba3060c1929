"""The state of one target of an online tracker: its weights, sample memory and random seed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from followspot.checkpoint import drop_fields, rename_fields, saved
from followspot.frame import Floats
from followspot.trackers.common.redetection import RENAMED_TARGET_FIELDS, RedetectableTarget
from followspot.trackers.online.geometry import INITIAL_SAMPLE_COUNT, MEMORY_SIZE


@saved("online.sample", rename_fields(maps="feature_map"))
class Sample(NamedTuple):
    """A training sample: one crop's features, and the target's box in that crop."""

    feature_map: NDArray[np.float16]
    """(MAP_CHANNELS, MAP_SIZE, MAP_SIZE), in half precision to halve the checkpoint."""
    box: Floats


def stack_samples(samples: Sequence[Sample]) -> tuple[Floats, Floats]:
    """Return the samples' feature maps and their boxes, as two float32 arrays."""
    feature_maps = np.array([sample.feature_map for sample in samples], np.float32)
    boxes = np.array([sample.box for sample in samples], np.float32)
    return feature_maps, boxes


@saved(
    "online.target",
    rename_fields(
        **RENAMED_TARGET_FIELDS,
        learned="classifier_weights",
        reference="reference_tensors",
        bias="box_bias",
        first_aspect="initial_aspect",
        frames="tracked_frame_count",
        draws="random_seed",
    ),
    drop_fields("probation_end_time"),
)
@dataclass(eq=False)
class OnlineTarget(RedetectableTarget):
    """A target with its own classifier."""

    classifier_weights: list[Floats] = field(default_factory=list)
    """Updated online: the matrices of an `Mlp`, or the relation tracker's filter."""
    reference_tensors: list[Floats] = field(default_factory=list)
    """Fixed in the first frame: MDNet's regressor correction, or the modulation and support."""
    samples: list[Sample] = field(default_factory=list)
    """The first frame's augmented samples, then those of the latest frames."""
    box_bias: Floats = field(default_factory=lambda: np.zeros(4, np.float32))
    """The tracker's error in the first frame, from `estimate_box_bias`."""
    initial_aspect: float = 1.0
    """Width divided by height in the first frame."""
    tracked_frame_count: int = 0
    """Frames in which a candidate was accepted."""
    random_seed: int = 0
    """The seed of the latest generator."""

    def create_generator(self) -> np.random.Generator:
        """Return a generator with the next seed, which no restart or other target affects."""
        self.random_seed += 1
        return np.random.default_rng(self.random_seed)

    def sample_box_noise(self, *shape: int) -> Floats:
        """Return (*shape, 4) standard normal values, from which a network samples boxes."""
        return self.create_generator().standard_normal((*shape, 4), np.float32)

    def add_sample(self, feature_map: Floats, box: Floats) -> None:
        """Store a sample. A full memory drops its oldest one that is not from the first frame."""
        self.samples.append(Sample(feature_map.astype(np.float16), box))
        if len(self.samples) > MEMORY_SIZE:
            del self.samples[INITIAL_SAMPLE_COUNT]
