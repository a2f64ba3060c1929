"""Finds labelled sequences in the layouts of followspot, OTB, GOT-10k, LaSOT, VOT, MOT and CVAT."""

import os
import re
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from followspot.errors import InputError
from followspot.frame import Frame
from followspot.io.images import decode_image, list_images
from followspot.io.number_table import read_number_table
from followspot.io.text import read_text
from followspot.trackers.labels import (
    LabelledTrack,
    is_cvat_export,
    read_ignored_tracks,
    read_mot_tracks,
    read_single_track,
)
from followspot.trackers.sequence_info import MAX_METADATA_BYTES, read_sequence_info

OpenVideo = Callable[[Path], Iterable[Frame]]

_OTB_FIRST_LABEL_INDEX = {"David": 299, "Diving": 0, "Football1": 0, "Freeman3": 0, "Freeman4": 0}
"""For the OTB sequences that have more images than labels."""
_LABEL_FILE_PATTERN = re.compile(r"groundtruth(_rect(\.\d+)?)?\.txt|(.+\.)?gt\.txt")
_SIDECAR_SUFFIX = ".gt.txt"
"""Appended to a video's file name, this names its label file."""
_IMAGE_SUBDIRECTORIES = ("img", "img1", "color", ".")
_VOT_OBJECT_FILE_PATTERN = re.compile(r"groundtruth_(?!rect\b)(.+)\.txt")
"""A VOT sequence with several objects has such a file for each."""
_CVAT_STEM_PATTERN = re.compile(r"[0-9]{6,15}")
"""CVAT numbers frames from 1, unless the images that it was given had numbers as names."""
_UNLABELLED_SEQUENCE_PREFIX = "GOT-10k_Test_"
"""These sequences label only their first frame."""
_VISIBILITY_FILE_NAMES = ("absence.label", "cover.label")
"""Unlike VOT's other `.label` files, these of GOT-10k are not attributes."""


@dataclass(frozen=True)
class LabelledSequence:
    """A video or a series of images, and the file that labels it."""

    name: str
    directory: Path
    labels: Path
    """The label file."""

    @property
    def is_scene(self) -> bool:
        """Whether the labels are MOTChallenge rows, which omit frames where an object is absent."""
        return self.labels.name.endswith("gt.txt")

    @property
    def video_path(self) -> Path | None:
        """The video file, or None for a series of images."""
        if self.labels.name.endswith(_SIDECAR_SUFFIX):
            return self.labels.with_name(self.labels.name.removesuffix(_SIDECAR_SUFFIX))
        path = self.directory / "video.mp4"
        return path if path.exists() else None

    def read_tracks(self) -> list[LabelledTrack]:
        """Read the ground truth of every object."""
        if self.is_scene:
            return read_mot_tracks(self.labels, self._list_frame_numbers())
        return [read_single_track(self.labels)]

    def read_ignored_tracks(self) -> list[LabelledTrack]:
        """Read a scene's objects that are neither required nor counted as false."""
        frame_numbers = self._list_frame_numbers()
        tracks = read_ignored_tracks(self.labels, frame_numbers)
        if path := self.find_companion_file("distractors.txt"):
            tracks += read_ignored_tracks(path, frame_numbers, is_whole_file=True)
        return tracks

    def find_companion_file(self, name: str) -> Path | None:
        """Return the sequence's file `name`, or `VIDEO.name` if its labels are `VIDEO.gt.txt`."""
        if self.labels.name.endswith(_SIDECAR_SUFFIX):
            name = f"{self.name}.{name}"
        path = self.directory / name
        return path if path.is_file() else None

    def read_attributes(self) -> dict[str, NDArray[np.int64] | None]:
        """Return each attribute's frame indices, or None if it applies to every frame."""
        attributes: dict[str, NDArray[np.int64] | None] = {}
        for path in sorted(self.directory.glob("[!.]*")):
            if path.name in ("attributes.txt", "attrs.txt"):
                names = re.split(r"[,;\r\n]", read_text(path, MAX_METADATA_BYTES))
                attributes |= {name.strip(): None for name in names if name.strip()}
            elif path.suffix in (".tag", ".label") and path.name not in _VISIBILITY_FILE_NAMES:
                flags = read_number_table(path, 1, may_be_empty=True)
                attributes[path.stem] = np.flatnonzero(flags)
        return attributes

    def read_frames(
        self, open_video: OpenVideo, indices: Container[int] | None = None
    ) -> Iterator[Frame]:
        """Yield every frame, or only those at `indices`."""
        if video_path := self.video_path:
            for frame in open_video(video_path):
                if indices is None or frame.index in indices:
                    yield frame
            return
        fps = read_sequence_info(self.directory).fps
        for index, path in enumerate(self.list_media_files()):
            if indices is None or index in indices:
                yield Frame(index, index / fps, (decode_image(path.read_bytes(), str(path)),))

    def list_media_files(self) -> list[Path]:
        """Return the video file, or the image files in frame order."""
        if video_path := self.video_path:
            return [video_path]
        images = self._list_images()
        if not images:
            raise InputError(f"{self.directory}: has labels, but neither video.mp4 nor images")
        if self.is_scene:
            return images
        row_count = len(read_single_track(self.labels).frames)
        if len(images) > row_count and self.directory.name in _OTB_FIRST_LABEL_INDEX:
            images = images[_OTB_FIRST_LABEL_INDEX[self.directory.name] :][:row_count]
        if len(images) != row_count:
            raise InputError(f"{self.labels}: has {row_count} rows for {len(images)} images")
        return images

    def _list_images(self) -> list[Path]:
        """Return the images of the first candidate directory that has any."""
        stated_name = read_sequence_info(self.directory).image_subdirectory
        names = filter(None, (stated_name, *_IMAGE_SUBDIRECTORIES))
        return next(filter(None, (list_images(self.directory / name) for name in names)), [])

    def _list_frame_numbers(self) -> list[int]:
        """Return each image's frame number if CVAT named the images, and otherwise nothing."""
        if self.video_path or not is_cvat_export(self.labels):
            return []
        stems = [path.stem for path in self._list_images()]
        return list(map(int, stems)) if all(map(_CVAT_STEM_PATTERN.fullmatch, stems)) else []


def find_sequences(root: Path) -> list[LabelledSequence]:
    """Return every labelled sequence in or under `root`, sorted by the path of its labels."""
    if not root.is_dir():
        raise InputError(f"{root}: no such directory")
    sequences = []
    for parent, _, file_names in os.walk(root.resolve(), followlinks=True):
        if Path(parent).name.startswith(_UNLABELLED_SEQUENCE_PREFIX):
            continue
        for file_name in _select_label_files(file_names):
            sequence = _create_sequence(Path(parent, file_name))
            # Skip an empty file for one of OTB's two targets, or for a video where nothing moved.
            is_only_label_file = sequence.name == sequence.directory.name
            if is_only_label_file or sequence.labels.read_bytes().strip():
                sequences.append(sequence)
    return sorted(sequences, key=lambda sequence: sequence.labels)


def _select_label_files(file_names: list[str]) -> list[str]:
    """Return the label files among the `file_names` of one directory."""
    if "sequence" in file_names and (
        object_files := list(filter(_VOT_OBJECT_FILE_PATTERN.fullmatch, file_names))
    ):
        return object_files
    # An archive made on macOS has a hidden file, ._NAME, beside each file.
    return [name for name in filter(_LABEL_FILE_PATTERN.fullmatch, file_names) if name[0] != "."]


def _create_sequence(labels: Path) -> LabelledSequence:
    directory = labels.parent
    if labels.name.endswith(_SIDECAR_SUFFIX):
        name = labels.name.removesuffix(_SIDECAR_SUFFIX)
        return LabelledSequence(name, directory, labels)
    if match := _VOT_OBJECT_FILE_PATTERN.fullmatch(labels.name):
        return LabelledSequence(f"{directory.name}-{match[1]}", directory, labels)
    if directory.name == "gt":
        directory = directory.parent
    # OTB numbers the label files of a video with two targets: groundtruth_rect.2.txt.
    name = directory.name + "".join(labels.suffixes[:-1]).replace(".", "-")
    return LabelledSequence(name, directory, labels)
