"""The options and helpers that several commands share."""

import time
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from followspot.progress import print_status

if TYPE_CHECKING:
    from followspot.frame import Frame


TrackerName = Annotated[str, Option(metavar="NAME", help="See `followspot trackers`.")]
DeviceName = Annotated[
    str, Option(metavar="auto|cpu|cuda", help="auto tracks on the CPU, and trains on any GPU.")
]
WeightsFile = Annotated[Path | None, Option(help="Weights from `followspot train`.")]
Redetect = Annotated[bool | None, Option(help="Search the whole frame for lost targets.")]
RayAddress = Annotated[str | None, Option(help="A Ray cluster, in place of a local one.")]
DataDirectories = Annotated[list[Path], Option(help="A directory of labelled data; may repeat.")]


def create_output_option(help_text: str) -> Any:
    return Option("--output", "-o", help=help_text)


def open_video(path: Path) -> "Iterable[Frame]":
    from followspot.operators.sources.video_file import VideoFile

    return VideoFile(path)


def print_summary(frame_count: int, start_time: float, paths: list[Path]) -> None:
    files = ", ".join(map(str, paths)) if 0 < len(paths) <= 4 else f"{len(paths)} files"
    elapsed_seconds = time.monotonic() - start_time
    print_status(f"Tracked {frame_count} frames in {elapsed_seconds:.1f} s and wrote {files}")
