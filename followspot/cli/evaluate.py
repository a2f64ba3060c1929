"""`followspot eval`: scoring on labelled sequences."""

import json
from pathlib import Path
from typing import Annotated, cast

from typer import Argument, Option

from followspot.cli.common import (
    DeviceName,
    Redetect,
    TrackerName,
    WeightsFile,
    create_output_option,
    open_video,
)
from followspot.errors import InputError
from followspot.progress import print_status, show_progress
from followspot.trackers.settings import Device, Settings


def evaluate_dataset(
    dataset: Annotated[Path, Argument(metavar="SET", help="A directory of labelled sequences.")],
    output: Annotated[Path, create_output_option("The directory for results, figures and plots.")],
    tracker: TrackerName = Settings.type,
    only: Annotated[Path | None, Option(help="A file that names the sequences to run.")] = None,
    device: DeviceName = Settings.device,
    weights: WeightsFile = None,
    redetect: Redetect = None,
    workers: Annotated[int | None, Option(min=1, help="Processes. [default: one a core]")] = None,
    restarts: Annotated[
        bool, Option("--restarts", help="VOT's protocol: accuracy, robustness and EAO.")
    ] = False,
    auto: Annotated[
        str | None,
        Option(metavar="detect|motion", help="Start targets automatically: HOTA and crossing F1."),
    ] = None,
    classes: Annotated[
        str | None, Option(metavar="person,car", help="The classes for --auto detect.")
    ] = None,
    model: Annotated[str | None, Option(help="The model for --auto detect.")] = None,
    line: Annotated[
        list[str] | None,
        Option(metavar="X1,Y1,X2,Y2", help="For --auto: a counting line; may repeat."),
    ] = None,
) -> None:
    """Score a tracker, or automatic counting, on labelled sequences. Run it again to resume."""
    settings = Settings(tracker, cast(Device, device), weights=weights, redetect=redetect)
    if auto is None:
        from followspot.trackers.evaluation.run import evaluate_tracker

        if classes or model or line:
            raise InputError("--classes, --model and --line apply only with --auto detect|motion")
        with show_progress(dataset.name) as update_progress:
            summary = evaluate_tracker(
                dataset, output, settings, only, workers, open_video, update_progress, restarts
            )
        print(json.dumps(summary))
        return

    from followspot.operators.detection.factory import create_finders
    from followspot.pipeline.batch.evaluation import evaluate_counting
    from followspot.trackers.evaluation.crossings import create_segment

    if restarts:
        raise InputError("--restarts scores targets that start from labels; remove it or --auto")
    finders = create_finders(auto, None, classes, model)
    lines = [create_segment(text.split(","), "--line") for text in line or ()]
    with show_progress(dataset.name) as update_progress:
        result = evaluate_counting(
            dataset, output, settings, finders, lines, only, workers, update_progress
        )
    for warning in result.warnings:
        print_status(f"warning: {warning}")
    print(json.dumps(result.metrics))
