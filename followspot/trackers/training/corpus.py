"""Reads training data into tiles of a fixed size, each centered on one object."""

import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from followspot.errors import InputError
from followspot.frame import Floats, Frame, Pixels
from followspot.io.images import decode_image
from followspot.trackers.crop import Window, crop
from followspot.trackers.datasets import LabelledSequence, OpenVideo, find_sequences
from followspot.trackers.labels import LabelledTrack

# In pixels. An object's size is the square root of its box's area.
IMAGE_TILE_SIZE = 192
IMAGE_OBJECT_SIZE = 72
VIDEO_TILE_SIZE = 352
VIDEO_OBJECT_SIZE = 56
MIN_BOX_SIDE = 5

MAX_VIDEO_CROPS = 24_000
"""Each takes 372 kB. A larger data set is subsampled evenly."""
MAX_CROPS_PER_TRACK = 90
HOLDOUT_INTERVAL = 6
EXEMPLAR_VISIBILITY_THRESHOLD = 0.7
"""More than this fraction of an object must be visible in the first view of a clip."""


class MaskedImage(NamedTuple):
    """An RGB image that is no larger than a tile, and its object's mask of 0 and 255."""

    image: Pixels
    mask: Pixels


@dataclass(frozen=True)
class VideoCrops:
    """Crops of labelled videos, ordered by track and then by frame."""

    tiles: Pixels
    """(N, VIDEO_TILE_SIZE, VIDEO_TILE_SIZE, 3), RGB."""
    object_sizes: Floats
    """(N, 2): width and height, in tile pixels."""
    visibility: Floats
    """(N,): the visible fraction of each object."""
    origins: NDArray[np.int64]
    """(N, 3): the indices of the sequence, the track and the frame."""
    pixel_steps: Floats
    """(N,): frame pixels for each tile pixel. Below 1, the tile is an enlargement."""


@dataclass(frozen=True)
class Corpus:
    masked_images: list[MaskedImage]
    video_crops: VideoCrops


class _SelectedTrack(NamedTuple):
    sequence_index: int
    labels: LabelledTrack


class _VideoCrop(NamedTuple):
    """One row of `VideoCrops`."""

    tile: Pixels
    object_size: NDArray[np.float64]
    visibility: float
    origin: tuple[int, int, int]
    pixel_step: float


def split_holdout(
    sequences: Sequence[LabelledSequence],
) -> tuple[list[LabelledSequence], list[LabelledSequence]]:
    """Return the training sequences, and the held-out ones on which thresholds are tuned."""
    held_out = list(sequences[HOLDOUT_INTERVAL // 2 :: HOLDOUT_INTERVAL])
    held_out_labels = {sequence.labels for sequence in held_out}
    return [sequence for sequence in sequences if sequence.labels not in held_out_labels], held_out


def find_training_sequences(roots: Sequence[Path]) -> list[LabelledSequence]:
    """Return the labelled sequences under `roots` that are not held out. There must be one."""
    sequences, _ = split_holdout([sequence for root in roots for sequence in find_sequences(root)])
    if not sequences:
        raise InputError(
            f"{', '.join(map(str, roots))}: no labelled sequence found; "
            "a sequence is a directory with groundtruth.txt, groundtruth_rect.txt or gt.txt, "
            "or a video with VIDEO.gt.txt beside it"
        )
    return sequences


def read_corpus(roots: Sequence[Path], open_video: OpenVideo) -> Corpus:
    """Read the labelled sequences and the zip files of masked images under `roots`."""
    video_crops = _read_video_crops(find_training_sequences(roots), open_video)
    archives = [path for root in roots for path in sorted(root.glob("**/stills/*.zip"))]
    with ThreadPoolExecutor() as pool:
        images = [image for batch in pool.map(read_masked_images, archives) for image in batch]
    return Corpus(images or list(_derive_masked_images(video_crops)), video_crops)


def read_masked_images(path: Path) -> list[MaskedImage]:
    if not zipfile.is_zipfile(path):
        raise InputError(f"{path}: is not a zip file")
    masked_images = []
    with zipfile.ZipFile(path) as archive:
        names = set(archive.namelist())
        for name in sorted(name for name in names if name.endswith((".webp", ".jpg"))):
            mask_name = str(PurePosixPath(name).with_suffix(".png"))
            if mask_name not in names:
                raise InputError(f"{path}: {name} has no mask {mask_name}")
            image = decode_image(archive.read(name), f"{path}: {name}", cv2.IMREAD_COLOR_RGB)
            mask = decode_image(
                archive.read(mask_name), f"{path}: {mask_name}", cv2.IMREAD_GRAYSCALE
            )
            if mask.shape != image.shape[:2] or not mask.any():
                raise InputError(f"{path}: {mask_name} is empty, or is not the size of {name}")
            masked_images.append(_fit_to_tile(image, mask))
    # Downscaling can erase a thin mask.
    return [masked_image for masked_image in masked_images if masked_image.mask.any()]


def _fit_to_tile(image: Pixels, mask: Pixels) -> MaskedImage:
    """Downscale the image if its object is too large, and crop a tile around the object."""
    x, y, width, height = cv2.boundingRect(mask)
    scale = min(
        1, IMAGE_OBJECT_SIZE / (width * height) ** 0.5, 0.9 * IMAGE_TILE_SIZE / max(width, height)
    )
    rgba = np.dstack([image, _binarize_mask(mask, threshold=0)])
    rgba = np.asarray(cv2.resize(rgba, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA))
    left = round((x + width / 2) * scale) - IMAGE_TILE_SIZE // 2
    top = round((y + height / 2) * scale) - IMAGE_TILE_SIZE // 2
    rgba = rgba[max(top, 0) : top + IMAGE_TILE_SIZE, max(left, 0) : left + IMAGE_TILE_SIZE]
    return MaskedImage(rgba[..., :3].astype(np.uint8), _binarize_mask(rgba[..., 3], threshold=127))


def _binarize_mask(mask: Pixels, threshold: int) -> Pixels:
    return np.where(mask > threshold, np.uint8(255), np.uint8(0))


def _derive_masked_images(crops: VideoCrops) -> Iterator[MaskedImage]:
    """Yield some of `crops` with the ellipse inside each box as a mask, for data without masks."""
    center = (VIDEO_TILE_SIZE / 2, VIDEO_TILE_SIZE / 2)
    for index in np.flatnonzero(crops.visibility > EXEMPLAR_VISIBILITY_THRESHOLD)[::4]:
        width, height = crops.object_sizes[index].tolist()
        mask = np.zeros((VIDEO_TILE_SIZE, VIDEO_TILE_SIZE), np.uint8)
        cv2.ellipse(mask, (center, (width, height), 0), 255, cv2.FILLED)
        yield _fit_to_tile(crops.tiles[index], mask)


def _find_usable_rows(track: LabelledTrack) -> NDArray[np.intp]:
    return np.flatnonzero((track.boxes[:, 2:] >= MIN_BOX_SIDE).all(1))


def _subsample_indices(count: int, max_count: int) -> list[int]:
    """Return at most `max_count` evenly spaced indices below `count`."""
    return [int(index) for index in np.linspace(0, count - 1, min(count, max_count)).round()]


def _select_tracks(sequences: Sequence[LabelledSequence]) -> list[_SelectedTrack]:
    tracks = [
        _SelectedTrack(sequence_index, track)
        for sequence_index, sequence in enumerate(sequences)
        for track in sequence.read_tracks()
        if (track.visible[_find_usable_rows(track)] > EXEMPLAR_VISIBILITY_THRESHOLD).sum() >= 2
    ]
    if not tracks:
        raise InputError(
            f"no object is labelled, with a visibility over {EXEMPLAR_VISIBILITY_THRESHOLD}, "
            "in two or more frames"
        )
    return [tracks[index] for index in _subsample_indices(len(tracks), MAX_VIDEO_CROPS // 2)]


def _read_video_crops(sequences: Sequence[LabelledSequence], open_video: OpenVideo) -> VideoCrops:
    tracks = _select_tracks(sequences)
    # By sequence index and then frame index: the (track index, label row) pairs to crop.
    requests: dict[int, dict[int, list[tuple[int, int]]]] = defaultdict(lambda: defaultdict(list))
    for track_index, track in enumerate(tracks):
        rows = _find_usable_rows(track.labels)
        max_count = MAX_CROPS_PER_TRACK
        if sequences[track.sequence_index].is_scene:
            # A scene has many people, and the appearance of each changes slowly.
            max_count //= 2
        max_count = min(max_count, MAX_VIDEO_CROPS // len(tracks))
        for row in rows[_subsample_indices(len(rows), max_count)].tolist():
            frame_index = int(track.labels.frames[row])
            requests[track.sequence_index][frame_index].append((track_index, row))

    crops = []
    for sequence_index, frame_requests in requests.items():
        for frame in sequences[sequence_index].read_frames(open_video, frame_requests):
            for track_index, row in frame_requests[frame.index]:
                if video_crop := _crop_object(frame, tracks[track_index], track_index, row):
                    crops.append(video_crop)
    if not crops:
        raise InputError("no labelled box lies inside its frame")
    crops.sort(key=lambda video_crop: video_crop.origin)
    return VideoCrops(
        tiles=np.stack([video_crop.tile for video_crop in crops]),
        object_sizes=np.array([video_crop.object_size for video_crop in crops], np.float32),
        visibility=np.array([video_crop.visibility for video_crop in crops], np.float32),
        origins=np.array([video_crop.origin for video_crop in crops], np.int64),
        pixel_steps=np.array([video_crop.pixel_step for video_crop in crops], np.float32),
    )


def _crop_object(
    frame: Frame, track: _SelectedTrack, track_index: int, row: int
) -> _VideoCrop | None:
    """Return the crop for one label row, or None unless most of its box is inside the frame."""
    box = track.labels.boxes[row]
    top_left, bottom_right = np.clip([box[:2], box[:2] + box[2:]], 0, [frame.width, frame.height])
    size = bottom_right - top_left
    if not size.prod() > 0.5 * box[2:].prod():
        return None
    # Frame pixels for each tile pixel.
    scale = max(size.prod() ** 0.5 / VIDEO_OBJECT_SIZE, 2 * size.max() / VIDEO_TILE_SIZE)
    x, y = top_left + size / 2
    return _VideoCrop(
        tile=crop([Window(frame, x, y, scale * VIDEO_TILE_SIZE)], VIDEO_TILE_SIZE)[0],
        object_size=size / scale,
        visibility=track.labels.visible[row],
        origin=(track.sequence_index, track_index, frame.index),
        pixel_step=scale,
    )
