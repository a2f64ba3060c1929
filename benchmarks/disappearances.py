"""Generate a labelled set of occlusions, exits and cuts from the held-out training clips.

python benchmarks/disappearances.py TRAINING_DIRECTORY OUTPUT_DIRECTORY

Each clip whose first object is labelled in every frame gets one of the three effects.
"""

import sys
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from followspot.operators.sources.synthetic import write_video
from followspot.operators.sources.video_file import VideoFile
from followspot.trackers.crop import Window, crop
from followspot.trackers.datasets import LabelledSequence, find_sequences
from followspot.trackers.training.corpus import split_holdout
from followspot.types import Box

DURATION_SECONDS = 14
PERIOD_SECONDS = 6
MIN_VISIBLE_FRACTION = 0.15
"""A target with less of its box visible is labelled absent."""


class SourceClip(NamedTuple):
    """A decoded sequence, and the boxes of its first object."""

    images: list[np.ndarray]  # Each (H, W, 3), BGR.
    boxes: list[Box]
    fps: int


class LabeledImage(NamedTuple):
    """An output frame and its ground truth."""

    image: np.ndarray
    box: Box
    visible_fraction: float


def compute_phase(seconds: float) -> float:
    """Return a phase that runs from -1 to 1 during each effect, which lasts 3.5 s of a period."""
    return (seconds % PERIOD_SECONDS - 4) / 1.75


def apply_occlusion(
    image: np.ndarray, box: Box, seconds: float, other_image: np.ndarray
) -> LabeledImage:
    """Slide a patch of `other_image` across the target, pausing while it covers it."""
    phase = compute_phase(seconds)
    if abs(phase) >= 1:
        return LabeledImage(image, box, 1)
    height, width = image.shape[:2]
    offset = np.sign(phase) * max(abs(phase) - 0.35, 0) * 2  # In box widths.
    occluder = Box(box.x + box.w * (offset - 0.25), box.y - box.h * 0.25, 1.5 * box.w, 1.5 * box.h)
    x, y, w, h = map(round, occluder.inside(width, height))
    if w > 0 and h > 0:
        image = image.copy()
        region = image[y : y + h, x : x + w]
        region[:] = other_image[-region.shape[0] :, : region.shape[1]]
    return LabeledImage(image, box, min(1, max(0, abs(offset) - 0.25)))


def apply_exit(
    image: np.ndarray, box: Box, seconds: float, other_image: np.ndarray
) -> LabeledImage:
    """Pan until the target is outside the frame, and back. The direction alternates."""
    height, width = image.shape[:2]
    exits_left = seconds % (2 * PERIOD_SECONDS) < PERIOD_SECONDS
    max_dx = -box.x - 1.3 * box.w if exits_left else width - box.x + 0.3 * box.w
    dx = round(max_dx * min(1, max(0, 1.5 * (1 - abs(compute_phase(seconds))))))
    translation = np.float32([[1, 0, dx], [0, 1, 0]])
    image = cv2.warpAffine(image, translation, (width, height), borderMode=cv2.BORDER_REPLICATE)
    visible_box = box._replace(x=box.x + dx).inside(width, height)
    return LabeledImage(image, visible_box, visible_box.w / box.w)


def apply_cut(image: np.ndarray, box: Box, seconds: float, other_image: np.ndarray) -> LabeledImage:
    """Cut to `other_image`, and then back to the mirrored scene, so that the target has moved."""
    if abs(compute_phase(seconds)) < 0.4:
        return LabeledImage(other_image, box, 0)
    is_mirrored = (seconds + 2) // PERIOD_SECONDS % 2 == 1
    if is_mirrored:
        mirrored_box = box._replace(x=image.shape[1] - box.x - box.w)
        return LabeledImage(image[:, ::-1].copy(), mirrored_box, 1)
    return LabeledImage(image, box, 1)


EFFECTS = {"occlusion": apply_occlusion, "leaving": apply_exit, "cut": apply_cut}
"""By the suffix of the output sequence's name."""


def read_clip(sequence: LabelledSequence) -> SourceClip:
    """Decode `sequence`, converting colors as the tracker's crops do."""
    video = VideoFile(sequence.list_media_files()[0])
    side = max(video.width, video.height)
    images = []
    for frame in video:
        (square_image,) = crop([Window(frame, side / 2, side / 2, side)], side)
        # The encoder's YUV 4:2:0 needs even sides.
        images.append(square_image[: video.height // 2 * 2, : video.width // 2 * 2, ::-1])
    return SourceClip(
        images, [Box(*row) for row in sequence.read_tracks()[0].boxes], int(video.fps)
    )


def write_sequence(directory: Path, frames: list[LabeledImage], clip: SourceClip) -> None:
    """Write `frames`, which were made from `clip`, in followspot's dataset layout."""
    images = (np.ascontiguousarray(frame.image) for frame in frames)
    write_video(directory / "video.mp4", images, clip.fps)
    labels = [
        frame.box if frame.visible_fraction >= MIN_VISIBLE_FRACTION else [np.nan] * 4
        for frame in frames
    ]
    np.savetxt(directory / "groundtruth.txt", labels, fmt="%.2f", delimiter=",")
    (directory / "targets.csv").write_text(f"frame,target,x,y,w,h\n0,1,{clip.boxes[0]}\n")


def main(training_directory: Path, output_directory: Path) -> None:
    _, held_out = split_holdout(find_sequences(training_directory))
    clips = {sequence.name: read_clip(sequence) for sequence in held_out}
    clips = {name: clip for name, clip in clips.items() if len(clip.boxes) == len(clip.images)}
    first_images = [clip.images[0] for clip in clips.values()]
    for clip_index, (name, clip) in enumerate(clips.items()):
        height, width = clip.images[0].shape[:2]
        other_image = cv2.resize(first_images[clip_index - len(clips) // 2], (width, height))
        # The clip plays forward and backward until it fills the duration.
        cycle_indices = [*range(len(clip.boxes)), *range(len(clip.boxes) - 2, 0, -1)]
        source_indices = np.resize(cycle_indices, DURATION_SECONDS * clip.fps)
        suffix, apply_effect = list(EFFECTS.items())[clip_index % len(EFFECTS)]
        frames = [
            apply_effect(
                clip.images[source_index],
                clip.boxes[source_index],
                output_index / clip.fps,
                other_image,
            )
            for output_index, source_index in enumerate(source_indices)
        ]
        write_sequence(output_directory / f"{name}-{suffix}", frames, clip)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
