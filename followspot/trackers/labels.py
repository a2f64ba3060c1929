"""Reads label files: a region for each frame, or MOTChallenge rows. Boxes are made zero-based."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from followspot.errors import InputError
from followspot.io.number_table import (
    MAX_TABLE_BYTES,
    NumberTable,
    parse_number_rows,
    read_number_table,
)
from followspot.io.text import read_text

SINGLE_TRACK_NAME = "1"
"""The name of the track in a sequence that labels only one object."""

_LASOT_FILE_NAMES = ("full_occlusion.txt", "out_of_view.txt", "nlp.txt")
_ABSENCE_FILE_NAMES = ("absence.label", "full_occlusion.txt", "out_of_view.txt")
_COVER_FILE_NAME = "cover.label"
"""GOT-10k's visibility level, from 0 to 8. Its toolkit does not score frames at level 0."""
_VOT_SPECIAL_CODES = ("0", "1", "2")
"""What VOT writes in place of a region: unknown, initialization and failure."""
_VOT_MASK_PATTERN = re.compile(r"m-?\d+,")
_ABSENT_ROW = "nan,nan,nan,nan"
_MOT_BENCHMARK_PATTERN = re.compile(r"MOT(16|17|20)-\d\d")
_MOT_PEDESTRIAN_CLASS = 1
_MOT_DISTRACTOR_CLASSES = (2, 7, 8, 12)
"""A person on a vehicle, a static person, a distractor and a reflection."""


@dataclass(frozen=True)
class LabelledTrack:
    """One object's ground truth, with a row for each labelled frame."""

    name: str
    frames: NDArray[np.int64]
    """(N,): frame indices, ascending."""
    boxes: NumberTable
    """(N, 4): x, y, width and height in pixels, or NaN where the object is absent."""
    visible: NumberTable
    """(N,): the visible fraction of the object."""


def read_single_track(path: Path) -> LabelledTrack:
    """Read a file with one region for each frame, and any absence flags beside it."""
    boxes = _read_regions(path)
    is_otb = path.name.startswith("groundtruth_rect")
    is_lasot = any(path.with_name(name).exists() for name in _LASOT_FILE_NAMES)
    if is_otb or is_lasot:
        boxes[:, :2] -= 1
    is_absent = ~((boxes[:, 2:] > 0).all(1) & np.isfinite(boxes).all(1))
    for flags_path in map(path.with_name, (*_ABSENCE_FILE_NAMES, _COVER_FILE_NAME)):
        if flags_path.exists():
            flags = read_number_table(flags_path, 1).ravel()
            if len(flags) != len(boxes):
                raise InputError(f"{flags_path}: has {len(flags)} values for {len(boxes)} boxes")
            is_absent |= flags == 0 if flags_path.name == _COVER_FILE_NAME else flags > 0
    boxes[is_absent] = np.nan
    visibility = np.where(is_absent, 0.0, 1.0)
    return LabelledTrack(SINGLE_TRACK_NAME, np.arange(len(boxes)), boxes, visibility)


def _read_regions(path: Path) -> NumberTable:
    """Return the (N, 4) bounding boxes of rectangles and of VOT's polygons and masks."""
    lines = read_text(path, MAX_TABLE_BYTES).splitlines()
    for index, line in enumerate(map(str.strip, lines)):
        if line in _VOT_SPECIAL_CODES:
            lines[index] = _ABSENT_ROW
        elif _VOT_MASK_PATTERN.match(line):
            lines[index] = _convert_mask_to_row(f"{path}:{index + 1}", line)
    # Elsewhere, six or ten numbers are more likely to be misnamed MOTChallenge rows.
    is_vot = path.with_name("sequence").is_file() or path.with_name("color").is_dir()
    boxes = []
    for line_number, numbers in parse_number_rows(path, lines, 4):
        count = len(numbers)
        if count == 4:
            boxes.append(numbers)
        elif count == 8 or (is_vot and count > 4 and count % 2 == 0):
            corners = np.reshape(numbers, (-1, 2))
            boxes.append([*corners.min(0), *np.ptp(corners, axis=0)])
        else:
            raise InputError(f"{path}:{line_number}: has {count} numbers; a box is x,y,w,h")
    return np.array(boxes)


def _convert_mask_to_row(location: str, line: str) -> str:
    """Return `x,y,w,h` for the foreground of a VOT mask.

    `line` is `m`, a region's x,y,w,h, and the lengths of the alternating runs of background and
    foreground in that region, row by row.
    """
    try:
        numbers = np.array(line[1:].split(","), np.int32).astype(np.int64)
        left, top, width, height = numbers[:4]
    except (ValueError, OverflowError):
        raise InputError(f"{location}: {line[:60]!r} is not a mask of integers") from None
    run_lengths = numbers[4:]
    if (numbers[2:] < 0).any() or run_lengths.sum() > width * height:
        raise InputError(f"{location}: the mask's runs do not fit its {width}x{height} region")
    lengths = run_lengths[1::2]
    ends = np.cumsum(run_lengths)[1::2][lengths > 0]
    if not len(ends):
        return _ABSENT_ROW
    first_rows, first_columns = divmod(ends - lengths[lengths > 0], width)
    last_rows, last_columns = divmod(ends - 1, width)
    # A run that continues on the next row touches both sides of the region.
    has_wrapped_run = (first_rows != last_rows).any()
    x = 0 if has_wrapped_run else first_columns.min()
    right = width if has_wrapped_run else last_columns.max() + 1
    return f"{left + x},{top + first_rows[0]},{right - x},{last_rows[-1] + 1 - first_rows[0]}"


def is_cvat_export(path: Path) -> bool:
    """Return whether the MOTChallenge file at `path` has the class list that CVAT exports."""
    directories = (path.parent, path.parent.parent) if path.parent.name == "gt" else (path.parent,)
    return path.name == "gt.txt" and any((item / "labels.txt").is_file() for item in directories)


def read_mot_tracks(path: Path, frame_numbers: Sequence[int] = ()) -> list[LabelledTrack]:
    """Read rows of frame, id, x, y, width, height and, optionally, a flag that is 0 to ignore.

    `frame_numbers` is every frame's number, ascending. By default frames count from 1.
    """
    rows = _select_mot_rows(path, read_number_table(path, 6))
    rows = rows[np.lexsort((rows[:, 0], rows[:, 1]))]
    _check_unique_rows(path, rows)
    return _group_mot_rows(path, rows, frame_numbers)


def read_ignored_tracks(
    path: Path, frame_numbers: Sequence[int] = (), is_whole_file: bool = False
) -> list[LabelledTrack]:
    """Read the objects that are not scored: the rows flagged 0, or with `is_whole_file` all.

    In a MOT benchmark they are the rows of its distractor classes.
    """
    rows = read_number_table(path, 6, may_be_empty=True)
    is_selected = _has_box(rows) & np.isfinite(rows[:, :2]).all(1)
    if _has_benchmark_classes(path, rows):
        is_selected &= np.isin(rows[:, 7], _MOT_DISTRACTOR_CLASSES)
    elif not is_whole_file:
        is_selected &= rows[:, 6] == 0 if rows.shape[1] > 6 else False
    rows = rows[is_selected]
    return _group_mot_rows(path, rows[np.lexsort((rows[:, 0], rows[:, 1]))], frame_numbers)


def _group_mot_rows(
    path: Path, rows: NumberTable, frame_numbers: Sequence[int]
) -> list[LabelledTrack]:
    """Return a track for each id of `rows`, which are sorted by id and frame."""
    # Nine columns end in class and visibility; the older ten end in world coordinates.
    visibility = rows[:, 8] if rows.shape[1] == 9 else np.ones(len(rows))
    visibility = np.where(visibility < 0, 1.0, visibility)
    frames = _convert_frame_numbers(path, rows[:, 0].astype(np.int64), frame_numbers)
    # MOTChallenge's pixels count from 1, but CVAT writes its own coordinates unchanged.
    boxes = rows[:, 2:6] - (0 if is_cvat_export(path) else np.array([1, 1, 0, 0]))
    track_ids, starts, counts = np.unique(rows[:, 1], return_index=True, return_counts=True)
    return [
        LabelledTrack(f"{track_id:.0f}", frames[span], boxes[span], visibility[span])
        for track_id, span in zip(track_ids, map(slice, starts, starts + counts), strict=True)
    ]


def _select_mot_rows(path: Path, rows: NumberTable) -> NumberTable:
    """Return the rows that have an identity and a box, and that their benchmark scores."""
    if not np.isfinite(rows[:, :2]).all() or (rows[:, :2] % 1).any():
        raise InputError(f"{path}: each row must start with an integer frame and id")
    is_selected = rows[:, 1] >= 0
    if not is_selected.any():
        raise InputError(f"{path}: every id is negative; in CVAT, draw tracks rather than shapes")
    is_selected &= _has_box(rows)
    if rows.shape[1] > 6:
        is_selected &= rows[:, 6] != 0
    if _has_benchmark_classes(path, rows):
        is_selected &= rows[:, 7] == _MOT_PEDESTRIAN_CLASS
    return rows[is_selected]


def _has_box(rows: NumberTable) -> NDArray[np.bool_]:
    return np.asarray((rows[:, 4:6] > 0).all(1) & np.isfinite(rows[:, 2:6]).all(1))


def _has_benchmark_classes(path: Path, rows: NumberTable) -> bool:
    is_benchmark = path.parent.name == "gt" and _MOT_BENCHMARK_PATTERN.match(path.parts[-3])
    return bool(is_benchmark) and rows.shape[1] == 9 and not is_cvat_export(path)


def _convert_frame_numbers(
    path: Path, numbers: NDArray[np.int64], frame_numbers: Sequence[int]
) -> NDArray[np.int64]:
    """Return the frame index for each of `numbers`."""
    if not frame_numbers:
        if (numbers < 1).any():
            raise InputError(f"{path}: has frame {numbers.min()}, but frames count from 1")
        return numbers - 1
    if len(missing_numbers := np.setdiff1d(numbers, frame_numbers)):
        raise InputError(f"{path}: has frame {missing_numbers[0]}, but no image has that number")
    return np.searchsorted(frame_numbers, numbers)


def _check_unique_rows(path: Path, rows: NumberTable) -> None:
    """Raise InputError if an id repeats in a frame. `rows` is sorted by id and frame."""
    repeated_rows = rows[1:][(rows[1:, :2] == rows[:-1, :2]).all(1)]
    if len(repeated_rows):
        frame_number, track_id = repeated_rows[0, :2]
        raise InputError(f"{path}: id {track_id:.0f} has two boxes in frame {frame_number:.0f}")
