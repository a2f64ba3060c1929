"""Tracks the objects of an episode, each alone, and labels the candidates that were rated."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from followspot.frame import Frame
from followspot.trackers.base import Scene
from followspot.trackers.longterm.batch import TargetBatch
from followspot.trackers.longterm.features import FEATURE_INDICES
from followspot.trackers.longterm.geometry import compute_areas, compute_iou
from followspot.trackers.longterm.model import LongTerm
from followspot.trackers.longterm.motion import compute_corrections
from followspot.trackers.longterm.scorer import RatedRegions
from followspot.trackers.longterm.search import Candidates, concatenate_rows, select_rows
from followspot.trackers.longterm.table import CURRENT, Array
from followspot.trackers.longterm.target import LongTermTarget
from followspot.trackers.training.scorer.episodes import Episode
from followspot.types import Box, Start

MAX_TARGETS_PER_EPISODE = 10
MIN_START_VISIBILITY = 0.6
MIN_START_SIDE = 7
MIN_REMAINING_FRAMES = 12
PREFERRED_SIZE = 40
START_JITTER = 0.02

MIN_VISIBILITY = 0.12
"""A less visible object counts as absent."""
MIN_TARGET_IOU = 0.2
MIN_RETURN_IOU = 0.55
"""A poorer candidate is worth keeping, but not worth returning to."""
OTHER_OBJECT_IOU_MARGIN = 0.15
"""A candidate that overlaps another object by this much more is on that one."""

SUPPRESSION_PROBABILITY = 0.5
SUPPRESSION_FRAME_RANGE = (3, 45)
"""Forced losses add examples of returns, which are rare in the training videos."""

SWITCH_PROBABILITY = 0.5
MIN_SWITCH_PEAK_LOGIT = -2.0
"""Forced switches add examples of the recovery from one."""

TIME_SKIP_PROBABILITY = 0.55
TIME_SKIP_SECONDS_RANGE = (0.5, 30)
TIME_SKIP_SPEED = 1.2
"""In target sizes per second. The videos are too short to have long absences of their own."""

FAILURE_TIMEOUT_FRAMES = 20
"""A run ends after this many frames in which the target could not be, or was not, followed."""


class Samples(NamedTuple):
    """R labelled search regions. Boxes are center and size."""

    features: Array
    is_valid: Array
    labels: Array
    """(R,): the index of the candidate that is the target, or K if none is."""
    predicted_boxes: Array
    true_boxes: Array
    """(R, 4): NaN where the target is absent."""
    corrections: Array
    """(R, REFERENCE_COUNT, 4): for the labelled candidate."""


class RecordingTracker(LongTerm):
    """Records a sample for each region. A target's name must be its object's index."""

    def start_recording(self, boxes: Array, visibility: Array) -> list[Samples]:
        """Return a list that receives the samples of a video with these labels of an `Episode`."""
        self._boxes = np.where(visibility[..., None] >= MIN_VISIBILITY, boxes, np.nan)
        self._samples: list[Samples] = []
        self.is_suppressed = np.zeros(visibility.shape, bool)
        """(T, O): where the target is kept from accepting any candidate."""
        self.switch_frames = np.full(visibility.shape[1], np.inf)
        """(O,): the frame index from which the target is made to take another object."""
        return self._samples

    def rate_candidates(
        self, batch: TargetBatch, candidates: Candidates, predicted_boxes: Array
    ) -> RatedRegions:
        regions = super().rate_candidates(batch, candidates, predicted_boxes)
        frame_index = batch.frames[0].index
        objects = np.array([int(batch.targets[row].name) for row in candidates.rows])
        boxes = self._boxes[frame_index]
        labels = _label_candidates(candidates, boxes, objects, regions.tracks["lost"])
        labelled_boxes = candidates.boxes[
            np.arange(len(labels)), labels % candidates.boxes.shape[1]
        ]
        self._samples.append(
            Samples(
                features=regions.comparison.features,
                is_valid=candidates.is_valid,
                labels=labels,
                predicted_boxes=regions.predicted_boxes[:, CURRENT],
                true_boxes=boxes[objects],
                corrections=compute_corrections(
                    regions.tracks, regions.predicted_boxes, labelled_boxes
                ),
            )
        )
        regions.logits[self.is_suppressed[frame_index, objects]] = -np.inf
        self._force_switches(regions, objects, labels, frame_index)
        return regions

    def _force_switches(
        self, regions: RatedRegions, objects: Array, labels: Array, frame_index: int
    ) -> None:
        """Make each target whose switch is due choose another object, as soon as it finds one."""
        candidates = regions.candidates
        is_other = candidates.is_valid & (np.arange(candidates.boxes.shape[1]) != labels[:, None])
        is_other &= candidates.logits[..., 0] > MIN_SWITCH_PEAK_LOGIT
        is_due = (self.switch_frames[objects] <= frame_index) & regions.tracks["is_certain"]
        for region in np.flatnonzero(is_due & is_other.any(1) & (labels < is_other.shape[1])):
            regions.logits[region] = -np.inf
            regions.logits[region, is_other[region].argmax()] = 0
            self.switch_frames[objects[region]] = np.inf


def track_episode(tracker: RecordingTracker, episode: Episode, random: Generator) -> list[Samples]:
    """Track some objects of `episode`, and return their samples as a list of at most one."""
    episode.clip_boxes()
    samples = tracker.start_recording(episode.boxes, episode.visibility)
    scenes: dict[int, Scene[LongTermTarget]] = {
        int(start.target): Scene.from_starts([start]) for start in _sample_starts(episode, random)
    }
    is_suppressed = tracker.is_suppressed
    for index in scenes:
        if random.random() < SUPPRESSION_PROBABILITY:
            start_index = random.integers(len(episode.images) // 4, len(episode.images))
            frame_count = round(np.exp(random.uniform(*np.log(SUPPRESSION_FRAME_RANGE))))
            is_suppressed[start_index : start_index + frame_count, index] = True
        if random.random() < SWITCH_PROBABILITY:
            tracker.switch_frames[index] = random.uniform(0.1, 0.7) * len(episode.images)
    failure_counts = dict.fromkeys(scenes, 0)
    skipping_indices = {index for index in scenes if random.random() < TIME_SKIP_PROBABILITY}
    for frame_index, image in enumerate(episode.images):
        frame = Frame(frame_index, frame_index / episode.fps, (image,))
        # Searches that must fail would give a return many samples, where it really has one.
        indices = [
            index
            for index, scene in scenes.items()
            if not (is_suppressed[frame_index, index] and _is_lost(scene))
        ]
        results = tracker.step([(scenes[index], frame) for index in indices])
        for index, observations in zip(indices, results, strict=True):
            if not observations:
                continue
            box = observations[0].box
            true_box = Box.around(*np.nan_to_num(episode.boxes[frame_index, index]))
            is_visible = episode.visibility[frame_index:, index] >= MIN_VISIBILITY
            is_long_loss = is_suppressed[frame_index, index] or not is_visible[:3].any()
            if index in skipping_indices and is_long_loss and _is_lost(scenes[index]):
                skipping_indices.remove(index)
                _skip_time(scenes[index].targets[str(index)], random)
            if box and box.iou(true_box) > MIN_TARGET_IOU:
                failure_counts[index] = 0
            elif box or is_visible[0] or not is_visible.any():
                failure_counts[index] += 1
            if failure_counts[index] > FAILURE_TIMEOUT_FRAMES:
                del scenes[index]
    if not samples:
        return []
    all_samples = concatenate_rows(samples)
    if episode.is_from_short_clip:
        # Such a clip has one salient object, and would teach that any peak is the returning target.
        is_continuation = all_samples.features[:, 0, FEATURE_INDICES["is_continuation"]]
        all_samples = select_rows(all_samples, np.flatnonzero(is_continuation))
    return [all_samples]


def _is_lost(scene: Scene[LongTermTarget]) -> bool:
    return any(target.lost for target in scene.targets.values())


def _skip_time(target: LongTermTarget, random: Generator) -> None:
    """Make a lost target's absence longer, and its last position as misleading as it then is."""
    seconds = np.exp(random.uniform(*np.log(TIME_SKIP_SECONDS_RANGE)))
    track = target.table.tracks[target.row]
    track["times"] -= seconds
    centers = track["boxes"][:, :2]
    offset = random.normal(0, TIME_SKIP_SPEED * seconds * target.size, 2) * (1, 0.5)
    period = 2 * track["frame_size"]
    centers[:] = np.abs((centers + offset + period / 2) % period - period / 2)


def _sample_starts(episode: Episode, random: Generator) -> list[Start]:
    """Return starts for random objects, each in the first frame that shows it well."""
    is_eligible = episode.visibility >= MIN_START_VISIBILITY
    is_eligible &= episode.boxes[..., 2:].min(2) >= MIN_START_SIDE
    is_eligible[-min(MIN_REMAINING_FRAMES, len(is_eligible) // 2) :] = False
    starts = []
    # In a crowd, this prefers large objects that stay for long, as a user does.
    sizes = np.sqrt(compute_areas(np.nan_to_num(episode.boxes)))
    weights = (is_eligible * np.minimum(sizes, PREFERRED_SIZE) ** 2).sum(0)
    count = min(MAX_TARGETS_PER_EPISODE, int(np.count_nonzero(weights)))
    if not count:
        return []
    for index in random.choice(len(weights), count, replace=False, p=weights / weights.sum()):
        frame_index = int(is_eligible[:, index].argmax())
        box = episode.boxes[frame_index, index]
        box = box + random.normal(0, START_JITTER, 4) * np.tile(box[2:], 2)
        starts.append(Start(str(index), Box.around(*box.tolist()), frame_index))
    return starts


def _label_candidates(
    candidates: Candidates, boxes: Array, objects: Array, is_lost: Array
) -> Array:
    """Return `Samples.labels`, given the frame's (O, 4) `boxes` and each region's object index."""
    iou = np.nan_to_num(compute_iou(candidates.boxes[:, :, None], boxes))
    target_iou = iou[np.arange(len(objects)), :, objects]
    min_iou = np.where(is_lost | candidates.is_remote, MIN_RETURN_IOU, MIN_TARGET_IOU)
    is_target = candidates.is_valid & (target_iou > min_iou[:, None])
    is_target &= target_iou > iou.max(2) - OTHER_OBJECT_IOU_MARGIN
    return np.where(is_target.any(1), (target_iou * is_target).argmax(1), is_target.shape[1])
