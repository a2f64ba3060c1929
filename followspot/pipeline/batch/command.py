"""The `run` command: skip completed sources, run the others on Ray, and write the reports."""

import asyncio
import gc
import logging
import signal
from collections.abc import Coroutine, Sequence
from contextlib import nullcontext
from itertools import chain
from typing import Any

from followspot.io.atomic import remove_partial_files
from followspot.io.completion_cache import schedule_pending_work
from followspot.pipeline.batch.outbox import open_outbox
from followspot.pipeline.batch.summary import BatchSummary, ProgressCallback
from followspot.pipeline.batch.work_item import BatchWorkItem
from followspot.pipeline.cluster import ray_session
from followspot.pipeline.config.plan import Plan
from followspot.pipeline.distributed.plan_runner import write_reports
from followspot.trackers.inference.device import resolve_device

log = logging.getLogger(__name__)


def run_pipeline(
    plan: Plan, ray_address: str | None, report_progress: ProgressCallback, redo: bool = False
) -> BatchSummary:
    """Run `plan` and return its summary. With `redo`, completed sources run again.

    Raises KeyboardInterrupt after SIGINT or SIGTERM.
    """
    all_items = [BatchWorkItem(task, plan.settings) for task in plan.tasks.values()]
    items = schedule_pending_work(all_items, redo)
    skipped_names = plan.tasks.keys() - {item.task.name for item in items}
    summary = BatchSummary(skipped_count=len(skipped_names))
    for item in all_items:
        if item.task.name in skipped_names:
            summary.warnings[item.task.name] = item.read_warnings()
    is_local = ray_address is None
    if items and is_local:
        # Reject an unavailable device before the cost of starting Ray.
        resolve_device(plan.settings.device)
    with ray_session(ray_address) if items else nullcontext():
        coroutine = _run_items(plan, items, is_local, summary, report_progress)
        is_interrupted = asyncio.run(_run_until_signal(coroutine))
    outputs = chain(plan.reports, *(task.outputs for task in plan.tasks.values()))
    remove_partial_files(output.path for output in outputs)
    # A signal is the normal end of a run that has a camera.
    if not is_interrupted or any(item.task.source.live for item in items):
        write_reports(plan, summary.failures, summary.warnings)
    if is_interrupted:
        if summary.delivery_error:
            log.warning("%s", summary.delivery_error)
        raise KeyboardInterrupt
    return summary


async def _run_items(
    plan: Plan,
    items: Sequence[BatchWorkItem],
    is_local: bool,
    summary: BatchSummary,
    report_progress: ProgressCallback,
) -> None:
    """Track `items`, if there are any, and deliver their events after those of earlier runs."""
    async with open_outbox(plan, summary) as outbox:
        if items:
            # These import Ray, which `ray_session` has to configure first.
            from followspot.pipeline.batch.runner import BatchRunner
            from followspot.pipeline.distributed.pool import ActorPool

            # Otherwise each full collection, and the exit, traverses all imported modules.
            gc.freeze()
            pool = ActorPool(is_local)
            await BatchRunner(plan, items, pool, summary, report_progress, outbox).run_items()


async def _run_until_signal(coroutine: Coroutine[Any, Any, None]) -> bool:
    """Run `coroutine`, and return whether SIGINT or SIGTERM cancelled it."""
    task = asyncio.create_task(coroutine)
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(signal_number, task.cancel)
    await asyncio.wait([task])
    if task.cancelled():
        return True
    task.result()
    return False
