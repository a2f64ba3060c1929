"""Sizes and counts that the online networks and their tracking steps share.

Exported graphs fix these shapes, so changing one requires new weights files. A target has the same
scale in its crop as in `longterm`.
"""

from typing import NamedTuple

SEARCH_SIZE = 160
"""Side of the search crop, in crop pixels."""
MAP_SIZE = 20
"""Side of the search crop's feature map, in cells."""
MAP_CHANNELS = 48
POOLING_CONTEXT = 1.15
"""Factor by which a box is enlarged before its features are pooled."""


class Augmentation(NamedTuple):
    """The target's offset from the crop's center, in crop pixels, and the scale of the window."""

    dx: int
    dy: int
    scale: float


INITIAL_AUGMENTATIONS = (
    Augmentation(0, 0, 1),
    Augmentation(21, -11, 0.87),
    Augmentation(-18, 14, 1.15),
    Augmentation(11, 27, 1),
    Augmentation(-29, -20, 1),
)
"""The crops of the first frame, from which a target is initialized."""
INITIAL_SAMPLE_COUNT = len(INITIAL_AUGMENTATIONS)
MEMORY_SIZE = 50
"""Maximum number of samples in a target's memory. A sample is a feature map and a box."""

# MDNet and ADNet
UPDATE_SAMPLE_COUNT = 8
"""Samples in the batch of one online update."""
EXAMPLE_COUNT = 96
"""Example boxes that an update draws in each sample."""
NEAR_EXAMPLE_COUNT = 12
"""The first examples of each sample, which are close enough to the target to be positives."""
CANDIDATE_COUNT = 96
"""Gaussian candidates scored in one call."""
TOP_CANDIDATE_COUNT = 5
"""The best candidates, whose mean is the result."""
REGRESSION_EXAMPLE_COUNT = 128
"""Boxes in each initial sample to which MDNet fits its box regressor."""

# ADNet
ACTION_COUNT = 11
STOP_ACTION = 8
HISTORY_LENGTH = 10
"""Previous actions that the policy receives."""
HISTORY_FEATURES = HISTORY_LENGTH * ACTION_COUNT
"""Size of the one-hot encoded history."""

# The relation tracker
PEAK_COUNT = 3
"""Response peaks that the relation modules score."""
PROPOSAL_COUNT = 6
"""Jittered boxes that the IoU network refines."""
