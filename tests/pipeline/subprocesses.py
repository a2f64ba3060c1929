"""A helper for tests that start a private Ray, which needs a process that has not imported Ray."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context


def call_in_new_process(function, *arguments):
    """Return the result of `function(*arguments)`, called in a newly spawned interpreter."""
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        return executor.submit(function, *arguments).result()
