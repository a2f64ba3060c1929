"""Progress on standard error: a bar on a terminal, and otherwise an occasional log line."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

LOG_INTERVAL_SECONDS = 30


def print_status(message: str) -> None:
    """Print `message` to standard error."""
    print(message, file=sys.stderr, flush=True)


@contextmanager
def show_progress(title: str) -> Iterator[Callable[..., None]]:
    """Yield `update(completed, total, note="")`. Only updates with a note are logged."""
    if not sys.stderr.isatty():
        last_log_time = time.monotonic()

        def log_progress(completed: float, total: float | None, note: str = "") -> None:
            nonlocal last_log_time
            if note and total and time.monotonic() - last_log_time > LOG_INTERVAL_SECONDS:
                print_status(f"{title}: {completed / total:.0%} {note}")
                last_log_time = time.monotonic()

        yield log_progress
        return

    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("{task.fields[note]}", markup=False),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task_id = bar.add_task(title, total=None, note="")

        def update_bar(completed: float, total: float | None, note: str = "") -> None:
            bar.update(task_id, completed=completed, total=total, note=note)

        yield update_bar
