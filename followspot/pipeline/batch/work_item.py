"""A task as resumable work: its size, and whether an earlier run completed it."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from followspot._version import __version__
from followspot.errors import InputError
from followspot.io.completion_cache import CompletionRecord, compute_fingerprint, stat_files
from followspot.io.paths import STATE_DIRECTORY
from followspot.operators.source_warnings import SourceWarning, SourceWarnings
from followspot.pipeline.config.paths import get_path_fields
from followspot.pipeline.config.task import Task
from followspot.trackers.settings import Settings


@dataclass(frozen=True)
class BatchWorkItem:
    """A task that stays complete until its inputs, outputs, settings or the version change."""

    task: Task
    settings: Settings

    @cached_property
    def size(self) -> int:
        """The total size of the source's files, in bytes."""
        return sum(byte_count for byte_count, _ in stat_files(self.task.source.files))

    def is_complete(self) -> bool:
        with suppress(OSError):
            if record := self._find_record():
                output_statuses = stat_files(output.path for output in self.task.outputs)
                input_fingerprint = self.compute_input_fingerprint()
                return record.has_fingerprint(
                    compute_fingerprint((input_fingerprint, output_statuses))
                )
        return False

    def compute_input_fingerprint(self) -> str:
        """Return a hash of everything that determines the task's outputs."""
        input_paths = [
            path
            for configuration in (self.settings, *self.task.operators)
            for path in get_path_fields(configuration).values()
        ]
        input_paths += self.task.source.files
        return compute_fingerprint((__version__, self.settings, self.task, stat_files(input_paths)))

    def mark_complete(
        self,
        input_fingerprint: str,
        output_statuses: list[tuple[int, int]],
        warnings: SourceWarnings,
    ) -> None:
        """Write the completion record. A write error is ignored, since it only costs a rerun.

        Compute `input_fingerprint` before tracking, so that a video that grew meanwhile is redone.
        `output_statuses` are of the files that this run wrote, which another may have replaced.
        """
        if record := self._find_record():
            with suppress(OSError, InputError):
                fingerprint = compute_fingerprint((input_fingerprint, output_statuses))
                record.write_fields(fingerprint, warnings=warnings)

    def read_warnings(self) -> SourceWarnings:
        """Return the warnings of the run that completed the task."""
        with suppress(OSError, ValueError):
            if record := self._find_record():
                return tuple(
                    SourceWarning(*values) for values in record.read_fields().get("warnings", ())
                )
        return ()

    def _find_record(self) -> CompletionRecord | None:
        """Return the record beside the first output. None for a camera or a missing output."""
        outputs = self.task.outputs
        if self.task.source.live or not outputs or not outputs[0].path.is_file():
            return None
        directory = outputs[0].path.parent
        if directory.name != STATE_DIRECTORY:
            directory /= STATE_DIRECTORY
        return CompletionRecord(directory / f"{compute_fingerprint(outputs[0].path.name)}.done")
