"""A pipeline as tasks, with every path resolved."""

from dataclasses import dataclass
from pathlib import Path

from followspot.errors import FieldError
from followspot.operators.analytics.shapes import check_unique_names
from followspot.operators.base import FileSink, Messenger
from followspot.pipeline.config.task import Output, Placement, Task
from followspot.trackers.inference.loading import read_weights
from followspot.trackers.settings import Settings


@dataclass(frozen=True)
class Plan:
    """A pipeline that is ready to run: one task for each recording or camera."""

    name: str
    settings: Settings
    placement: Placement
    tasks: dict[str, Task]
    explicit_source_indices: dict[str, int]
    """The index in the document's `sources` of each task that is not from a directory or glob."""
    messengers: tuple[Messenger, ...]
    reports: tuple[Output, ...]
    document_path: Path | None = None
    output_directory: Path = Path()
    """The fixed part of the first file sink's path, or else the base directory."""

    def get_digest_paths(self, report: FileSink) -> dict[str, Path]:
        """Return the file that each task writes for `report`, by task name."""
        return {
            name: output.path
            for name, task in self.tasks.items()
            for output in task.outputs
            if output.sink == report
        }

    def check_inputs(self) -> None:
        """Open the weights and the explicit sources. A bad file of a glob fails only its task."""
        if self.settings.weights:
            with FieldError.prefix_keys("tracker", "weights"):
                read_weights(self.settings)
        for task in self.tasks.values():
            with FieldError.prefix_keys("operators"):
                check_unique_names(task.operators)
        for name, index in self.explicit_source_indices.items():
            with FieldError.prefix_keys("sources", index):
                self.tasks[name].open_source()
