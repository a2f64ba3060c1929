"""The plan runner that `followspot run` and the service both use.

This module must not import Ray: `followspot run` imports it before `ray_session` is entered.
"""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from followspot.errors import InputError, RunError
from followspot.io.atomic import remove_partial_files
from followspot.operators.sinks.report import write_report
from followspot.operators.source_warnings import SourceWarnings
from followspot.pipeline.config.plan import Plan
from followspot.pipeline.config.task import Task

log = logging.getLogger(__name__)

CONCURRENT_RECORDINGS_PER_CPU = 2
"""Recordings that hold or wait for a lease. The excess keeps the pool's queue from emptying."""


class SourceOutcome(NamedTuple):
    """How a source ended. One that is neither complete nor failed was stopped."""

    is_complete: bool
    error: InputError | RunError | None = None


class PlanRunner(ABC):
    """Runs a plan's sources concurrently. A source that fails does not affect the others.

    A subclass decides where results go, in `process_source` and `record_outcome`.
    """

    def __init__(self, plan: Plan, log_failures: bool = True) -> None:
        self.plan = plan
        self._log_failures = log_failures

    @abstractmethod
    async def process_source(self, task: Task) -> bool:
        """Track one source and write its outputs. Return False if it was stopped early.

        An InputError or a RunError fails this source only.
        """

    @abstractmethod
    async def record_outcome(self, task: Task, outcome: SourceOutcome) -> None:
        """Record how a source ended. An exception here aborts the whole run."""

    def should_skip(self, task: Task) -> bool:
        """Return whether to omit a source that is about to start. It then has no outcome."""
        return False

    async def run_tasks(self, tasks: Sequence[Task], cpu_count: int) -> None:
        """Start all cameras at once and the recordings in order, and wait for all to end."""
        remove_partial_files(output.path for task in tasks for output in task.outputs)
        recording_queue = (task for task in tasks if not task.source.live)
        async with asyncio.TaskGroup() as group:
            for task in tasks:
                if task.source.live:
                    group.create_task(self._run_sequentially([task]))
            for _ in range(CONCURRENT_RECORDINGS_PER_CPU * cpu_count):
                group.create_task(self._run_sequentially(recording_queue))

    async def _run_sequentially(self, tasks: Iterable[Task]) -> None:
        for task in tasks:
            if self.should_skip(task):
                continue
            try:
                outcome = SourceOutcome(is_complete=await self.process_source(task))
            except (InputError, RunError) as error:
                outcome = SourceOutcome(is_complete=False, error=error)
                if self._log_failures:
                    log.warning("source %s failed: %s", task.name, error)
            await self.record_outcome(task, outcome)


def write_reports(
    plan: Plan, failures: Mapping[str, object], warnings: Mapping[str, SourceWarnings]
) -> None:
    """Write the plan's HTML reports. Both mappings are keyed by source name."""
    messages = {source_name: str(error) for source_name, error in failures.items()}
    for report in plan.reports:
        digest_paths = plan.get_digest_paths(report.sink)
        write_report(report.path, plan.name, digest_paths, messages, warnings)
