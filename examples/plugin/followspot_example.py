"""One followspot plugin of each kind. `pyproject.toml` gives them their names."""

import math
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass

import cv2

from followspot import Box, Event
from followspot.checkpoint import saved
from followspot.frame import Pixels
from followspot.operators.base import Analytic, Detection, Detector, FileSink
from followspot.trackers.base import Model, Target
from followspot.trackers.crop import Window, crop
from followspot.trackers.registry import Entry

PATCH_SIZE = 32


@saved("example.patch")
@dataclass(eq=False)
class Patch(Target):
    pixels: Pixels


class TemplateMatcher(Model):
    """Matches each target's first-frame template near its last position."""

    def describe(self, frame, targets):
        patches = crop(
            [Window(frame, target.x, target.y, target.size) for target in targets], PATCH_SIZE
        )
        return [
            Patch(**vars(target), pixels=patch)
            for target, patch in zip(targets, patches, strict=True)
        ]

    def follow(self, batch):
        for scene, frame in batch:
            for target in scene.targets.values():
                (search_region,) = crop(
                    [Window(frame, target.x, target.y, 2 * target.size)], 2 * PATCH_SIZE
                )
                response_map = cv2.matchTemplate(search_region, target.pixels, cv2.TM_CCOEFF_NORMED)
                _, peak_score, _, corner = cv2.minMaxLoc(response_map)
                target.score = max(peak_score, 0.0)
                target.lost = peak_score < 0.5
                if not target.lost:
                    dx, dy = ((value / PATCH_SIZE - 0.5) * target.size for value in corner)
                    target.move(frame, target.x + dx, target.y + dy, target.w, target.h)


TEMPLATE = Entry("Plain template matching.", "followspot_example:TemplateMatcher")


class OrangeDetector(Detector):
    labels = ("orange",)

    def detect(self, bgr):
        mask = cv2.inRange(cv2.cvtColor(bgr, cv2.COLOR_BGR2HSV), (8, 170, 170), (22, 255, 255))
        for *box, area in cv2.connectedComponentsWithStats(mask)[2][1:]:
            if area > 400:
                yield Detection(Box.of(box), 1.0, "orange")


@dataclass(frozen=True, kw_only=True)
class Speeding(Analytic):
    """Reports each second in which a target covers more than `pixels`."""

    pixels: float

    def observe(self, state, frame, observations):
        for observation in observations:
            if observation.box:
                start_time, start_point = state.setdefault(
                    observation.target, (observation.time, observation.box.foot)
                )
                if observation.time - start_time >= 1:
                    del state[observation.target]
                    if math.dist(start_point, observation.box.foot) > self.pixels:
                        yield Event.of("speeding", observation, observation.box.foot)


@dataclass(frozen=True, kw_only=True)
class Tally(FileSink):
    """Writes how many events there were of each type."""

    @contextmanager
    def writer(self, file, source, live):
        counts = Counter()
        yield lambda step: counts.update(event.type for event in step.events)
        file.write_text("".join(f"{name} {count}\n" for name, count in sorted(counts.items())))
