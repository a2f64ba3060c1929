"""Benchmarks of accuracy, speed and crash recovery. docs/benchmarks.md has their results.

Run one from an editable checkout as `python benchmarks/NAME.py` or `python -m benchmarks.NAME`.
Those that import `tests.helpers` need the `dev` extra.
"""
