"""Sizes that the `longterm` network shares with code that runs without torch, in crop pixels."""

import math

STRIDE = 8
"""Of the fused feature map."""
CHANNELS = 64
"""Of the fused feature map."""
GRID_SIZE = 6
"""A template has this many cells along each side."""
EMBEDDING_SIZE = 96
SIGNATURE_SIZE = 64
DESCRIPTOR_SIZE = EMBEDDING_SIZE + SIGNATURE_SIZE
"""A descriptor is an embedding of the feature map, and then a signature of the colors."""
QUERY_SIZE = 48
"""Of the vectors for re-detection."""
TARGET_SIZE = 36
"""The square root of a target's area."""
CROP_SIZE = 112
"""For training, and for the first template."""
NARROW_SEARCH_SIZE = 96
"""For a target that moves as predicted."""
WIDE_SEARCH_SIZE = 128
"""For any other target."""
SCAN_TILE_SIZE = 192
SCAN_STRIDE = 2 * STRIDE
"""Of the re-detection network's embeddings."""


def compute_pixel_step(w: float, h: float) -> float:
    """Return the frame pixels per crop pixel for a box of `w` x `h` frame pixels.

    The step is raised so that a thin box fits in the crop, and so that a tiny one has context.
    """
    return max(math.sqrt(w * h), max(w, h) / 2.6, 6.0) / TARGET_SIZE
