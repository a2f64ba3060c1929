"""Writes a YOLO object detection dataset."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import yaml

from followspot.errors import require_field
from followspot.operators.base import Step, Write
from followspot.operators.sinks.dataset import (
    DEFAULT_CLASS_NAME,
    ImageDatasetSink,
    Sample,
    SampleSelector,
    open_archive,
    write_image,
)

IMAGE_DIRECTORY = "images/train"
LABEL_DIRECTORY = "labels/train"


@dataclass(frozen=True, kw_only=True)
class Yolo(ImageDatasetSink):
    """A ZIP archive of images, YOLO labels and `data.yaml`. It is readable once its source ends."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_field(self, "path", self.is_archive, "a name that ends in .zip")

    @contextmanager
    def writer(self, file: Path, source: str, live: bool) -> Iterator[Write]:
        selector = SampleSelector(self)

        def write_step(step: Step) -> None:
            if sample := selector.select_sample(step):
                archive.writestr(f"{LABEL_DIRECTORY}/{sample.stem}.txt", _format_labels(sample))
                write_image(archive, IMAGE_DIRECTORY, sample)

        with open_archive(file) as archive:
            try:
                yield write_step
            finally:
                names = dict(enumerate(selector.class_names or [DEFAULT_CLASS_NAME]))
                config = {"train": IMAGE_DIRECTORY, "val": IMAGE_DIRECTORY, "names": names}
                archive.writestr("data.yaml", yaml.safe_dump(config))


def _format_labels(sample: Sample) -> str:
    """Return a line for each box: its class, then its center and size as fractions of the image."""
    width = sample.frame.width
    height = sample.frame.height
    return "".join(
        f"{class_index} {box.centre[0] / width:.6f} {box.centre[1] / height:.6f} "
        f"{box.w / width:.6f} {box.h / height:.6f}\n"
        for class_index, box, _ in sample.annotations
    )
