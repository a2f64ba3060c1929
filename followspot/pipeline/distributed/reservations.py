"""Reserving a cluster's resources from Ray, so that other workloads and its autoscaler see them.

A running actor's own reservation cannot change, and actors outlive their sources. So the actors
reserve no CPU, and each source holds a placement group instead.
"""

import asyncio
import math
from collections.abc import Sequence
from typing import Any

from ray.util import placement_group, placement_group_table, remove_placement_group
from tenacity import Retrying, retry_if_result, stop_after_delay, wait_fixed

GRANT_TIMEOUT_SECONDS = 0.1
"""How long Ray may need to grant a request for resources that are free."""
RESOURCE_RESOLUTION = 10_000
"""Ray counts resources in units of 1/10,000."""
_NODE_ID_LABEL = "ray.io/node-id"


class Reservation:
    """A request for resources on one node. While it is not granted, an autoscaler sees a demand."""

    def __init__(self, resource: str, amount: float, node_ids: Sequence[str] = ()) -> None:
        """If `node_ids` are given, only those nodes can grant it."""
        amount = max(math.floor(amount * RESOURCE_RESOLUTION), 1) / RESOURCE_RESOLUTION
        options: dict[str, Any] = {}
        if node_ids:
            options["bundle_label_selector"] = [{_NODE_ID_LABEL: f"in({','.join(node_ids)})"}]
        self.group = placement_group([{resource: amount}], **options)

    async def wait_for_node(self, timeout_seconds: float) -> str | None:
        """Return the id of the node that granted it, or None after `timeout_seconds`."""
        return await asyncio.to_thread(self._wait_for_node, timeout_seconds)

    def close(self) -> None:
        """Release the resources, or withdraw the request."""
        # Ray 2.61 loses the resources of a group that is removed while it is being granted.
        Retrying(
            retry=retry_if_result(lambda table: table["state"] != "CREATED"),
            stop=stop_after_delay(GRANT_TIMEOUT_SECONDS),
            wait=wait_fixed(GRANT_TIMEOUT_SECONDS / 20),
            retry_error_callback=lambda _: None,
        )(placement_group_table, self.group)
        remove_placement_group(self.group)

    def _wait_for_node(self, timeout_seconds: float) -> str | None:
        if not self.group.wait(timeout_seconds):
            return None
        node_id: str = placement_group_table(self.group)["bundles_to_node_id"][0]
        return node_id
