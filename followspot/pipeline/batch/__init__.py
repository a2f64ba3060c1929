"""`followspot run`: run a plan to completion and write its results to files."""
