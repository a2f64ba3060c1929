"""Automatic targets: motion, detectors, and the association of their boxes with targets."""
