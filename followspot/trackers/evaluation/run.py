"""The `eval` command: track the sequences that lack valid results, and score all of them."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from followspot.errors import InputError
from followspot.io.completion_cache import (
    compute_fingerprint,
    stat_files,
)
from followspot.trackers.base import Scene
from followspot.trackers.datasets import LabelledSequence, OpenVideo
from followspot.trackers.evaluation import metrics, restarts
from followspot.trackers.evaluation.jobs import (
    SequenceJob,
    compute_tracker_fingerprint,
    prepare_output_directory,
    run_pending_jobs,
    select_sequences,
    write_summary,
)
from followspot.trackers.evaluation.protocol import Trial, build_trials
from followspot.trackers.inference.device import resolve_device
from followspot.trackers.loading import load_model
from followspot.trackers.sequence_info import read_sequence_info
from followspot.trackers.settings import Settings

_get_cached_model = cache(load_model)


@dataclass(frozen=True)
class TrialJob(SequenceJob):
    """Its record also holds the tracking time, as `seconds` and `steps`."""

    trials: list[Trial]
    is_supervised: bool


class _Scores(NamedTuple):
    overall: dict[str, float]
    breakdowns: dict[str, Any]
    """The same metrics for each sequence and, in the one-pass protocol, for each attribute."""


def evaluate_tracker(
    dataset_directory: Path,
    output_directory: Path,
    settings: Settings,
    sequence_list_path: Path | None,
    worker_count: int | None,
    open_video: OpenVideo,
    report_progress: Callable[[int, int], None],
    is_supervised: bool = False,
) -> dict[str, float]:
    """Write `NAME.csv` for each sequence, `summary.json` and the plots; return the overall metrics.

    `is_supervised` selects VOT's protocol, which restarts the tracker after a failure.
    `report_progress` takes the completed and total counts of the sequences that need tracking.
    """
    prepare_output_directory(output_directory)
    settings = replace(settings, device=resolve_device(settings.device))
    tracker_fingerprint = compute_tracker_fingerprint(settings, Path(__file__).parents[1])
    jobs = [
        _create_job(sequence, output_directory, tracker_fingerprint, is_supervised)
        for sequence in select_sequences(dataset_directory, sequence_list_path)
    ]
    track_sequence = partial(_track_sequence, settings=settings, open_video=open_video)
    run_pending_jobs(jobs, track_sequence, settings.device, worker_count, report_progress)

    if is_supervised:
        scores = _score_supervised(jobs)
    else:
        plot_title = f"{settings.type} on {dataset_directory.resolve().name}"
        scores = _score_one_pass(jobs, plot_title, output_directory)
    summary = scores.overall | {"step_ms": _compute_step_milliseconds(jobs)}
    write_summary(output_directory, summary | scores.breakdowns)
    return summary


def _create_job(
    sequence: LabelledSequence,
    output_directory: Path,
    tracker_fingerprint: str,
    is_supervised: bool,
) -> TrialJob:
    trials = build_trials(sequence)
    starts = [trial.start for trial in trials]
    # One pass reads only the first boxes. Restarts depend on all the labels.
    label_boxes = [trial.boxes.tolist() for trial in trials] if is_supervised else None
    media = (stat_files(sequence.list_media_files()), read_sequence_info(sequence.directory))
    inputs = (tracker_fingerprint, media, starts, label_boxes)
    return TrialJob(
        sequence=sequence,
        trials=trials,
        is_supervised=is_supervised,
        output_directory=output_directory,
        size=sum(len(trial.frames) for trial in trials),
        fingerprint=compute_fingerprint(inputs),
    )


def _track_sequence(job: TrialJob, settings: Settings, open_video: OpenVideo) -> None:
    """Track one sequence in a worker process, and write its rows and then its record."""
    model = _get_cached_model(settings)
    scene: Scene[Any] = Scene.from_starts(trial.start for trial in job.trials)
    supervisor = restarts.RestartSupervisor(job.trials, scene) if job.is_supervised else None
    # CPU time is independent of the other workers' load, but omits the wait for a GPU.
    read_clock = time.process_time if settings.device == "cpu" else time.perf_counter
    tracking_seconds = 0.0
    frame_count = 0
    observations = []
    for frame in job.sequence.read_frames(open_video):
        if supervisor:
            supervisor.restart_due_targets(frame)
        start_time = read_clock()
        (frame_observations,) = model.step([(scene, frame)])
        tracking_seconds += read_clock() - start_time
        if supervisor:
            supervisor.remove_failed_targets(frame_observations)
        observations += frame_observations
        frame_count += 1
    _check_frame_count(job, frame_count)
    job.write_result(observations, seconds=tracking_seconds, steps=len(observations))


def _check_frame_count(job: TrialJob, frame_count: int) -> None:
    """Raise InputError unless the labels span the video. A scene's labels may end earlier."""
    labelled_count = 1 + max(trial.frames[-1] for trial in job.trials)
    if labelled_count > frame_count or (labelled_count < frame_count and not job.sequence.is_scene):
        raise InputError(
            f"{job.sequence.labels}: labels {labelled_count} frames, but there are {frame_count}"
        )


def _score_one_pass(jobs: Sequence[TrialJob], plot_title: str, plot_directory: Path) -> _Scores:
    """Compute the one-pass metrics, and write their plots."""
    # Imported here so that the worker processes do not load the plotting library.
    from followspot.trackers.evaluation import plots

    all_results = []
    sequence_scores = {}
    attribute_results = defaultdict(list)
    for job in jobs:
        results = metrics.compare_with_labels(job.trials, job.read_rows())
        all_results += results
        sequence_scores[job.sequence.name] = metrics.summarize_results(results)
        for attribute, frame_indices in job.sequence.read_attributes().items():
            for trial, result in zip(job.trials, results, strict=True):
                # An attribute without frame indices applies to the whole sequence.
                selected_frames = trial.frames if frame_indices is None else frame_indices
                mask = np.isin(trial.frames, selected_frames)
                if result.visible[mask].any():
                    masked_result = metrics.TrialResult(*(column[mask] for column in result))
                    attribute_results[attribute].append(masked_result)
    plots.write_plots(all_results, plot_title, plot_directory)
    attribute_scores = {
        attribute: metrics.summarize_results(results)
        for attribute, results in sorted(attribute_results.items())
    }
    return _Scores(
        overall=metrics.summarize_results(all_results),
        breakdowns={"attributes": attribute_scores, "sequences": sequence_scores},
    )


def _score_supervised(jobs: Sequence[TrialJob]) -> _Scores:
    """Compute VOT's accuracy, robustness and expected average overlap."""
    all_runs = []
    sequence_scores = {}
    for job in jobs:
        sequence_runs = restarts.split_runs(job.trials, job.read_rows())
        all_runs += sequence_runs
        sequence_scores[job.sequence.name] = restarts.summarize_runs(sequence_runs)
    return _Scores(
        overall=restarts.summarize_runs(all_runs), breakdowns={"sequences": sequence_scores}
    )


def _compute_step_milliseconds(jobs: Sequence[TrialJob]) -> float:
    """Return the mean tracking time for one target in one frame."""
    records = [job.record.read_fields() for job in jobs]
    total_seconds: float = sum(record["seconds"] for record in records)
    step_count: int = sum(record["steps"] for record in records)
    return round(1000 * total_seconds / max(step_count, 1), 3)
