"""`followspot run`: a pipeline file, on Ray."""

import time
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from followspot.cli.common import RayAddress, print_summary
from followspot.io.paths import STATE_DIRECTORY
from followspot.progress import print_status, show_progress


def run_pipeline_file(
    pipeline: Annotated[Path, Argument(help="A pipeline's YAML file.")],
    ray_address: RayAddress = None,
    redo: Annotated[bool, Option("--redo", help="Also track what is already finished.")] = False,
) -> None:
    """Run a pipeline on Ray."""
    from followspot.pipeline.batch.command import run_pipeline
    from followspot.pipeline.config.loader import load_pipeline

    start_time = time.monotonic()
    plan = load_pipeline(pipeline)
    with show_progress(plan.name) as update_progress:
        summary = run_pipeline(plan, ray_address, update_progress, redo)
    output_paths = [
        path
        for name in summary.finished
        for path in summary.output_paths.get(name) or (path for _, path in plan.tasks[name].outputs)
    ]
    output_paths = [path for path in output_paths if path.parent.name != STATE_DIRECTORY]
    if len(plan.tasks) > 1 or not summary.failures:
        print_summary(
            summary.frame_count, start_time, output_paths + [report.path for report in plan.reports]
        )
        print_status(summary.format_counts())
    for line in summary.format_warnings():
        print_status(f"warning: {line}")
    summary.raise_failures()
