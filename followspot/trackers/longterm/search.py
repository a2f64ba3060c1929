"""Runs the network on search regions, and decodes its outputs into arrays of candidates."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple, cast

import numpy as np

from followspot.frame import Floats, Frame
from followspot.trackers.crop import Window
from followspot.trackers.inference.engine import InferenceRequest
from followspot.trackers.longterm.geometry import compute_iou
from followspot.trackers.longterm.table import FIRST, Array, Indices, TargetTable
from followspot.trackers.nn.geometry import (
    CHANNELS,
    DESCRIPTOR_SIZE,
    EMBEDDING_SIZE,
    STRIDE,
    TARGET_SIZE,
    compute_pixel_step,
)

MIN_PEAK_LOGIT = -4.0
"""A lower peak is discarded, unless it is the region's first."""
NMS_IOU_THRESHOLD = 0.3

# The correction by the first frame's box error ramps up over this range of similarity to that view.
BIAS_MIN_SIMILARITY = 0.7
BIAS_FULL_SIMILARITY = 0.95


class Regions(NamedTuple):
    """R square regions in which to search, all with one crop size."""

    rows: Indices
    """(R,): the table row of each region's target."""
    boxes: Array
    """(R, 4): where the target is expected."""
    crop_size: int
    is_remote: bool = False
    """Whether something other than the motion model chose the boxes."""


class Candidates(NamedTuple):
    """The K highest peaks of each of R regions. Every field has one row for each region."""

    rows: Indices
    is_remote: Array
    is_valid: Array
    """(R, K): false for a peak that is weak, or that overlaps a better one."""
    boxes: Array
    logits: Array
    """(R, K, 2): of the peak, and of its visibility."""
    similarities: Array
    """(R, K, D): to each of the target's descriptors."""
    descriptors: Array
    queries: Array
    templates: Array
    """(R, K, cells, CHANNELS). On the host, (R,) objects that are views, since copies are slow."""


def select_rows[T](record: T, index: Array) -> T:
    """Return an array, or nested named tuples of arrays, with only the rows at `index`."""
    if isinstance(record, tuple):
        return type(record)(*[select_rows(part, index) for part in record])
    return cast(T, cast(Array, record).take(index, 0))


def concatenate_rows[T](records: Sequence[T]) -> T:
    """Return the concatenation of arrays, or of nested named tuples of arrays."""
    first = records[0]
    if len(records) == 1:
        return first
    if isinstance(first, tuple):
        return type(first)(*map(concatenate_rows, zip(*records, strict=True)))
    # Without `dtype`, NumPy would compare structured types field by field.
    return cast(T, np.concatenate(cast(Sequence[Array], records), dtype=cast(Array, first).dtype))


def build_search_request(
    regions: Regions, table: TargetTable, frames: Sequence[Frame]
) -> InferenceRequest:
    """Return the network's inputs. `frames` has one element for each row of `table`."""
    crop_size = regions.crop_size
    windows = [
        Window(frames[row], x, y, compute_pixel_step(w, h) * crop_size)
        for row, (x, y, w, h) in zip(regions.rows.tolist(), regions.boxes.tolist(), strict=True)
    ]
    templates = table.memories["templates"][regions.rows]
    if regions.is_remote:
        # The short-term template may be of the object that has taken the target's box.
        templates[:, 1] = table.memories["long_term_template"][regions.rows]
    templates = templates.reshape(len(windows), -1, CHANNELS)
    priors = _build_position_prior(crop_size).repeat(len(windows), 0)
    return InferenceRequest("search_candidates", windows, crop_size, (templates, priors))


def decode_candidates(
    regions: Regions, request: InferenceRequest, outputs: list[Floats], table: TargetTable
) -> Candidates:
    """Return the candidates in the network's `outputs`, compared with their targets' memory."""
    rows = regions.rows
    peaks, templates, *_, descriptors, queries = outputs
    descriptors = pad_descriptors(descriptors)
    if np.count_nonzero(table.tracks["lacks_signatures"]):
        _rescale_embeddings(table, np.linalg.norm(np.asarray(descriptors[0, 0, :EMBEDDING_SIZE])))
    similarities = descriptors @ table.memories["descriptors"][rows].mT

    sides = np.array([window.side for window in request.windows])[:, None, None]
    boxes = peaks[..., 2:] * (sides / regions.crop_size)
    bias_weights = (similarities[..., FIRST, None] - BIAS_MIN_SIMILARITY) * (
        1 / (BIAS_FULL_SIMILARITY - BIAS_MIN_SIMILARITY)
    )
    bias_weights = np.maximum(bias_weights, 0)
    biases = np.minimum(bias_weights, 1) * table.tracks["box_bias"][rows, None]
    boxes[..., 2:] /= np.exp(biases[..., 2:])
    boxes[..., :2] += regions.boxes[:, None, :2] - 0.5 * sides - biases[..., :2] * boxes[..., 2:]
    return Candidates(
        rows=rows,
        is_remote=np.full(len(rows), regions.is_remote),
        is_valid=_suppress_peaks(peaks[..., 0], boxes),
        boxes=boxes,
        logits=peaks[..., :2],
        similarities=similarities,
        descriptors=descriptors,
        queries=queries,
        templates=np.fromiter(templates, object, len(rows)) if table.is_on_host else templates,
    )


def pad_descriptors(descriptors: Floats) -> Floats:
    """Return `descriptors` with zeros for the color signature, if the network computes none."""
    missing_count = DESCRIPTOR_SIZE - descriptors.shape[-1]
    if not missing_count:
        return descriptors
    zeros = np.zeros((*descriptors.shape[:-1], missing_count), np.float32)
    return np.concatenate([descriptors, zeros], -1)


def _rescale_embeddings(table: TargetTable, embedding_norm: np.floating) -> None:
    """Make stored embeddings give their own cosines with descriptors, of which they are a part."""
    rows = table.tracks["lacks_signatures"]
    embeddings = np.asarray(table.memories["descriptors"][rows])
    norms = np.linalg.norm(embeddings, axis=2, keepdims=True)
    table.memories["descriptors"][rows] = embeddings / (embedding_norm * norms + 1e-9)


@cache
def _build_position_prior(crop_size: int) -> Floats:
    """Return a row of cell weights that favor the center when a crop has too many peaks."""
    offsets = np.arange(0, crop_size, STRIDE) - crop_size / 2
    gaussian = np.exp(-0.5 * (offsets / (0.6 * TARGET_SIZE)) ** 2)
    return np.asarray(0.3 + np.outer(gaussian, gaussian), np.float32).reshape(1, -1)


def _suppress_peaks(logits: Array, boxes: Array) -> Array:
    """Return the (R, K) mask of the peaks that non-maximum suppression keeps."""
    is_valid = logits >= MIN_PEAK_LOGIT
    if np.count_nonzero(is_valid[:, 1:]):
        iou = compute_iou(boxes[:, :, None], boxes[:, None])
        is_valid &= ~((iou > NMS_IOU_THRESHOLD) & (logits[:, :, None] < logits[:, None])).any(2)
    is_valid[:, 0] = True
    return is_valid
