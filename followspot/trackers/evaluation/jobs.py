"""The resumable work of `eval`: a job for each sequence, on a pool of processes."""

import hashlib
import json
import multiprocessing
import signal
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from pathlib import Path

from followspot.errors import InputError, RunError
from followspot.io.atomic import clean_directory, write_atomically
from followspot.io.completion_cache import (
    CompletionRecord,
    compute_fingerprint,
    schedule_pending_work,
)
from followspot.io.paths import check_writable
from followspot.io.results import open_result_writer, read_results
from followspot.io.text import read_text
from followspot.trackers import registry
from followspot.trackers.datasets import LabelledSequence, find_sequences
from followspot.trackers.inference.loading import read_weights
from followspot.trackers.settings import Settings
from followspot.types import Observation

MAX_SEQUENCE_LIST_BYTES = 2**20
RECORDS_DIRECTORY = "records"
SUMMARY_FILE_NAME = "summary.json"


@dataclass(frozen=True)
class SequenceJob:
    """The tracking of one sequence, as a work item of the completion cache."""

    sequence: LabelledSequence
    output_directory: Path
    size: int
    """An estimate of the cost."""
    fingerprint: str
    """A hash of the inputs."""

    @property
    def rows_path(self) -> Path:
        return self.output_directory / f"{self.sequence.name}.csv"

    @property
    def record(self) -> CompletionRecord:
        directory = self.output_directory / RECORDS_DIRECTORY
        return CompletionRecord(directory / f"{self.sequence.name}.json")

    def is_complete(self) -> bool:
        return self.rows_path.exists() and self.record.has_fingerprint(
            self._hash_result(self.rows_path)
        )

    def read_rows(self) -> list[Observation]:
        """Return the tracked rows. Raise RunError if they are not this job's."""
        observations = list(read_results(self.rows_path))
        if not self.is_complete():
            raise RunError(
                f"{self.rows_path}: another run has replaced it; give each its own output directory"
            )
        return observations

    def write_result(self, observations: Iterable[Observation], **statistics: object) -> None:
        """Write the rows, and then the record, which also holds `statistics`."""
        with write_atomically(self.rows_path) as partial_path:
            with open_result_writer(partial_path) as write:
                write(observations)
            fingerprint = self._hash_result(partial_path)
        self.record.write_fields(fingerprint, **statistics)

    def _hash_result(self, rows_path: Path) -> str:
        """Return the record's fingerprint. It covers the rows, which another run may replace."""
        with rows_path.open("rb") as file:
            rows_digest = hashlib.file_digest(file, "sha256").hexdigest()
        return compute_fingerprint((self.fingerprint, rows_digest))


def prepare_output_directory(directory: Path) -> None:
    """Check that `directory` is writable, and remove the partial files of killed runs."""
    check_writable(directory / SUMMARY_FILE_NAME)
    clean_directory(directory)
    clean_directory(directory / RECORDS_DIRECTORY)


def write_summary(directory: Path, summary: Mapping[str, object]) -> None:
    with write_atomically(directory / SUMMARY_FILE_NAME) as partial_path:
        partial_path.write_text(json.dumps(summary, indent=1))


def select_sequences(dataset_directory: Path, list_path: Path | None) -> list[LabelledSequence]:
    """Return the dataset's sequences, or only those that the file at `list_path` names."""
    sequences = find_sequences(dataset_directory)
    if list_path:
        lines = read_text(list_path, MAX_SEQUENCE_LIST_BYTES).splitlines()
        requested_names = {line.strip() for line in lines} - {""}
        if unknown_names := requested_names - {sequence.name for sequence in sequences}:
            raise InputError(
                f"{list_path}: {dataset_directory} has no sequence {min(unknown_names)!r}"
            )
        sequences = [sequence for sequence in sequences if sequence.name in requested_names]
    if not sequences:
        raise InputError(f"{list_path or dataset_directory}: contains no labelled sequence")
    name, count = Counter(sequence.name for sequence in sequences).most_common(1)[0]
    if count > 1:
        raise InputError(
            f"{dataset_directory}: {count} sequences are named {name!r}; give a subdirectory"
        )
    return sequences


def compute_tracker_fingerprint(settings: Settings, code_directory: Path) -> str:
    """Return a hash of the settings, the weights and the source code under `code_directory`."""
    digest = hashlib.sha256(repr(settings).encode())
    if registry.get_entry(settings.type).network:
        for tensor in read_weights(settings).tensors.values():
            digest.update(tensor.tobytes())
    for module_path in sorted(code_directory.rglob("*.py")):
        digest.update(module_path.read_bytes())
    return digest.hexdigest()


def run_pending_jobs[Job: SequenceJob](
    all_jobs: Sequence[Job],
    run_job: Callable[[Job], None],
    device: str,
    worker_count: int | None,
    report_progress: Callable[[int, int], None],
) -> None:
    """Run the incomplete jobs on a process pool. An error or an interrupt terminates it."""
    jobs = schedule_pending_work(all_jobs)
    executor = ProcessPoolExecutor(
        # With None, the executor starts os.process_cpu_count() workers.
        worker_count or (None if device == "cpu" else 1),
        multiprocessing.get_context("spawn"),
        initializer=signal.signal,
        initargs=(signal.SIGINT, signal.SIG_IGN),
    )
    existing_children = set(multiprocessing.active_children())
    with executor:
        try:
            report_progress(0, len(jobs))
            futures = [executor.submit(run_job, job) for job in jobs]
            for completed_count, future in enumerate(as_completed(futures), 1):
                future.result()
                report_progress(completed_count, len(jobs))
        except BrokenProcessPool:
            raise RunError("a worker was killed; run the command again to resume") from None
        finally:
            # `executor.terminate_workers` needs Python 3.14, and this package supports 3.12.
            for worker in set(multiprocessing.active_children()) - existing_children:
                worker.terminate()
