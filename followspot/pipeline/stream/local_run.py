"""Running one task in the calling process, without Ray."""

from collections.abc import Generator
from contextlib import closing
from pathlib import Path

from followspot.operators.base import Step
from followspot.operators.source_warnings import SourceWarnings
from followspot.pipeline.config.task import Task
from followspot.pipeline.stream.backend import TrackingBackend, create_local_backend
from followspot.pipeline.stream.loop import SourceLoop
from followspot.trackers.loading import load_model
from followspot.trackers.settings import Settings


class LocalRun:
    """Validates `task` and loads the model at once. Iterating over `steps` tracks the source.

    Closing `steps` early keeps the output written so far. See `open_outputs` for its names.
    """

    def __init__(self, task: Task, settings: Settings) -> None:
        self._loop = SourceLoop(task, load_model=lambda: model)
        model = load_model(settings)
        self.steps = self._generate_steps(create_local_backend(model))

    @property
    def frame_count(self) -> int | None:
        """The source's estimated number of frames, or None if unknown."""
        return self._loop.reader.estimated_frame_count

    @property
    def warnings(self) -> SourceWarnings:
        """The source's warnings so far. They are final once `steps` is exhausted."""
        return self._loop.warnings

    @property
    def output_paths(self) -> list[Path]:
        """Where the outputs were written. They are final once `steps` is exhausted or closed."""
        return self._loop.output_result.paths

    def _generate_steps(self, backend: TrackingBackend) -> Generator[Step, None, None]:
        with closing(self._loop.run_steps(backend, reserve_final_names=False)) as results:
            for step, _ in results:
                yield step
