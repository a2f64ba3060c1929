"""Converting a pipeline's document into a plan."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from followspot.errors import FieldError, InputError
from followspot.io.keyframes import Keyframe, select_starts
from followspot.io.targets import read_keyframes
from followspot.operators.base import Operator
from followspot.operators.detection.detect import Detect
from followspot.operators.detection.motion import Motion
from followspot.operators.sources.base import Source
from followspot.operators.sources.recording import Recording
from followspot.pipeline.config.commit_policy import select_commit_policy
from followspot.pipeline.config.operator_ids import create_operator_ids
from followspot.pipeline.config.paths import PathResolver, get_path_fields
from followspot.pipeline.config.plan import Plan
from followspot.pipeline.config.schema import PipelineSpec, SourceSpec, remove_type_tag
from followspot.pipeline.config.sinks import OutputResolver, move_clips_to_store, resolve_messengers
from followspot.pipeline.config.sources import expand_source
from followspot.pipeline.config.task import Task
from followspot.trackers.settings import Settings
from followspot.types import Box

MAX_TASKS = 100_000


def build_plan(
    spec: PipelineSpec, resolver: PathResolver, document_path: Path | None = None
) -> Plan:
    """Return the plan of `spec`, or raise `FieldError`. No output may overwrite an input.

    A sandboxed `resolver` means a job of the service, whose results go to the store.
    """
    return _PlanBuilder(spec, resolver, document_path).build_plan()


def _apply_motion_masks(source: Source, operators: Sequence[Operator]) -> Source:
    """Return `source`, with `skip_still` ignoring the masks that all finders with masks share."""
    mask_lists = [operator.masks for operator in operators if isinstance(operator, Motion | Detect)]
    if not (isinstance(source, Recording) and source.skip_still and mask_lists):
        return source
    shared_masks = (mask for mask in mask_lists[0] if all(mask in masks for masks in mask_lists))
    return replace(source, motion_masks=tuple(shared_masks))


class _PlanBuilder:
    """Resolves one document, collecting the input paths that its outputs must not overwrite."""

    def __init__(
        self, spec: PipelineSpec, resolver: PathResolver, document_path: Path | None
    ) -> None:
        self._spec = spec
        self._resolver = resolver
        self._document_path = document_path
        self._is_service_job = resolver.is_sandboxed
        self._input_paths = [document_path] if document_path else []
        self._outputs = OutputResolver(spec, resolver)

    def build_plan(self) -> Plan:
        spec = self._spec
        settings = self._resolve_settings()
        self._check_source_names()
        tasks: dict[str, Task] = {}
        explicit_source_indices = {}
        for index, source_spec in enumerate(spec.sources):
            source_tasks = self._build_tasks(index, source_spec)
            tasks |= source_tasks
            if source_spec.name in source_tasks:
                explicit_source_indices[source_spec.name] = index
            if len(tasks) > MAX_TASKS:
                raise FieldError(f"holds over {MAX_TASKS} recordings", "sources")
        messengers = resolve_messengers(spec, self._resolver)
        for messenger in messengers:
            self._input_paths += get_path_fields(messenger).values()
        self._outputs.check_paths(self._input_paths, list(tasks.values()))
        if self._is_service_job:
            tasks = {name: move_clips_to_store(task) for name, task in tasks.items()}
        return Plan(
            name=spec.name,
            settings=settings,
            placement=spec.placement,
            tasks=tasks,
            explicit_source_indices=explicit_source_indices,
            messengers=messengers,
            reports=self._outputs.resolve_reports(),
            document_path=self._document_path,
            output_directory=self._outputs.get_output_directory(),
        )

    def _resolve_input(self, path_text: str | Path) -> Path:
        path = self._resolver.resolve_input(path_text)
        self._input_paths.append(path)
        return path

    def _resolve_settings(self) -> Settings:
        settings = self._spec.tracker
        if not settings.weights:
            return settings
        with FieldError.prefix_keys("tracker", "weights"):
            weights_path = self._resolve_input(settings.weights)
        return replace(settings, weights=weights_path)

    def _check_source_names(self) -> None:
        """Require unique source names, and that operators refer only to those."""
        names: set[str] = set()
        for index, source_spec in enumerate(self._spec.sources):
            name = source_spec.name
            if name in names:
                raise FieldError(f"two sources are named {name!r}", "sources", index, "name")
            names.add(name)
        for index, operator in enumerate(self._spec.operators):
            if operator.sources is not None and not operator.sources:
                message = "is empty, so the operator would never run; omit it to select all sources"
                raise FieldError(message, "operators", index, "sources")
            for name in set(operator.sources or ()) - names:
                raise FieldError(
                    f"there is no source named {name!r}", "operators", index, "sources"
                )

    def _build_tasks(self, source_index: int, source_spec: SourceSpec) -> dict[str, Task]:
        """Return the tasks of one entry of `sources`, by name. A directory or glob has several."""
        with FieldError.prefix_keys("sources", source_index):
            keyframes = self._read_keyframes(source_spec)
            with FieldError.prefix_keys("targets"):
                starts = select_starts(keyframes)
            sources = self._expand_source(source_spec)
            if starts and len(sources) > 1:
                raise FieldError(
                    "boxes belong to one recording; use detect or motion, or join", "targets"
                )
        operator_specs = self._spec.select_operators(source_spec.name)
        operator_ids = create_operator_ids(operator_specs.values())
        tasks = {}
        for name, source in sources.items():
            operators = tuple(
                self._resolve_operator(index, operator, name, is_explicit=name == source_spec.name)
                for index, operator in operator_specs.items()
            )
            tasks[name] = Task(
                name=name,
                source=_apply_motion_masks(source, operators),
                starts=starts,
                operators=operators,
                outputs=tuple(self._outputs.resolve_outputs(name, source)),
                commit_policy=select_commit_policy(
                    is_live=source.live, uses_store=self._is_service_job
                ),
                operator_ids=operator_ids,
                time_zone=source_spec.get_time_zone(),
                keyframes=keyframes,
                tracks_backward=source_spec.backward,
            )
            self._input_paths += source.files
            # A service job may start empty, because commands can add targets later.
            if not self._is_service_job:
                with FieldError.prefix_keys("sources", source_index):
                    tasks[name].check_has_work()
        return tasks

    def _read_keyframes(self, source_spec: SourceSpec) -> tuple[Keyframe, ...]:
        keyframes = [
            Keyframe(
                target.name or str(number), Box.of(target.box) if target.box else None, target.frame
            )
            for number, target in enumerate(source_spec.targets, 1)
        ]
        if source_spec.targets_file:
            with FieldError.prefix_keys("targets_file"):
                keyframes += read_keyframes(self._resolve_input(source_spec.targets_file))
        return tuple(keyframes)

    def _expand_source(self, source_spec: SourceSpec) -> dict[str, Source]:
        """Return the entry's sources by name, excluding the videos that an earlier run wrote."""
        output_directories = self._outputs.resolve_source_directories(source_spec.name)
        return expand_source(source_spec, self._resolver, output_directories)

    def _resolve_operator(
        self, index: int, operator_spec: Operator, task_name: str, *, is_explicit: bool
    ) -> Operator:
        """Return the operator with resolved paths, which must exist for an explicit source."""
        paths = {}
        for key, pattern in get_path_fields(operator_spec).items():
            with FieldError.prefix_keys("operators", index, key):
                paths[key] = self._resolve_input(str(pattern).replace("{source}", task_name))
                if is_explicit and not paths[key].exists():
                    raise InputError(f"{paths[key]}: no such file")
        operator: Operator = remove_type_tag(operator_spec, **paths)
        return operator
