"""The tracking step that the Siamese and online trackers share: local search and re-detection."""

from abc import abstractmethod
from collections.abc import Sequence
from operator import attrgetter
from typing import Any, ClassVar, NamedTuple, cast

from followspot.frame import Frame
from followspot.trackers.base import Model, Scene, Target
from followspot.trackers.common.numerics import sigmoid
from followspot.trackers.common.redetection import (
    RedetectableTarget,
    TileScan,
    extract_appearance_features,
    select_local_search_targets,
)
from followspot.trackers.inference.engine import Engine
from followspot.trackers.inference.loading import load_engine
from followspot.trackers.settings import Settings
from followspot.types import Box

ASPECT_REGULARIZATION = 0.3
"""Fraction by which an estimated log aspect ratio moves toward that of the first frame."""


class SearchRegion[T: RedetectableTarget](NamedTuple):
    """The center and size, in frame pixels, at which to search for a target."""

    target: T
    frame: Frame
    x: float
    y: float
    w: float
    h: float


class Candidate[T: RedetectableTarget](NamedTuple):
    """The best match in one search region."""

    region: SearchRegion[T]
    """The search region, moved and resized to the match."""
    logit: float
    update_data: Any = None
    """What the model's `update_appearance` needs, if this candidate is accepted."""


class SearchModel[T: RedetectableTarget](Model[T]):
    """Searches at each target's last position, and at re-detection proposals for lost targets."""

    keep_threshold: ClassVar[float]
    """A tracked target with a lower logit becomes lost."""
    reacquisition_threshold: ClassVar[float]
    """A lost target with a lower logit stays lost."""
    proposal_penalty: ClassVar[float] = 0.0
    """Subtracted from the logit of a candidate that comes from a re-detection proposal."""
    is_long_term: ClassVar[bool]
    """If false, only a gap makes a target lost, unless `Settings.redetect` is true."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        use_redetection = self.is_long_term if settings.redetect is None else settings.redetect
        self.reports_loss = self.is_long_term or use_redetection
        self.redetection_engine: Engine | None = None
        if use_redetection:
            longterm_settings = Settings("longterm", settings.device, settings.threads)
            self.redetection_engine = load_engine(longterm_settings)

    @abstractmethod
    def initialize_targets(self, frame: Frame, targets: Sequence[Target]) -> list[T]:
        """Return the tracker's state for each new target, from its box in `frame`."""

    @abstractmethod
    def search_regions(self, regions: Sequence[SearchRegion[T]]) -> list[Candidate[T]]:
        """Return the best candidate in each region, in the same order."""

    def update_appearance(self, candidates: Sequence[Candidate[T]]) -> None:
        """Update each target's appearance model from its accepted candidate, if it has one."""

    def describe(self, frame: Frame, targets: Sequence[Target]) -> list[T]:
        """Initialize new targets, with a re-detection query if re-detection is enabled."""
        initialized_targets = self.initialize_targets(frame, targets)
        if self.redetection_engine:
            appearances = extract_appearance_features(self.redetection_engine, frame, targets)
            for target, appearance in zip(initialized_targets, appearances, strict=True):
                target.query = appearance.query
        return initialized_targets

    def follow(self, batch: Sequence[tuple[Scene[T], Frame]]) -> None:
        """Move each target to its best candidate, or mark it lost."""
        local_regions = [
            SearchRegion(target, frame, target.x, target.y, target.w, target.h)
            for scene, frame in batch
            for target in select_local_search_targets(scene, frame)
        ]
        candidates = self.search_regions(local_regions + self._propose_regions(batch))
        local_count = len(local_regions)
        candidates[local_count:] = [
            candidate._replace(logit=candidate.logit - self.proposal_penalty)
            for candidate in candidates[local_count:]
        ]
        # In ascending order, so each target's best candidate overwrites the others.
        candidates.sort(key=attrgetter("logit"))
        best_candidates = {candidate.region.target: candidate for candidate in candidates}

        accepted_candidates = []
        for target, candidate in best_candidates.items():
            target.score = sigmoid(candidate.logit)
            if self._is_acceptable(candidate):
                region = candidate.region
                target.move(region.frame, region.x, region.y, region.w, region.h)
                target.gap_time = None
                accepted_candidates.append(candidate)
            else:
                target.lost = True
        if accepted_candidates:
            self.update_appearance(accepted_candidates)

    def _is_acceptable(self, candidate: Candidate[T]) -> bool:
        """Return whether its target may move to `candidate`. Any target can be lost by a gap."""
        target, frame, *center_and_size = candidate.region
        if target.lost:
            return candidate.logit >= self.reacquisition_threshold and target.may_reappear_at(
                frame, Box.around(*center_and_size)
            )
        return not self.reports_loss or candidate.logit >= self.keep_threshold

    def _propose_regions(self, batch: Sequence[tuple[Scene[T], Frame]]) -> list[SearchRegion[T]]:
        """Scan the next tiles for lost targets, and return a region for each proposal."""
        if not self.redetection_engine:
            return []
        scan = TileScan.from_batch(batch)
        if not scan.requests:
            return []
        return [
            SearchRegion(
                proposal.target,
                proposal.frame,
                proposal.x,
                proposal.y,
                proposal.target.w * proposal.zoom,
                proposal.target.h * proposal.zoom,
            )
            for proposal in scan.select_proposals(
                self.redetection_engine.run_requests(scan.requests)
            )
        ]


def compute_aspect_correction(initial_aspect: float, width: float, height: float) -> float:
    """Return the factor that moves a box's aspect ratio toward `initial_aspect`, at equal area.

    Multiply the width by the factor, and divide the height by it.
    """
    return cast(float, (initial_aspect * height / width) ** (ASPECT_REGULARIZATION / 2))
