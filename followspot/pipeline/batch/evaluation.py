"""`followspot eval --auto`: track labelled scenes with automatic targets, and score the counts."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from followspot.errors import InputError
from followspot.io.completion_cache import compute_fingerprint, stat_files
from followspot.io.number_table import read_number_table
from followspot.operators.base import Finder, View
from followspot.operators.source_warnings import format_incomplete_reason
from followspot.operators.sources.recording import Recording
from followspot.pipeline.config.task import Task
from followspot.pipeline.stream.local_run import LocalRun
from followspot.trackers.datasets import LabelledSequence
from followspot.trackers.evaluation import crossings, hota
from followspot.trackers.evaluation.crossings import Segment
from followspot.trackers.evaluation.hota import BoxTable
from followspot.trackers.evaluation.jobs import (
    SequenceJob,
    compute_tracker_fingerprint,
    prepare_output_directory,
    run_pending_jobs,
    select_sequences,
    write_summary,
)
from followspot.trackers.inference.device import resolve_device
from followspot.trackers.inference.loading import TRAINED_DIRECTORY
from followspot.trackers.labels import LabelledTrack
from followspot.trackers.sequence_info import read_sequence_info
from followspot.trackers.settings import Settings
from followspot.types import Observation

MAX_LINES = 100
_PACKAGE_DIRECTORY = Path(__file__).parents[2]

type Metrics = dict[str, float | None]


class CountingResult(NamedTuple):
    metrics: Metrics
    """Means over the scenes. A metric is None if no scene defines it."""
    warnings: list[str]


@dataclass(frozen=True)
class _SceneJob(SequenceJob):
    """Its record also holds the video's properties, the CPU time and the warnings."""

    task: Task


class _SceneLabels(NamedTuple):
    boxes: BoxTable
    ignored_boxes: BoxTable
    lines: Sequence[Segment]
    """Empty for the default lines."""


def evaluate_counting(
    dataset_directory: Path,
    output_directory: Path,
    settings: Settings,
    finders: Sequence[Finder],
    lines: Sequence[Segment],
    sequence_list_path: Path | None,
    worker_count: int | None,
    report_progress: Callable[[int, int], None],
) -> CountingResult:
    """Write `NAME.csv` for each scene and `summary.json`, and return the overall metrics.

    Without `lines`, a scene uses those of its `lines.txt`, or else the default ones.
    """
    prepare_output_directory(output_directory)
    sequences = select_sequences(dataset_directory, sequence_list_path)
    # Read first, so that a bad file fails before any tracking.
    labels = [_read_labels(sequence, lines) for sequence in sequences]
    settings = replace(settings, device=resolve_device(settings.device))
    configuration = (
        compute_tracker_fingerprint(settings, _PACKAGE_DIRECTORY),
        tuple(finders),
        stat_files(_list_model_files(finders)),
    )
    jobs = [_create_job(item, output_directory, finders, configuration) for item in sequences]
    track_scene = partial(_track_scene, settings=settings)
    run_pending_jobs(jobs, track_scene, settings.device, worker_count, report_progress)

    scene_metrics = []
    scene_summaries = {}
    warnings = []
    for job, scene_labels in zip(jobs, labels, strict=True):
        metrics, details = _score_scene(job, scene_labels)
        scene_metrics.append(metrics)
        scene_summaries[job.sequence.name] = _round_metrics(metrics) | details
        warnings += [
            f"{job.sequence.name}: {text}" for text in job.record.read_fields()["warnings"]
        ]
    overall = _round_metrics(
        {name: _compute_mean(item[name] for item in scene_metrics) for name in scene_metrics[0]}
    )
    write_summary(output_directory, overall | {"sequences": scene_summaries})
    return CountingResult(overall, warnings)


def _read_labels(sequence: LabelledSequence, lines: Sequence[Segment]) -> _SceneLabels:
    if not sequence.is_scene:
        raise InputError(
            f"{sequence.labels}: labels one object, but --auto needs every object, "
            "as MOTChallenge rows in gt.txt or VIDEO.gt.txt"
        )
    boxes = BoxTable.from_tracks(sequence.read_tracks())
    if not len(boxes.frames):
        raise InputError(f"{sequence.labels}: has no row that is scored")
    if not lines and (path := sequence.find_companion_file("lines.txt")):
        lines = [crossings.create_segment(row, path) for row in read_number_table(path, 4)]
    if len(lines) > MAX_LINES:
        raise InputError(f"{sequence.name}: has {len(lines)} lines; allowed: up to {MAX_LINES}")
    return _SceneLabels(boxes, BoxTable.from_tracks(sequence.read_ignored_tracks()), lines)


def _list_model_files(finders: Sequence[Finder]) -> list[Path]:
    """Return the shipped motion weights, and each file that a finder's field names or contains."""
    paths = [value for item in finders for value in vars(item).values() if isinstance(value, Path)]
    children = [child for path in paths for child in sorted(path.glob("*"))]
    return [TRAINED_DIRECTORY / "motion.safetensors", *paths, *children]


def _create_job(
    sequence: LabelledSequence,
    output_directory: Path,
    finders: Sequence[Finder],
    configuration: object,
) -> _SceneJob:
    files = tuple(sequence.list_media_files())
    image_fps = None if sequence.video_path else read_sequence_info(sequence.directory).fps
    statistics = stat_files(files)
    return _SceneJob(
        sequence=sequence,
        output_directory=output_directory,
        size=sum(byte_count for byte_count, _ in statistics),
        fingerprint=compute_fingerprint((configuration, statistics, image_fps)),
        task=Task(sequence.name, Recording(files, image_fps), operators=tuple(finders)),
    )


def _track_scene(job: _SceneJob, settings: Settings) -> None:
    """Track one scene in a worker process, as `followspot track` does, and write the result."""
    run = LocalRun(job.task, settings)
    start_time = time.process_time()
    observations = []
    view: View | None = None
    frame_count = 0
    with closing(run.steps):
        for step in run.steps:
            observations += step.observations
            view = view or step.view
            if step.frame:
                frame_count = step.frame.index + 1
    reason = format_incomplete_reason(run.warnings)
    if reason or view is None:
        raise InputError(f"{job.task.source}: cannot be scored: {reason or 'it has no frame'}")
    job.write_result(
        observations,
        width=view.width,
        height=view.height,
        fps=view.fps,
        frame_count=frame_count,
        seconds=time.process_time() - start_time,
        warnings=[warning.message for warning in run.warnings],
    )


def _score_scene(job: _SceneJob, labels: _SceneLabels) -> tuple[Metrics, dict[str, Any]]:
    """Return the scene's metrics, and the counts behind them."""
    results = _convert_observations(job.read_rows())
    record = job.record.read_fields()
    labelled_frame_count = int(labels.boxes.frames[-1]) + 1
    if labelled_frame_count > record["frame_count"]:
        raise InputError(
            f"{job.sequence.labels}: labels {labelled_frame_count} frames, "
            f"but there are {record['frame_count']}"
        )
    results = results.select_rows(results.frames < labelled_frame_count)
    results = hota.remove_ignored_matches(results, labels.boxes, labels.ignored_boxes)
    lines = labels.lines or crossings.create_default_lines(record["width"], record["height"])
    counts = crossings.count_crossings(labels.boxes, results, lines, record["fps"])
    metrics: Metrics = {
        **hota.compute_identity_metrics(labels.boxes, results),
        **crossings.summarize_crossings(counts),
        "frame_ms": 1000 * record["seconds"] / record["frame_count"],
    }
    details = {
        "labelled_targets": len(np.unique(labels.boxes.track_indices)),
        "reported_targets": len(np.unique(results.track_indices)),
        "crossings": [item._asdict() | {"line": item.line[:4]} for item in counts],
    }
    return metrics, details


def _convert_observations(observations: Iterable[Observation]) -> BoxTable:
    rows_by_target = defaultdict(list)
    for observation in observations:
        if observation.box:
            rows_by_target[observation.target].append((observation.frame, *observation.box))
    tables = {name: np.array(rows) for name, rows in rows_by_target.items()}
    return BoxTable.from_tracks(
        [
            LabelledTrack(name, table[:, 0].astype(np.int64), table[:, 1:], np.ones(len(table)))
            for name, table in tables.items()
        ]
    )


def _compute_mean(values: Iterable[float | None]) -> float | None:
    numbers = [value for value in values if value is not None]
    return fmean(numbers) if numbers else None


def _round_metrics(metrics: Metrics) -> dict[str, Any]:
    return {name: None if value is None else round(value, 3) for name, value in metrics.items()}
