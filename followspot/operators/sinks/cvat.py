"""Writes tracks in the format "CVAT for video 1.1"."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, NamedTuple
from xml.sax.saxutils import escape

from followspot.operators.base import FileSink, Step, Write
from followspot.operators.sinks.dataset import DEFAULT_CLASS_NAME
from followspot.types import Box

MAX_BUFFERED_BOXES = 50_000

_INVALID_XML_CHARACTERS = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")
_TARGET_ATTRIBUTE_DECLARATION = (
    "<attributes><attribute><name>target</name><mutable>False</mutable>"
    "<input_type>text</input_type><default_value/><values/></attribute></attributes>"
)


@dataclass(frozen=True, kw_only=True)
class Cvat(FileSink):
    """CVAT video XML, with one track for each target. It is readable once its source ends."""

    # A track must be closed in the frame after its last row, if there is such a frame.
    needs_frames = True

    @contextmanager
    def writer(self, file: Path, source: str, live: bool) -> Iterator[Write]:
        with TemporaryFile() as spool:
            document = _CvatDocument(spool)
            try:
                yield document.add_step
            finally:
                with file.open("wb") as output:
                    document.write_xml(output, source)


class _SpoolRange(NamedTuple):
    offset: int
    size: int


@dataclass(slots=True)
class _Track:
    """One target's `box` elements: those in the spool, followed by those in memory."""

    label: str = DEFAULT_CLASS_NAME
    spool_ranges: list[_SpoolRange] = field(default_factory=list)
    buffered_elements: list[str] = field(default_factory=list)


class _CvatDocument:
    """Regroups boxes from frame order to track order, through the file `spool`."""

    def __init__(self, spool: IO[bytes]) -> None:
        self._spool = spool
        self._tracks: dict[str, _Track] = {}
        self._buffered_count = 0
        self._previous_boxes: dict[str, Box] = {}
        self._frame_count = 0
        self._frame_size = (0, 0)

    def add_step(self, step: Step) -> None:
        frame = step.frame
        if frame is None:
            return
        self._frame_count = frame.index + 1
        self._frame_size = (frame.width, frame.height)
        boxes = {}
        for observation in step.observations:
            if observation.box:
                boxes[observation.target] = observation.box
                track = self._tracks.setdefault(observation.target, _Track())
                track.label = observation.label or track.label
        # CVAT shows a box in every later frame, until one is marked as outside.
        for target, box in (self._previous_boxes | boxes).items():
            element = _format_box(frame.index, target, box, is_outside=target not in boxes)
            self._tracks[target].buffered_elements.append(element)
            self._buffered_count += 1
        self._previous_boxes = boxes
        if self._buffered_count >= MAX_BUFFERED_BOXES:
            self._flush_buffers()

    def _flush_buffers(self) -> None:
        for track in self._tracks.values():
            if data := "".join(track.buffered_elements).encode():
                track.spool_ranges.append(_SpoolRange(self._spool.tell(), len(data)))
                self._spool.write(data)
                track.buffered_elements.clear()
        self._buffered_count = 0

    def write_xml(self, output: IO[bytes], source: str) -> None:
        self._flush_buffers()
        output.write(self._format_header(source).encode())
        for track_id, track in enumerate(self._tracks.values()):
            label = _escape_text(track.label)
            output.write(f'  <track id="{track_id}" label="{label}" source="auto">\n'.encode())
            for offset, size in track.spool_ranges:
                self._spool.seek(offset)
                output.write(self._spool.read(size))
            output.write(b"  </track>\n")
        output.write(b"</annotations>\n")

    def _format_header(self, source: str) -> str:
        labels = "".join(
            f"      <label><name>{_escape_text(label)}</name>"
            f"{_TARGET_ATTRIBUTE_DECLARATION}</label>\n"
            for label in sorted({track.label for track in self._tracks.values()})
        )
        width, height = self._frame_size
        return (
            '<?xml version="1.0" encoding="utf-8"?>\n'
            "<annotations>\n"
            "  <version>1.1</version>\n"
            "  <meta><task>\n"
            f"    <name>{_escape_text(source)}</name>\n"
            f"    <size>{self._frame_count}</size>\n"
            "    <mode>interpolation</mode>\n"
            "    <start_frame>0</start_frame>\n"
            f"    <stop_frame>{max(0, self._frame_count - 1)}</stop_frame>\n"
            f"    <labels>\n{labels}    </labels>\n"
            f"    <original_size><width>{width}</width><height>{height}</height></original_size>\n"
            "  </task></meta>\n"
        )


def _format_box(frame_index: int, target: str, box: Box, *, is_outside: bool) -> str:
    return (
        f'    <box frame="{frame_index}" keyframe="1" outside="{is_outside:d}" occluded="0" '
        f'xtl="{box.x:.2f}" ytl="{box.y:.2f}" xbr="{box.x + box.w:.2f}" ybr="{box.y + box.h:.2f}" '
        f'z_order="0"><attribute name="target">{_escape_text(target)}</attribute></box>\n'
    )


def _escape_text(text: str) -> str:
    """Return `text` as XML content or as a double-quoted attribute value."""
    return escape(_INVALID_XML_CHARACTERS.sub("\ufffd", text), {'"': "&quot;"})
