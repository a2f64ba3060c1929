"""`followspot track`: one source, in this process."""

import time
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

from typer import Argument, Option

from followspot.cli.common import (
    DeviceName,
    Redetect,
    TrackerName,
    WeightsFile,
    create_output_option,
    print_summary,
)
from followspot.errors import IncompleteError, InputError
from followspot.io.paths import check_distinct_paths
from followspot.progress import print_status, show_progress
from followspot.trackers.settings import Device, Settings
from followspot.types import Box, create_numbered_starts

if TYPE_CHECKING:
    from followspot.pipeline.config.task import Task


def track_video(
    source: Annotated[
        str, Argument(metavar="VIDEO", help="A file, a directory of images or a URL.")
    ],
    output: Annotated[Path, create_output_option("The CSV file to write.")],
    box: Annotated[
        list[str] | None, Option(metavar="X,Y,W,H", help="A target; may repeat.")
    ] = None,
    frame: Annotated[
        int | None, Option(help="The frame that the boxes are in. [default: 0]")
    ] = None,
    targets: Annotated[
        Path | None,
        Option(help="A CSV file of frame,target,x,y,w,h. Rows of one target are its keyframes."),
    ] = None,
    backward: Annotated[
        bool, Option("--backward", help="Also track each target back from its first keyframe.")
    ] = False,
    auto: Annotated[
        str | None,
        Option(metavar="detect|motion", help="Track people and vehicles, or moving objects."),
    ] = None,
    classes: Annotated[
        str | None, Option(metavar="person,car", help="The classes for --auto detect.")
    ] = None,
    model: Annotated[
        str | None, Option(help="For --auto detect: an ONNX file, or DETR's directory or hub name.")
    ] = None,
    detections: Annotated[Path | None, Option(help="Track a MOTChallenge file's boxes.")] = None,
    video: Annotated[Path | None, Option(help="Also write an annotated MP4.")] = None,
    mot: Annotated[Path | None, Option(help="Also write MOTChallenge rows.")] = None,
    tracker: TrackerName = Settings.type,
    device: DeviceName = Settings.device,
    threads: Annotated[int, Option(help="CPU threads for the network.")] = Settings.threads,
    weights: WeightsFile = None,
    redetect: Redetect = None,
    max_lost_seconds: Annotated[float | None, Option(help="End a target lost this long.")] = None,
) -> None:
    """Track targets through one video or camera stream."""
    from followspot.io.keyframes import Keyframe, select_starts
    from followspot.io.targets import read_keyframes
    from followspot.operators.detection.factory import create_finders
    from followspot.operators.sinks.tables import Csv, Mot
    from followspot.operators.sinks.video import Video
    from followspot.operators.sources.factory import create_source
    from followspot.pipeline.config.task import Output, Task

    settings = Settings(tracker, cast(Device, device), threads, weights, redetect, max_lost_seconds)
    if (box and targets) or not (box or targets or auto or detections):
        raise InputError(
            "give either --box X,Y,W,H, --targets FILE, --auto detect|motion or --detections FILE"
        )
    if not box and frame is not None:
        raise InputError("--frame goes with --box; a targets file gives each target's frame")
    if backward and not (box or targets):
        raise InputError("--backward goes with --box or --targets")
    boxes = [Box.of(text.split(",")) for text in box or ()]
    keyframes = [Keyframe(*start) for start in create_numbered_starts(boxes, frame or 0)]
    if targets:
        keyframes = read_keyframes(targets)
    sink_paths = ((Csv, output), (Video, video), (Mot, mot))
    outputs = tuple(Output(sink(path=str(path)), path) for sink, path in sink_paths if path)
    finders = create_finders(auto, detections, classes, model)
    task = Task(
        "video",
        create_source(source),
        select_starts(keyframes),
        finders,
        outputs,
        keyframes=tuple(keyframes),
        tracks_backward=backward,
    )
    inputs = [*task.source.files, targets, detections, weights, Path(model) if model else None]
    output_paths = [output.path for output in outputs]
    check_distinct_paths(filter(None, inputs), output_paths)
    _run_task(task, settings)


def _run_task(task: "Task", settings: Settings) -> None:
    """Track in this process and print a summary. Raise `IncompleteError` for a partial result."""
    from followspot.operators.source_warnings import format_incomplete_reason, log_new_warnings
    from followspot.pipeline.stream.local_run import LocalRun

    start_time = time.monotonic()
    frame_count = 0
    logged_keys: set[str] = set()
    run = LocalRun(task, settings)
    try:
        with show_progress(str(task.source)) as update_progress, closing(run.steps):
            for step in run.steps:
                if step.frame:
                    frame_count += 1
                if task.source.live:
                    log_new_warnings(run.warnings, logged_keys)
                update_progress(frame_count, run.frame_count)
    except KeyboardInterrupt:
        if run.output_paths and not task.source.live:
            print_status(f"The frames so far are in {', '.join(map(str, run.output_paths))}")
        raise
    print_summary(frame_count, start_time, run.output_paths)
    for warning in run.warnings:
        # The incomplete ones are part of the error.
        if not warning.is_incomplete and warning.key not in logged_keys:
            print_status(f"warning: {warning.message}")
    if reason := format_incomplete_reason(run.warnings):
        raise IncompleteError(f"the result is incomplete: {reason}")
