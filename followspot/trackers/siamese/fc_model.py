"""SiamFC's search over three scales, and the short-term memory of Wang, Li, Li and Liang."""

from collections.abc import Sequence
from functools import cache
from typing import ClassVar, NamedTuple

import cv2
import numpy as np

from followspot.frame import Floats
from followspot.trackers.crop import Window
from followspot.trackers.settings import Settings
from followspot.trackers.siamese.geometry import EXEMPLAR_SIZE, SEARCH_SIZE
from followspot.trackers.siamese.model import (
    SiameseCandidate,
    SiameseModel,
    SiameseRegion,
    SiameseTarget,
    create_window,
)
from followspot.trackers.siamese.weights_upgrade import upgrade_engine

UPSAMPLED_SIZE = 272
"""Side of the upsampled response map: 16 times that of a stride-8 backbone's."""
SCALE_PENALTIES = (0.9745, 1, 0.9745)
"""Factors for the responses at the smaller, the current and the larger scale."""
WINDOW_INFLUENCE = 0.176
"""Weight of the cosine window, which penalizes displacement."""
MEMORY_LENGTH = 3
"""Frames in the short-term memory."""
EXEMPLAR_WEIGHT = 0.85
"""The paper's lambda: the weight of the first frame's exemplar against the memory."""


class Responses(NamedTuple):
    """(N, H, W) response maps, in logits."""

    exemplar: Floats
    """To the first frame's exemplar. It gives the score."""
    final: Floats
    """To the exemplar and any memory. It gives the position and the scale."""


class SiamFC(SiameseModel):
    """Locates a target at the peak of its exemplar's response map."""

    scale_step: ClassVar[float] = 1.0375
    """Ratio between adjacent scales."""
    scale_rate: ClassVar[float] = 0.59
    """Fraction by which the size moves toward the best scale."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.engine = upgrade_engine(self.engine)

    def compute_responses(
        self, targets: Sequence[SiameseTarget], windows: Sequence[Window], crop_size: int
    ) -> Responses:
        """Return the responses of each window's crop to the corresponding target."""
        exemplars = np.array([target.exemplar for target in targets])
        (response_maps,) = self.engine.run_on_windows(
            "match_exemplars", windows, crop_size, exemplars
        )
        return Responses(exemplar=response_maps, final=response_maps)

    def search_regions(self, regions: Sequence[SiameseRegion]) -> list[SiameseCandidate]:
        """Locate each target at one scale, then compare three scales at that position only."""
        targets = [region.target for region in regions]
        windows = [create_window(region) for region in regions]
        response_maps = self.compute_responses(targets, windows, SEARCH_SIZE).final
        peak_regions = list(map(_move_to_peak, regions, response_maps))

        scales = (1 / self.scale_step, 1.0, self.scale_step)
        scale_targets = [target for target in targets for _ in scales]
        scale_windows = [
            create_window(region, EXEMPLAR_SIZE, scale)
            for region in peak_regions
            for scale in scales
        ]
        # The response to a crop of the exemplar's size is a single cell.
        scale_responses = self.compute_responses(scale_targets, scale_windows, EXEMPLAR_SIZE)
        exemplar_logits = scale_responses.exemplar.reshape(len(regions), len(scales))
        final_logits = scale_responses.final.reshape(len(regions), len(scales))

        candidates = []
        for index, region in enumerate(peak_regions):
            peak_heights = final_logits[index] - response_maps[index].min()
            scale_index = int((peak_heights * SCALE_PENALTIES).argmax())
            size_factor = 1 + self.scale_rate * (scales[scale_index] - 1)
            resized_region = region._replace(w=region.w * size_factor, h=region.h * size_factor)
            logit = float(exemplar_logits[index, scale_index])
            candidates.append(SiameseCandidate(resized_region, logit))
        return candidates


class SiamDW(SiamFC):
    """SiamFC+, which has its own scale parameters."""

    scale_step = 1.0482
    scale_rate = 0.3629


class SiamFCMemory(SiamFC):
    """SiamFC whose response also includes the exemplars of the last `MEMORY_LENGTH` frames."""

    def compute_responses(
        self, targets: Sequence[SiameseTarget], windows: Sequence[Window], crop_size: int
    ) -> Responses:
        exemplars = np.array([target.exemplar for target in targets])
        # Correlation is linear, so the mean of the responses is the response to the mean exemplar.
        mean_memories = np.array(
            [sum(target.memory, 0 * target.exemplar) / MEMORY_LENGTH for target in targets]
        )
        exemplar_maps, memory_maps = self.engine.run_on_windows(
            "match_exemplars", windows, crop_size, exemplars, mean_memories
        )
        final_maps = EXEMPLAR_WEIGHT * exemplar_maps + (1 - EXEMPLAR_WEIGHT) * memory_maps
        return Responses(exemplar=exemplar_maps, final=final_maps)

    def update_appearance(self, candidates: Sequence[SiameseCandidate]) -> None:
        """Append each candidate's weighted exemplar to its target's memory."""
        windows = [create_window(candidate.region, EXEMPLAR_SIZE) for candidate in candidates]
        (exemplars,) = self.engine.run_on_windows("embed_exemplars", windows, EXEMPLAR_SIZE)
        for candidate, exemplar in zip(candidates, exemplars, strict=True):
            memory = candidate.region.target.memory
            memory.append(compute_memory_confidence(candidate.logit) * exemplar)
            del memory[:-MEMORY_LENGTH]


def compute_memory_confidence(peak_logit: float) -> float:
    """Return the paper's gamma: the exemplar's peak, mapped from 0..10 to 0..1 and squared."""
    return min(max(peak_logit / 10, 0), 1) ** 2


@cache
def _get_cosine_window() -> Floats:
    """Return the 2-D Hann window of the upsampled response map, normalized to a sum of 1."""
    window = np.outer(np.hanning(UPSAMPLED_SIZE), np.hanning(UPSAMPLED_SIZE))
    return np.asarray(window / window.sum(), np.float32)


def _move_to_peak(region: SiameseRegion, response_map: Floats) -> SiameseRegion:
    """Return `region` centered on the peak of the upsampled and windowed `response_map`."""
    upsampled = cv2.resize(
        response_map, (UPSAMPLED_SIZE, UPSAMPLED_SIZE), interpolation=cv2.INTER_CUBIC
    )
    upsampled = upsampled - upsampled.min()
    response_term = (1 - WINDOW_INFLUENCE) * upsampled / (upsampled.sum() + 1e-9)
    windowed = response_term + WINDOW_INFLUENCE * _get_cosine_window()
    row, column = divmod(int(windowed.argmax()), UPSAMPLED_SIZE)

    map_size = len(response_map)
    stride = (SEARCH_SIZE - EXEMPLAR_SIZE) / (map_size - 1)
    crop_pixels_per_cell = stride * map_size / UPSAMPLED_SIZE
    frame_pixels_per_cell = crop_pixels_per_cell * create_window(region).side / SEARCH_SIZE
    center = (UPSAMPLED_SIZE - 1) / 2
    return region._replace(
        x=region.x + (column - center) * frame_pixels_per_cell,
        y=region.y + (row - center) * frame_pixels_per_cell,
    )
