"""The `Entry` that registers a tracker, and the entries of the built-in trackers.

An entry names its classes in strings, so that a tracker's code is imported only when it is used.
"""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from followspot import plugins
from followspot.errors import InputError


@dataclass(frozen=True)
class Entry:
    """The object that a `followspot.trackers` entry point refers to."""

    summary: str
    model: str
    """The `Model` subclass, as `module:name`."""
    network: str | None = None
    """The `Network` subclass that `followspot train` trains, if there is one."""

    def import_network_class(self) -> type[Any]:
        """Import and return the `Network` subclass. That type is in a higher layer."""
        if self.network is None:
            raise InputError("this tracker has no network to train")
        imported_class: type[Any] = resolve_name(self.network)
        return imported_class


def get_entry(name: str) -> Entry:
    """Return the entry of the built-in or plugin tracker `name`."""
    entry: Entry = plugins.load_plugin("trackers", name)
    return entry


LONGTERM = Entry(
    "Fast on a CPU. Keeps the identity, reports a loss and finds the target again.",
    "followspot.trackers.longterm.model:LongTerm",
    "followspot.trackers.longterm.network:LongTermNetwork",
)
SIAMFC = Entry(
    "SiamFC: a padding-free AlexNet and cross-correlation at three scales.",
    "followspot.trackers.siamese.fc_model:SiamFC",
    "followspot.trackers.siamese.fc_network:SiamFCNetwork",
)
SIAMFC_MEMORY = Entry(
    "SiamFC with conv3 and conv5 fused, and a memory of the last three frames.",
    "followspot.trackers.siamese.fc_model:SiamFCMemory",
    "followspot.trackers.siamese.fc_network:SiamFCMemoryNetwork",
)
SIAMDW = Entry(
    "SiamFC+: SiamFC on a cropping-inside residual network.",
    "followspot.trackers.siamese.fc_model:SiamDW",
    "followspot.trackers.siamese.fc_network:SiamDWNetwork",
)
SIAMRPN = Entry(
    "SiamRPN+: region proposals on a cropping-inside residual network.",
    "followspot.trackers.siamese.rpn_model:SiamRPN",
    "followspot.trackers.siamese.rpn_network:SiamRPNNetwork",
)
MDNET = Entry(
    "MDNet: scores Gaussian candidates with layers that it learns for each target.",
    "followspot.trackers.online.mdnet_model:MDNet",
    "followspot.trackers.online.mdnet_network:MDNetwork",
)
SAMDNET = Entry(
    "MDNet with spatial and channel attention, trained with an instance loss.",
    "followspot.trackers.online.mdnet_model:MDNet",
    "followspot.trackers.online.mdnet_network:SAMDNetwork",
)
ADNET = Entry(
    "ADNet: moves the box by a policy's actions, which it adapts to each target.",
    "followspot.trackers.online.adnet_model:ADNet",
    "followspot.trackers.online.adnet_network:ADNetwork",
)
RELATION = Entry(
    "A learned filter proposes, relation modules choose, and an IoU network refines.",
    "followspot.trackers.online.relation_model:Relation",
    "followspot.trackers.online.relation_network:RelationNetwork",
)
