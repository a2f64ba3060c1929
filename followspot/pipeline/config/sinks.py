"""Resolution of a pipeline's sinks: its messengers, and the path of each output file."""

from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from pathlib import Path

from followspot.errors import FieldError, InputError
from followspot.io.paths import check_distinct_paths
from followspot.operators.base import FileSink, Messenger
from followspot.operators.sinks.clips import INDEX_FILE_NAME, Clips
from followspot.operators.sinks.report import Report
from followspot.operators.sources.base import Source
from followspot.pipeline.config.paths import PathResolver, get_path_fields
from followspot.pipeline.config.schema import PipelineSpec, remove_type_tag
from followspot.pipeline.config.task import Output, Task


def resolve_messengers(spec: PipelineSpec, resolver: PathResolver) -> tuple[Messenger, ...]:
    """Return each messenger, checked, with its paths resolved and its variables expanded."""
    messengers = []
    for index, sink in enumerate(spec.sinks):
        if not isinstance(sink, Messenger):
            continue
        with FieldError.prefix_keys("sinks", index):
            values = {field.name: getattr(sink, field.name) for field in fields(sink)}
            resolved_values: dict[str, str | Path] = {
                key: resolver.expand_variables(value)
                for key, value in values.items()
                if isinstance(value, str) and key != "type"
            }
            for key, path in get_path_fields(sink).items():
                with FieldError.prefix_keys(key):
                    resolved_values[key] = resolver.resolve_input(path)
            messenger = remove_type_tag(sink, **resolved_values)
            messenger.check()
        messengers.append(messenger)
    return tuple(messengers)


def move_clips_to_store(task: Task) -> Task:
    """Return `task` with `clips` in place of a camera's `clips` sink, which then writes no file."""
    sinks = [output.sink for output in task.outputs if isinstance(output.sink, Clips)]
    if not (task.source.live and sinks):
        return task
    if len(sinks) > 1 or sinks[0].style != "original":
        raise FieldError(
            "a camera of the service takes one clips sink, without style; "
            "request a style from /v1/events/{id}/clip",
            "sinks",
        )
    outputs = tuple(output for output in task.outputs if output.sink is not sinks[0])
    return replace(task, outputs=outputs, clips=sinks[0].get_settings())


class OutputResolver:
    """Resolves the paths of one document's file sinks."""

    def __init__(self, spec: PipelineSpec, resolver: PathResolver) -> None:
        self._resolver = resolver
        self._file_sinks: dict[int, FileSink] = {
            index: remove_type_tag(sink)
            for index, sink in enumerate(spec.sinks)
            if isinstance(sink, FileSink)
        }

    def resolve_reports(self) -> tuple[Output, ...]:
        return tuple(
            Output(sink, self._resolver.resolve_output(sink.path))
            for sink in self._file_sinks.values()
            if isinstance(sink, Report)
        )

    def resolve_source_directories(self, entry_name: str) -> set[Path]:
        """Return the directories that get the outputs of the directory or glob `entry_name`."""
        return {
            self._resolver.resolve_output(sink.path.partition("{source}")[0] + entry_name)
            for sink in self._file_sinks.values()
            if "{source}" in sink.path
        }

    def resolve_outputs(self, task_name: str, source: Source) -> Iterator[Output]:
        """Yield one output for each file sink. A report's output is the task's digest."""
        for index, sink in self._file_sinks.items():
            with FieldError.prefix_keys("sinks", index, "path"):
                if not sink.path or "\0" in sink.path:
                    raise InputError("give the path of a file")
                is_video = sink.needs_frames and not isinstance(sink, Clips)
                if source.live and is_video and self._resolver.is_sandboxed:
                    raise InputError("the service does not record live video, except as clips")
                path = self._resolver.resolve_output(sink.path.replace("{source}", task_name))
                if isinstance(sink, Report):
                    path = sink.get_digest_path(path, task_name)
                elif isinstance(sink, Clips):
                    path /= INDEX_FILE_NAME
            yield Output(sink, path)

    def check_paths(self, input_paths: Sequence[Path], tasks: Sequence[Task]) -> None:
        """Require that each output path differs from every input and every other output."""
        used_paths = check_distinct_paths(input_paths, ())
        for output_index, (sink_index, sink) in enumerate(self._file_sinks.items()):
            with FieldError.prefix_keys("sinks", sink_index, "path"):
                if isinstance(sink, Report):
                    if "{source}" in sink.path:
                        raise InputError(
                            "there is one report for the whole run, so leave out {source}"
                        )
                    paths = [self._resolver.resolve_output(sink.path)]
                else:
                    if len(tasks) > 1 and "{source}" not in sink.path:
                        raise InputError(
                            "with several sources, a sink's path must contain {source}"
                        )
                    paths = [task.outputs[output_index].path for task in tasks]
                check_distinct_paths((), paths, used_paths)

    def get_output_directory(self) -> Path:
        """Return the fixed part of the first file sink's path, or else the base directory."""
        for sink in self._file_sinks.values():
            return self._resolver.resolve_output(sink.path.partition("{source}")[0] + "_").parent
        return self._resolver.base_directory
