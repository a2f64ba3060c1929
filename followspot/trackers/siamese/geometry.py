"""Crop and anchor sizes that the Siamese networks and their tracking steps share."""

EXEMPLAR_SIZE = 127
"""Side of the exemplar crop, in crop pixels."""
SEARCH_SIZE = 255
"""Side of the search crop, in crop pixels."""
CONTEXT_AMOUNT = 0.5
"""The exemplar crop pads the width and the height by `CONTEXT_AMOUNT * (w + h)`."""
ANCHOR_SIZE = 64
"""Square root of an anchor's area, in crop pixels."""
ANCHOR_RATIOS = (0.33, 0.5, 1.0, 2.0, 3.0)
"""Height divided by width, for each anchor of a response cell."""
