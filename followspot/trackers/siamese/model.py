"""The base of the Siamese tracking steps: an exemplar for each target, and crops with context."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from followspot.checkpoint import Fields, drop_fields, rename_fields, saved
from followspot.frame import Floats, Frame
from followspot.trackers.base import Target
from followspot.trackers.common.redetection import RENAMED_TARGET_FIELDS, RedetectableTarget
from followspot.trackers.common.search import Candidate, SearchModel, SearchRegion
from followspot.trackers.crop import Window
from followspot.trackers.siamese.geometry import CONTEXT_AMOUNT, EXEMPLAR_SIZE, SEARCH_SIZE


def _upgrade_target_to_version_2(stored: Fields) -> Fields:
    """Rename fields, and use the stored box's aspect ratio if the initial one is not recorded."""
    upgraded = rename_fields(
        **RENAMED_TARGET_FIELDS, trim="size_correction", first_aspect="initial_aspect"
    )(stored)
    if upgraded.get("initial_aspect") is None:
        upgraded["initial_aspect"] = stored["w"] / stored["h"]
    return upgraded


@saved("siamese.target", _upgrade_target_to_version_2, drop_fields("probation_end_time"))
@dataclass(eq=False)
class SiameseTarget(RedetectableTarget):
    """The state of one target of a Siamese tracker."""

    exemplar: Floats
    """(C, H, W) features of the target in its first frame."""
    memory: list[Floats]
    """For `siamfc-memory`: exemplars of the latest frames, each multiplied by its confidence."""
    initial_aspect: float
    """Width divided by height in the first frame."""
    size_correction: tuple[float, ...] = (1.0, 1.0)
    """For `siamrpn`: factors for the width and height of each proposal."""


SiameseRegion = SearchRegion[SiameseTarget]
SiameseCandidate = Candidate[SiameseTarget]


def compute_context_size(width: float, height: float) -> float:
    """Return the side of the square with the area of a box plus its context margin."""
    margin = CONTEXT_AMOUNT * (width + height)
    return math.sqrt((width + margin) * (height + margin))


def create_window(
    region: SiameseRegion, crop_size: int = SEARCH_SIZE, scale: float = 1.0
) -> Window:
    """Return the window in whose crop a target of `scale` times the region fills an exemplar."""
    side = compute_context_size(region.w, region.h) * scale * crop_size / EXEMPLAR_SIZE
    return Window(region.frame, region.x, region.y, side)


class SiameseModel(SearchModel[SiameseTarget]):
    """Embeds each target once, in its first frame. Subclasses match that exemplar."""

    keep_threshold = 0.0
    reacquisition_threshold = 1.5
    is_long_term = False

    def initialize_targets(self, frame: Frame, targets: Sequence[Target]) -> list[SiameseTarget]:
        windows = [
            Window(frame, target.x, target.y, compute_context_size(target.w, target.h))
            for target in targets
        ]
        (exemplars,) = self.engine.run_on_windows("embed_exemplars", windows, EXEMPLAR_SIZE)
        return [
            SiameseTarget(
                **vars(target), exemplar=exemplar, memory=[], initial_aspect=target.w / target.h
            )
            for target, exemplar in zip(targets, exemplars, strict=True)
        ]
