"""One step of `longterm`: decides where to search for each target, and applies the results."""

from collections.abc import Sequence

import numpy as np

from followspot.frame import Floats, Frame
from followspot.trackers.base import Model, Scene, Target
from followspot.trackers.common.redetection import TileScan
from followspot.trackers.inference.engine import InferenceRequest
from followspot.trackers.inference.loading import read_weights
from followspot.trackers.longterm.assignment import choose_candidates, link_duplicate_targets
from followspot.trackers.longterm.batch import TargetBatch
from followspot.trackers.longterm.constraints import apply_constraints
from followspot.trackers.longterm.features import compare_candidates
from followspot.trackers.longterm.initialization import create_targets, restart_departed_targets
from followspot.trackers.longterm.motion import clamp_boxes, predict_boxes
from followspot.trackers.longterm.remote_search import build_remote_regions, select_best_regions
from followspot.trackers.longterm.schedule import schedule_searches
from followspot.trackers.longterm.scorer import RatedRegions, run_scorer, select_choice_logits
from followspot.trackers.longterm.search import (
    Candidates,
    Regions,
    build_search_request,
    concatenate_rows,
    decode_candidates,
)
from followspot.trackers.longterm.static_targets import keep_static_targets, store_static_samples
from followspot.trackers.longterm.table import CURRENT, Array
from followspot.trackers.longterm.target import LongTermTarget
from followspot.trackers.longterm.template_matching import match_templates, update_patches
from followspot.trackers.longterm.update import report_occluded_targets, update_targets
from followspot.trackers.nn.geometry import NARROW_SEARCH_SIZE, WIDE_SEARCH_SIZE
from followspot.trackers.settings import Settings

WIDE_SEARCH_LOGIT = 0.0
"""A narrow search whose best candidate has a lower logit is repeated as a wide one."""


class LongTerm(Model[LongTermTarget]):
    """The `longterm` tracker."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.scorer_parameters = self.engine.scorer_parameters or read_weights(Settings()).scorer

    def describe(self, frame: Frame, targets: Sequence[Target]) -> list[LongTermTarget]:
        return create_targets(self.engine, frame, targets) if targets else []

    def follow(self, batch: Sequence[tuple[Scene[LongTermTarget], Frame]]) -> None:
        if batch := [(scene, frame) for scene, frame in batch if scene.targets]:
            self._follow_targets(TargetBatch.from_scenes(batch, self.engine.array_prototype))

    def rate_candidates(
        self, batch: TargetBatch, candidates: Candidates, predicted_boxes: Array
    ) -> RatedRegions:
        """Run the scorer on `candidates`. `predicted_boxes` has a row for each target."""
        tracks = np.asarray(batch.table.tracks.take(candidates.rows), like=candidates.boxes)
        predicted_boxes = np.asarray(predicted_boxes[candidates.rows], like=candidates.boxes)
        comparison = compare_candidates(tracks, predicted_boxes, candidates)
        outputs = run_scorer(self.scorer_parameters, comparison.features)
        logits = select_choice_logits(outputs, comparison.features)
        logits = np.where(candidates.is_valid, logits, -np.inf)
        regions = RatedRegions(tracks, predicted_boxes, candidates, comparison, outputs, logits)
        apply_constraints(batch, regions)
        return regions

    def _follow_targets(self, batch: TargetBatch) -> None:
        if batch.has_neighbors:
            link_duplicate_targets(batch)
        is_static = keep_static_targets(batch)
        if np.count_nonzero(is_static) == len(is_static):
            return
        is_located = is_static.copy()
        match_templates(batch, is_located)
        if np.count_nonzero(is_located) < len(is_located):
            self._follow_with_network(batch, is_located)
        restart_departed_targets(self.engine, batch, is_static)

    def _follow_with_network(self, batch: TargetBatch, is_located: Array) -> None:
        """Search for the targets that are not in `is_located`, and update them."""
        tracks = batch.table.tracks
        predicted_boxes = predict_boxes(tracks)
        batch.detect_scene_changes(~is_located)
        tracks["is_reported"] &= is_located
        tracks["score"] *= is_located
        if regions := self._search_targets(batch, predicted_boxes, is_located):
            rows = regions.candidates.rows
            choices = choose_candidates(batch, regions, is_located)
            update_targets(batch, regions, choices)
            # Rows are in table order, and so grouped by scene.
            is_steady = regions.tracks["is_steady"]
            store_static_samples(batch, rows, is_steady)
            update_patches(batch, rows, is_steady)
        if batch.has_neighbors:
            report_occluded_targets(batch, predicted_boxes)

    def _search_targets(
        self, batch: TargetBatch, predicted_boxes: Array, is_located: Array
    ) -> RatedRegions | None:
        """Return the best region of each target that is searched for, in table order."""
        tracks = batch.table.tracks
        is_searched = ~(is_located | tracks["lost"])
        schedule = schedule_searches(batch, is_located)
        if schedule.lost_rows:
            is_searched[schedule.lost_rows] = True
        is_narrow = is_searched & tracks["is_steady"]
        local_boxes = clamp_boxes(predicted_boxes[:, CURRENT], tracks)

        def build_local_regions(is_included: Array, crop_size: int) -> list[Regions]:
            (rows,) = is_included.nonzero()
            return [Regions(rows, local_boxes[rows], crop_size)] if len(rows) else []

        scan = TileScan(() if self.settings.redetect is False else schedule.scan_tasks)
        first_regions = build_local_regions(is_narrow, NARROW_SEARCH_SIZE)
        first_regions += build_local_regions(is_searched ^ is_narrow, WIDE_SEARCH_SIZE)
        if not first_regions:
            return None
        first_candidates, scan_outputs = self._run_searches(batch, first_regions, scan.requests)
        parts = [self.rate_candidates(batch, first_candidates, predicted_boxes)]

        # These searches depend on the first ones, so they cost a second GPU synchronization.
        is_narrow[first_candidates.rows] &= parts[0].logits.max(1) < WIDE_SEARCH_LOGIT
        second_regions = build_local_regions(is_narrow, WIDE_SEARCH_SIZE)
        if sought_rows := schedule.lost_rows + schedule.uncertain_rows:
            proposals = scan.select_proposals(scan_outputs)
            second_regions += build_remote_regions(tracks, predicted_boxes, sought_rows, proposals)
        if second_regions:
            second_candidates, _ = self._run_searches(batch, second_regions)
            parts.append(self.rate_candidates(batch, second_candidates, predicted_boxes))
        return select_best_regions(batch, parts)

    def _run_searches(
        self,
        batch: TargetBatch,
        groups: Sequence[Regions],
        extra_requests: Sequence[InferenceRequest] = (),
    ) -> tuple[Candidates, list[list[Floats]]]:
        """Return the candidates in `groups`, and the outputs of `extra_requests`.

        All requests share one GPU synchronization.
        """
        requests = [build_search_request(regions, batch.table, batch.frames) for regions in groups]
        outputs = self.engine.run_requests([*requests, *extra_requests])
        candidates = [
            decode_candidates(regions, request, request_outputs, batch.table)
            for regions, request, request_outputs in zip(groups, requests, outputs, strict=False)
        ]
        return concatenate_rows(candidates), outputs[len(requests) :]
