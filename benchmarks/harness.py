"""The benchmarks' timer, and the command line of those that consist of several cases."""

import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterable
from pathlib import Path


def measure_cpu_seconds(function: Callable[[], object]) -> float:
    """Call `function`, and return this process's CPU time for it."""
    start = time.process_time()
    function()
    return time.process_time() - start


def exhaust_items(items: Iterable[object]) -> None:
    """Iterate over `items`, and keep none of them."""
    deque(items, maxlen=0)


def run_cases(**cases: Callable[[Path], None]) -> None:
    """Run the `cases` named on the command line, or else all, each in a temporary directory."""
    selected_names = sys.argv[1:] or list(cases)
    for name in selected_names:
        if name not in cases:
            sys.exit(f"unknown case {name!r}; choose from: {' '.join(cases)}")
    for name in selected_names:
        with tempfile.TemporaryDirectory() as directory:
            cases[name](Path(directory))
