"""The base of the online tracking steps: one crop for each search, and correction of its box."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from followspot.frame import Floats, Frame
from followspot.trackers.base import Target
from followspot.trackers.common.box_bias import estimate_box_bias, remove_box_bias
from followspot.trackers.common.search import (
    Candidate,
    SearchModel,
    SearchRegion,
    compute_aspect_correction,
)
from followspot.trackers.crop import Window
from followspot.trackers.nn.geometry import compute_pixel_step
from followspot.trackers.online.geometry import INITIAL_AUGMENTATIONS, SEARCH_SIZE
from followspot.trackers.online.target import OnlineTarget

CROP_CENTER = SEARCH_SIZE / 2
MAX_BOX_BIAS = 0.4
SAMPLE_INTERVAL = 2
"""Tracked frames between additions to the sample memory."""

CropFeatures = Sequence[Floats]
"""The outputs of the network's `embed_search_crops` for one crop. The first is the classifier's."""


class Localization(NamedTuple):
    """The best box in one crop."""

    feature_map: Floats
    """The crop's input to the classifier, for the sample memory."""
    box: Floats
    logit: float
    has_distractor: bool = False


class OnlineModel(SearchModel[OnlineTarget]):
    """Trains a classifier for each target in its first frame, and updates it while tracking."""

    is_long_term = True
    max_targets = 100
    """Each has up to 3 MB of state, and a source's checkpoint holds all its targets."""
    size_rate: ClassVar[float]
    """Fraction by which a box's log size moves toward each new estimate."""
    log_oversize: ClassVar[float] = 0.0
    """Log of the factor by which the network overestimates the size of every target."""

    @abstractmethod
    def initialize_classifier(self, target: OnlineTarget, features: Sequence[CropFeatures]) -> None:
        """Train on the first frame's crops, whose `features` correspond to `target.samples`."""

    @abstractmethod
    def localize_target(
        self, target: OnlineTarget, previous_box: Floats, features: CropFeatures
    ) -> Localization:
        """Return the target's best box in a crop, where it was last at `previous_box`."""

    @abstractmethod
    def update_classifier(self, target: OnlineTarget, localization: Localization) -> None:
        """Update the sample memory and the classifier from an accepted `localization`."""

    def call_network(self, method: str, *inputs: NDArray[Any] | float) -> list[Floats]:
        """Run an exported method for one target. Inputs and outputs have no batch axis."""
        batched_inputs = [np.asarray(value, np.float32)[None] for value in inputs]
        return [output[0] for output in self.engine.run_on_arrays(method, *batched_inputs)]

    def embed_windows(self, windows: Sequence[Window]) -> list[CropFeatures]:
        """Return the feature maps of each window's crop."""
        return list(
            zip(
                *self.engine.run_on_windows("embed_search_crops", windows, SEARCH_SIZE), strict=True
            )
        )

    def initialize_targets(self, frame: Frame, targets: Sequence[Target]) -> list[OnlineTarget]:
        return [self._initialize_target(frame, target) for target in targets]

    def search_regions(
        self, regions: Sequence[SearchRegion[OnlineTarget]]
    ) -> list[Candidate[OnlineTarget]]:
        windows = [
            Window(
                region.frame,
                region.x,
                region.y,
                compute_pixel_step(region.w, region.h) * SEARCH_SIZE,
            )
            for region in regions
        ]
        return [
            self._search_crop(region, window.side / SEARCH_SIZE, features)
            for region, window, features in zip(
                regions, windows, self.embed_windows(windows), strict=True
            )
        ]

    def update_appearance(self, candidates: Sequence[Candidate[OnlineTarget]]) -> None:
        for candidate in candidates:
            target = candidate.region.target
            target.tracked_frame_count += 1
            self.update_classifier(target, candidate.update_data)

    def _initialize_target(self, frame: Frame, new_target: Target) -> OnlineTarget:
        """Train a target's classifier, and measure its box bias on the same crops."""
        target = OnlineTarget(**vars(new_target), initial_aspect=new_target.w / new_target.h)
        windows, true_boxes = _create_initial_windows(frame, target)
        batch_features = self.embed_windows(windows)
        for features, box in zip(batch_features, true_boxes, strict=True):
            target.add_sample(features[0], box)
        self.initialize_classifier(target, batch_features)
        predicted_boxes = [
            self.localize_target(target, box, features).box
            for features, box in zip(batch_features, true_boxes, strict=True)
        ]
        target.box_bias = estimate_box_bias(np.array(predicted_boxes), true_boxes, MAX_BOX_BIAS)
        return target

    def _search_crop(
        self, region: SearchRegion[OnlineTarget], pixel_step: float, features: CropFeatures
    ) -> Candidate[OnlineTarget]:
        """Return the candidate in a crop with `pixel_step` frame pixels for each crop pixel."""
        previous_box = np.array(
            [CROP_CENTER, CROP_CENTER, region.w / pixel_step, region.h / pixel_step], np.float32
        )
        localization = self.localize_target(region.target, previous_box, features)
        box = self._correct_box(region.target, previous_box, localization.box)
        dx, dy, width, height = (pixel_step * (box - [CROP_CENTER, CROP_CENTER, 0, 0])).tolist()
        moved_region = region._replace(x=region.x + dx, y=region.y + dy, w=width, h=height)
        return Candidate(moved_region, localization.logit, localization._replace(box=box))

    def _correct_box(
        self, target: OnlineTarget, previous_box: Floats, predicted_box: Floats
    ) -> Floats:
        """Return `predicted_box` without its bias, with a regularized and smoothed size.

        Size errors would otherwise accumulate, since they set the next crop and training sample.
        """
        box = np.array(remove_box_bias(predicted_box, target.box_bias, self.log_oversize))
        aspect_factor = compute_aspect_correction(target.initial_aspect, box[2], box[3])
        regularized_size = box[2:] * [aspect_factor, 1 / aspect_factor]
        previous_size = previous_box[2:]
        smoothed_size = previous_size * (regularized_size / previous_size) ** self.size_rate
        return np.concatenate([box[:2], smoothed_size], dtype=np.float32)


def is_sample_due(target: OnlineTarget) -> bool:
    """Return whether the target's current frame belongs in its sample memory."""
    return target.tracked_frame_count % SAMPLE_INTERVAL == 1


def _create_initial_windows(frame: Frame, target: Target) -> tuple[list[Window], Floats]:
    """Return a window for each of `INITIAL_AUGMENTATIONS`, and the target's box in each crop."""
    windows = []
    boxes = []
    for augmentation in INITIAL_AUGMENTATIONS:
        pixel_step = augmentation.scale * compute_pixel_step(target.w, target.h)
        window_x = target.x - augmentation.dx * pixel_step
        window_y = target.y - augmentation.dy * pixel_step
        windows.append(Window(frame, window_x, window_y, pixel_step * SEARCH_SIZE))
        center = (CROP_CENTER + augmentation.dx, CROP_CENTER + augmentation.dy)
        boxes.append([*center, target.w / pixel_step, target.h / pixel_step])
    return windows, np.array(boxes, np.float32)
