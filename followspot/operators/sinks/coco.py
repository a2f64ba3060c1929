"""Writes a COCO object detection dataset."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from shutil import copyfileobj
from tempfile import TemporaryFile
from typing import IO, Any

from followspot.operators.base import Step, Write
from followspot.operators.sinks.dataset import (
    ImageDatasetSink,
    Sample,
    SampleSelector,
    open_archive,
    write_image,
)

ANNOTATIONS_NAME = "annotations/instances_default.json"
IMAGE_DIRECTORY = "images/default"


@dataclass(frozen=True, kw_only=True)
class Coco(ImageDatasetSink):
    """COCO JSON, with its images if `path` ends in `.zip`. It is readable once its source ends."""

    @contextmanager
    def writer(self, file: Path, source: str, live: bool) -> Iterator[Write]:
        selector = SampleSelector(self)
        with ExitStack() as stack:
            archive = stack.enter_context(open_archive(file)) if self.is_archive else None
            document = _CocoDocument(
                _SpooledArray(stack.enter_context(TemporaryFile())),
                _SpooledArray(stack.enter_context(TemporaryFile())),
            )

            def write_step(step: Step) -> None:
                if sample := selector.select_sample(step):
                    if archive:
                        write_image(archive, IMAGE_DIRECTORY, sample)
                    document.add_sample(sample)

            try:
                yield write_step
            finally:
                with (
                    archive.open(ANNOTATIONS_NAME, "w", force_zip64=True)
                    if archive
                    else file.open("wb")
                ) as output:
                    document.write_json(output, source, selector.class_names)


class _SpooledArray:
    """A JSON array of objects that is kept in `spool`. It numbers them from 1."""

    def __init__(self, spool: IO[bytes]) -> None:
        self._spool = spool
        self._last_id = 0

    def append_record(self, **fields: Any) -> int:
        """Append an object, and return its `id`."""
        separator = ",\n" if self._last_id else ""
        self._last_id += 1
        self._spool.write((separator + json.dumps({"id": self._last_id, **fields})).encode())
        return self._last_id

    def write_json(self, output: IO[bytes]) -> None:
        self._spool.seek(0)
        output.write(b"[")
        copyfileobj(self._spool, output)
        output.write(b"]")


class _CocoDocument:
    def __init__(self, images: _SpooledArray, annotations: _SpooledArray) -> None:
        self._images = images
        self._annotations = annotations
        self._track_ids: dict[str, int] = defaultdict(count(1).__next__)

    def add_sample(self, sample: Sample) -> None:
        image_id = self._images.append_record(
            file_name=f"{sample.stem}.jpg", width=sample.frame.width, height=sample.frame.height
        )
        for class_index, box, observation in sample.annotations:
            target = observation.target
            self._annotations.append_record(
                image_id=image_id,
                category_id=class_index + 1,
                bbox=[round(float(value), 2) for value in box],
                area=round(float(box.w * box.h), 2),
                segmentation=[],
                iscrowd=0,
                score=round(float(observation.score), 3),
                attributes={"track_id": self._track_ids[target], "target": target},
            )

    def write_json(self, output: IO[bytes], source: str, class_names: list[str]) -> None:
        categories = [
            {"id": category_id, "name": name, "supercategory": ""}
            for category_id, name in enumerate(class_names, 1)
        ]
        header = {"info": {"description": source}, "licenses": [], "categories": categories}
        output.write(json.dumps(header).removesuffix("}").encode() + b',\n"images": ')
        self._images.write_json(output)
        output.write(b',\n"annotations": ')
        self._annotations.write_json(output)
        output.write(b"}\n")
