"""What the CVAT, COCO and YOLO sinks share: class names, frame sampling and image archives."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

from followspot.errors import require_field
from followspot.frame import Frame
from followspot.operators.base import FileSink, Step
from followspot.operators.imaging.conversion import convert_to_bgr
from followspot.operators.imaging.jpeg import encode_jpeg
from followspot.types import Box, Observation

DEFAULT_CLASS_NAME = "object"
"""The class of a target that has no label."""
IMAGE_JPEG_QUALITY = 95


@dataclass(frozen=True, kw_only=True)
class ImageDatasetSink(FileSink):
    """Writes each frame as one image of an object detection dataset."""

    needs_frames = True
    every_seconds: float = 0.0
    """The minimum interval between images. By default every frame is written."""
    classes: tuple[str, ...] | None = None
    """The labels to write, in the order of their ids. By default all, as they first appear."""

    def __post_init__(self) -> None:
        require_field(self, "every_seconds", self.every_seconds >= 0, "0 or more")
        if self.classes is not None:
            distinct_count = len({name.casefold() for name in self.classes})
            is_valid = 0 < distinct_count == len(self.classes)
            require_field(self, "classes", is_valid, "1 or more distinct labels")

    @property
    def is_archive(self) -> bool:
        return self.path.lower().endswith(".zip")


class Annotation(NamedTuple):
    class_index: int
    box: Box
    observation: Observation


class Sample(NamedTuple):
    """One image of a dataset."""

    frame: Frame
    annotations: list[Annotation]

    @property
    def stem(self) -> str:
        """The file name without its suffix, as CVAT names the frames of a video."""
        return f"frame_{self.frame.index:06d}"


class SampleSelector:
    """Selects one source's samples, and numbers their classes from 0."""

    def __init__(self, sink: ImageDatasetSink) -> None:
        self._sink = sink
        self.class_names = list(sink.classes or ())
        self._class_indices = {
            name.casefold(): index for index, name in enumerate(self.class_names)
        }
        self._next_sample_time = -math.inf

    def select_sample(self, step: Step) -> Sample | None:
        """Return the sample of `step`, or None if it has no frame or none is due."""
        if step.frame is None or step.frame.time < self._next_sample_time:
            return None
        self._next_sample_time = step.frame.time + self._sink.every_seconds - 1e-6
        annotations = []
        for observation in step.observations:
            box = observation.box
            if box is None or min(box.w, box.h) <= 0:
                continue
            class_index = self._resolve_class_index(observation.label or DEFAULT_CLASS_NAME)
            if class_index is not None:
                annotations.append(Annotation(class_index, box, observation))
        return Sample(step.frame, annotations)

    def _resolve_class_index(self, name: str) -> int | None:
        """Return the index of the class `name`, which may be new, or None if it is omitted."""
        key = name.casefold()
        if key not in self._class_indices and self._sink.classes is None:
            self._class_indices[key] = len(self.class_names)
            self.class_names.append(name)
        return self._class_indices.get(key)


@contextmanager
def open_archive(path: Path) -> Iterator[ZipFile]:
    """Yield a new ZIP archive at `path`, which may be a pipe."""
    with path.open("wb") as file, ZipFile(file, "w", ZIP_DEFLATED) as archive:
        yield archive


def write_image(archive: ZipFile, directory: str, sample: Sample) -> None:
    """Add the sample's frame to `archive` as a JPEG, which is not compressed again."""
    jpeg = encode_jpeg(convert_to_bgr(sample.frame), IMAGE_JPEG_QUALITY)
    archive.writestr(f"{directory}/{sample.stem}.jpg", jpeg, ZIP_STORED)
