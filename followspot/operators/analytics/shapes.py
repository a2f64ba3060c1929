"""What lines and zones share: point validation, the anchor and the hysteresis margin."""

import math
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Literal

import cv2
import numpy as np

from followspot.errors import FieldError, InputError, require_field
from followspot.operators.base import Analytic, Operator
from followspot.operators.coverage import Series
from followspot.types import Box, Observation, check_name

Point = tuple[float, float]

MAX_POINTS = 200
MAX_COORDINATE = 1e6
MARGIN_FRACTION = 0.3
"""How far past a line or outside a zone a target must move, as a fraction of its size."""
MIN_MARGIN_PIXELS = 3.0
MAX_GAP_SECONDS = 10.0
"""A target's path is not interpolated across a longer gap in its visibility."""


@dataclass(frozen=True, kw_only=True)
class ShapeAnalytic(Analytic):
    """An analytic that compares one point of each box with a named shape."""

    name: str
    points: tuple[Point, ...]
    anchor: Literal["bottom", "centre"] = "bottom"
    """The point of each box that is compared with the shape."""
    classes: tuple[str, ...] | None = None
    """The labels of the targets to report. None selects all targets."""

    def __post_init__(self) -> None:
        require_field(self, "name", isinstance(self.name, str), "text")
        with FieldError.prefix_keys("name"):
            check_name("name", self.name)
        require_field(self, "anchor", self.anchor in ("bottom", "centre"), "bottom or centre")
        # The Python interface passes lists and arrays, with no schema to convert them.
        object.__setattr__(self, "points", _convert_points(self))
        if self.classes is not None:
            is_collection = isinstance(self.classes, list | tuple | set | frozenset)
            is_valid = is_collection and all(isinstance(label, str) for label in self.classes)
            require_field(self, "classes", is_valid and bool(self.classes), "a list of labels")
            object.__setattr__(self, "classes", tuple(self.classes))

    @property
    def description(self) -> str:
        """Its type and name, for messages."""
        return f"{type(self).__name__.lower()} {self.name!r}"

    @abstractmethod
    def list_series(self) -> list[Series]:
        """Return the series of counts that its events belong to."""

    def check_frame_size(self, width: int, height: int) -> None:
        check_points_in_frame(self.description, self.points, width, height)

    @cached_property
    def _casefolded_classes(self) -> frozenset[str]:
        return frozenset(label.casefold() for label in self.classes or ())

    def _is_selected(self, observation: Observation) -> bool:
        """Return whether `classes` selects the target's current label, which can change."""
        if self.classes is None:
            return True
        return (observation.label or "").casefold() in self._casefolded_classes

    def _get_anchor_point(self, box: Box) -> Point:
        return box.foot if self.anchor == "bottom" else box.centre


def _convert_points(shape: ShapeAnalytic) -> tuple[Point, ...]:
    """Return the shape's points as pairs of floats. Raise `FieldError` for any other structure."""
    try:
        array = np.asarray(shape.points)
    except ValueError:
        array = np.asarray(None)
    is_valid = array.dtype.kind in "iuf" and (array.shape[1:] == (2,) or array.shape == (0,))
    require_field(shape, "points", is_valid, "a list of points, each [x, y] in pixels")
    return tuple((float(x), float(y)) for x, y in array)


def check_points_in_frame(
    description: str, points: Sequence[Point], width: int, height: int
) -> None:
    """Raise `InputError` unless the segment or polygon covers some of the frame's interior."""
    if np.abs(points).max() <= 1:
        raise InputError(
            f"{description} has only coordinates from 0 to 1; "
            f"give its points in pixels of the {width}x{height} image"
        )
    vertices = [(round(x), round(y)) for x, y in points]
    interior = (1, 1, max(width - 1, 1), max(height - 1, 1))
    if any(cv2.clipLine(interior, *edge)[0] for edge in pairwise([*vertices, vertices[0]])):
        return
    # No edge enters the frame, so a polygon contains all of it or none of it.
    center = (width / 2, height / 2)
    if cv2.pointPolygonTest(np.array(points, np.float32), center, measureDist=False) <= 0:
        raise InputError(
            f"{description} lies outside the {width}x{height} image, or only on its border; "
            "give its points in that image's pixels"
        )


def list_all_series(operators: Iterable[Operator]) -> tuple[Series, ...]:
    """Return the series of a source with `operators`: its new targets, and those of each shape."""
    shapes = (operator for operator in operators if isinstance(operator, ShapeAnalytic))
    return Series("started"), *(series for shape in shapes for series in shape.list_series())


def check_unique_names(operators: Iterable[Operator]) -> None:
    """Raise `InputError` if two of one source's lines, or two of its zones, have the same name."""
    counts = Counter(
        (type(operator).__name__.lower(), operator.name)
        for operator in operators
        if isinstance(operator, ShapeAnalytic)
    )
    for (kind, name), count in counts.most_common(1):
        if count > 1:
            raise InputError(
                f"{count} {kind}s are named {name!r}, so their events would be ambiguous; "
                "give each its own name"
            )


def check_points(
    settings: object, key: str, points: Sequence[Point], min_count: int, max_count: int
) -> None:
    """Raise `FieldError` for the field `key` unless `points` form a non-degenerate shape.

    With a `min_count` of 2 they must span a line, and with 3 a plane.
    """
    is_in_range = all(abs(value) < MAX_COORDINATE for point in points for value in point)
    is_valid = min_count <= len(points) <= max_count and is_in_range
    count_text = f"{min_count}" if min_count == max_count else f"{min_count} to {max_count}"
    require_field(settings, key, is_valid, f"{count_text} points, each [x, y] in pixels")
    rank = int(np.linalg.matrix_rank(np.subtract(points, points[0])))
    require_field(
        settings, key, rank >= min_count - 1, "points that are apart, and not in one line"
    )


def compute_margin(box: Box) -> float:
    """Return the hysteresis margin of `box` in pixels, which suppresses events from jitter."""
    return max(MIN_MARGIN_PIXELS, MARGIN_FRACTION * math.sqrt(box.w * box.h))
