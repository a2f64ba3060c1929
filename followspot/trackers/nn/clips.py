"""The training batch that the sampler gives to a network, and how a network configures it."""

from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor


@dataclass(frozen=True)
class Framing:
    """How a tracker crops its target. Lengths are in crop pixels."""

    crop_size: int
    """The side of the square crop."""
    target_size: float
    """The value to which sqrt((w + p)(h + p)) is scaled, where p = context * (w + h)."""
    max_shift: float
    """The maximum offset of the target from the crop's center, along each axis."""
    context: float = 0.0
    scale_sigma: float = 0.15
    """The standard deviation of the logarithm of the target's scale."""
    far_fraction: float = 0.0
    """The fraction of clips whose last view is at the coarse scale of a full-frame search."""
    absent_fraction: float = 0.1
    """The fraction of views, after the first, that do not contain the target."""
    real_fraction: float = 0.25
    """The fraction of clips that come from real tracks. The rest are synthetic."""
    view_count: int = 4


class Clips(NamedTuple):
    """A batch of clips. Each has several views of one target, of which the first is an exemplar."""

    images: Tensor
    """(clips, views, 3, crop size, crop size): RGB in 0..255."""
    boxes: Tensor
    """(clips, views, 4): center x, center y, width and height, in crop pixels."""
    visible: Tensor
    """(clips, views): the visible fraction of the target."""
    identities: Tensor
    """(clips,): integers that are equal for clips of the same object."""
