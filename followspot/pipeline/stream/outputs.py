"""Opening a task's output files, so that none is lost and none appears complete too early."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from followspot.errors import StoppedError
from followspot.io.atomic import (
    create_live_file,
    create_partial_file,
    lock_paths,
    replace_file,
    sync_file,
)
from followspot.io.completion_cache import stat_files
from followspot.io.incomplete import get_incomplete_path, has_complete_result, mark_file_incomplete
from followspot.io.locks import delete_if_possible
from followspot.operators.base import Step, Write
from followspot.operators.counts.intervals import parse_time_zone
from followspot.operators.sinks.clips import Clips
from followspot.operators.sources.base import SourceReader
from followspot.pipeline.config.task import Task


@dataclass
class OutputResult:
    """What the caller of `open_outputs` knows about a result, and where its files went."""

    is_incomplete: bool = False
    """The caller sets this, before the block ends, if frames or targets were lost."""
    paths: list[Path] = field(default_factory=list)
    """Where each output was written. Empty if the files were discarded."""
    file_statuses: list[tuple[int, int]] = field(default_factory=list)
    """`stat_files` of a recording's outputs, from before another run could replace them."""


@contextmanager
def open_outputs(
    task: Task,
    reserve_final_names: bool = True,
    result: OutputResult | None = None,
    reader: SourceReader | None = None,
) -> Iterator[Write]:
    """Yield a function that writes one step to all of the task's file sinks.

    A camera has no end, so its files are written in place, and existing ones are rotated when the
    first data arrives. A recording's files are moved into place together, at the end:

    - An incomplete `result` goes to `get_incomplete_path` if it would replace a complete one.
    - After an interruption, the frames so far go to `get_incomplete_path`. Without
      `reserve_final_names` they also get the final names, unless those hold a complete result.
    - After any other exception they are discarded.

    A camera's `clips` sink needs its `reader`.
    """
    result = result or OutputResult()
    if task.source.live:
        with _open_live_outputs(task, result, reader) as write_step:
            yield write_step
        return
    with ExitStack() as stack:
        partial_paths = {
            output.path: stack.enter_context(create_partial_file(output.path))
            for output in task.outputs
        }
        try:
            with _open_writers(task, partial_paths) as write_step:
                yield write_step
            # This can take seconds, and an interruption must still keep the files.
            files = _flush_files(partial_paths, result.is_incomplete)
        except (KeyboardInterrupt, GeneratorExit, StoppedError):
            _publish_interrupted(partial_paths, reserve_final_names, result)
            raise
        _publish_finished(partial_paths, files, result)


@contextmanager
def _open_writers(
    task: Task, files: Mapping[Path, Path], reader: SourceReader | None = None
) -> Iterator[Write]:
    """Yield a function that writes to every sink. `files` maps each output's path to its file."""
    with ExitStack() as stack:
        writers = []
        for output in task.outputs:
            sink = output.sink.bind_operators(task.operators)
            if isinstance(sink, Clips):
                time_zone = parse_time_zone(task.time_zone)
                sink = sink.bind_source(task.source, reader, task.operators, time_zone)
            writer_context = sink.writer(files[output.path], task.name, task.source.live)
            writers.append(stack.enter_context(writer_context))

        def write_step(step: Step) -> None:
            for writer in writers:
                writer(step)

        yield write_step


@contextmanager
def _open_live_outputs(
    task: Task, result: OutputResult, reader: SourceReader | None
) -> Iterator[Write]:
    with ExitStack() as stack:
        writer: Write | None = None

        def write_step(step: Step) -> None:
            nonlocal writer
            if writer is None and any(step):
                files = {
                    output.path: stack.enter_context(create_live_file(output.path))
                    for output in task.outputs
                }
                writer = stack.enter_context(_open_writers(task, files, reader))
                result.paths = list(files)
            if writer:
                writer(step)

        yield write_step


def _publish_finished(
    partial_paths: Mapping[Path, Path], files: Mapping[Path, Path], result: OutputResult
) -> None:
    """Move the flushed `files` of a recording that was read to its end into place."""
    result.file_statuses = stat_files(partial_paths.values())
    with lock_paths(files):
        if result.is_incomplete and any(map(has_complete_result, files)):
            _move_to_incomplete_paths(partial_paths, result)
            return
        for path, partial_path in files.items():
            replace_file(partial_path, path)
            delete_if_possible(get_incomplete_path(path))
        result.paths = list(partial_paths)


def _publish_interrupted(
    partial_paths: Mapping[Path, Path], reserve_final_names: bool, result: OutputResult
) -> None:
    """Keep the frames so far."""
    files = _flush_files(partial_paths, is_incomplete=True)
    with lock_paths(files):
        _move_to_incomplete_paths(partial_paths, result)
        if not reserve_final_names and not any(map(has_complete_result, files)):
            for path, partial_path in files.items():
                _link_or_copy_file(get_incomplete_path(path).resolve(), partial_path)
                replace_file(partial_path, path)


def _flush_files(partial_paths: Mapping[Path, Path], is_incomplete: bool) -> dict[Path, Path]:
    """Flush the temporary files, and return `partial_paths` without the devices and pipes."""
    files = {path: file for path, file in partial_paths.items() if file != path}
    for partial_path in files.values():
        if is_incomplete:
            mark_file_incomplete(partial_path)
        sync_file(partial_path)
    return files


def _move_to_incomplete_paths(partial_paths: Mapping[Path, Path], result: OutputResult) -> None:
    for path, partial_path in partial_paths.items():
        if partial_path == path:
            result.paths.append(path)
            continue
        incomplete_path = get_incomplete_path(path)
        if partial_path.parent == incomplete_path.resolve().parent:
            replace_file(partial_path, incomplete_path)
        else:
            # `path` is a symbolic link, and its target may be on another file system.
            shutil.move(partial_path, incomplete_path)
        result.paths.append(incomplete_path)


def _link_or_copy_file(source_path: Path, destination_path: Path) -> None:
    try:
        destination_path.hardlink_to(source_path)
    except OSError:
        shutil.copy2(source_path, destination_path)
        sync_file(destination_path)
