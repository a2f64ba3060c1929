"""The appearance features that the `longterm` network extracts from a box."""

from typing import NamedTuple

from followspot.frame import Floats


class AppearanceFeatures(NamedTuple):
    """The features of one box, as the network outputs them."""

    template: Floats
    """(GRID_SIZE**2, CHANNELS): the feature map, pooled on a grid inside the box."""
    descriptor: Floats
    """A unit vector for re-identification."""
    query: Floats
    """A unit vector to compare with the re-detection network's tile embeddings."""
