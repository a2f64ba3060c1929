"""Short labelled videos in memory, cut from the training sequences."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from followspot.frame import Frame, Pixels, get_rgb_matrix
from followspot.trackers.datasets import LabelledSequence, OpenVideo
from followspot.trackers.longterm.geometry import compute_areas
from followspot.trackers.longterm.table import Array

MAX_SOURCE_FRAMES = 900
MAX_SOURCE_PIXELS = 600_000_000
"""Only a random part of a longer sequence is held in memory."""
EPISODE_FRAME_COUNT = 90
MIN_LONG_CLIP_FRAMES = 100
MIN_FPS = 6
MAX_FPS = 30
LABELS_PER_EPISODE = 1100
MAX_EPISODES_PER_SEQUENCE = 6


@dataclass
class Episode:
    """T images of O objects."""

    images: list[Pixels]
    """BGR. Several may be one array, so none may be modified in place."""
    fps: float
    boxes: Array
    """(T, O, 4): center and size, or NaN where the object is absent."""
    visibility: Array
    """(T, O)."""
    is_from_short_clip: bool = False

    @property
    def frame_size(self) -> Array:
        return np.array(self.images[0].shape[1::-1])

    def clip_boxes(self) -> None:
        """Limit the boxes to the frame, and scale their visibility by the fraction inside it."""
        centers, sizes = np.split(self.boxes, 2, 2)
        starts = (centers - sizes / 2).clip(0, self.frame_size)
        ends = (centers + sizes / 2).clip(0, self.frame_size)
        fractions = np.nan_to_num(compute_areas(ends - starts) / compute_areas(sizes))
        self.boxes = np.concatenate([(starts + ends) / 2, ends - starts], 2)
        self.boxes[fractions == 0] = np.nan
        self.visibility = np.minimum(self.visibility, fractions)


def read_labels(sequence: LabelledSequence) -> tuple[Array, Array]:
    """Return the boxes and the visibility of a whole sequence, as `Episode` holds them."""
    tracks = sequence.read_tracks()
    frame_count = 1 + max((track.frames[-1] for track in tracks), default=0)
    boxes = np.full((frame_count, len(tracks), 4), np.nan)
    visibility = np.zeros((frame_count, len(tracks)))
    for index, track in enumerate(tracks):
        boxes[track.frames, index] = track.boxes
        visibility[track.frames, index] = track.visible
    boxes[..., :2] += boxes[..., 2:] / 2
    return boxes, visibility


def cut_episodes(
    sequence: LabelledSequence, open_video: OpenVideo, random: Generator
) -> Iterator[Episode]:
    """Yield parts of `sequence` at random speeds and directions, more if it has many labels."""
    boxes, visibility = read_labels(sequence)
    first_index = int(random.integers(max(len(boxes) - MAX_SOURCE_FRAMES, 0) + 1))
    frames = []
    for frame in sequence.read_frames(open_video, range(first_index, len(boxes))):
        frames.append(frame)
        pixel_count = len(frames) * frame.width * frame.height
        if len(frames) == MAX_SOURCE_FRAMES or pixel_count > MAX_SOURCE_PIXELS:
            break
    if len(frames) < 2:
        return
    source_fps = (len(frames) - 1) / (frames[-1].time - frames[0].time)
    label_count = int(np.count_nonzero(visibility[first_index : first_index + len(frames)]))
    for _ in range(min(1 + label_count // LABELS_PER_EPISODE, MAX_EPISODES_PER_SEQUENCE)):
        max_stride = min(source_fps / MIN_FPS, len(frames) / EPISODE_FRAME_COUNT)
        # The network runs at about 10 Hz whatever the frame rate, so high ones are rarely needed.
        stride = int(random.integers(1, max(int(max_stride), 1) + 1, 2).max())
        positions = _sample_positions(len(frames), stride, random)
        images = {position: _convert_to_bgr(frames[position]) for position in set(positions)}
        fps = source_fps / stride
        if random.random() < 0.4:
            # A higher frame rate makes everything move and change faster.
            fps = max(fps, min(fps * random.uniform(1, 2.5), MAX_FPS))
        indices = [frames[position].index for position in positions]
        is_present = visibility[indices].any(0)
        yield Episode(
            [images[position] for position in positions],
            fps,
            boxes[indices][:, is_present],
            visibility[indices][:, is_present],
            is_from_short_clip=len(frames) < MIN_LONG_CLIP_FRAMES,
        )


def _sample_positions(frame_count: int, stride: int, random: Generator) -> list[int]:
    """Return an episode's indices into `frame_count` frames. A short clip plays back and forth."""
    span = stride * EPISODE_FRAME_COUNT
    start = random.integers(max(frame_count - span, 0) + 1)
    period = 2 * (frame_count - 1)
    phases = (start + np.arange(0, min(span, period), stride)) % period
    positions = np.minimum(phases, period - phases)
    if random.random() < 0.4:
        positions = frame_count - 1 - positions
    return [int(position) for position in positions]


def _convert_to_bgr(frame: Frame) -> Pixels:
    if frame.encoding is None:
        return frame.planes[0]
    planes = [cv2.resize(plane, (frame.width, frame.height)) for plane in frame.planes]
    bgr_matrix = get_rgb_matrix(frame.encoding)[::-1].copy()
    return np.asarray(cv2.transform(cv2.merge(planes), bgr_matrix), np.uint8)
