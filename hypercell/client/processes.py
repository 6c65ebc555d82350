"""Lists the running processes."""

from __future__ import annotations

from hypercell.catalog.census import take_census
from hypercell.client.cluster import Cluster
from hypercell.client.user_catalog import UserCatalog
from hypercell_idl.processes import ListProcesses, ListSettings, ProcessInfo

_ORDER = ("hyperspace", "dfsbroker", "master", "rangeserver", "thriftbroker", "cqlbroker", "monitor")


async def list_processes(cluster: Cluster, *, with_settings: bool = False) -> list[ProcessInfo]:
    """Return them by role and name. A user needs some right, and `admin` on `/` for the settings."""
    catalog = cluster.catalog
    if isinstance(catalog, UserCatalog):
        found = await cluster.retry(lambda: catalog.ask(ListSettings() if with_settings else ListProcesses()))
    else:
        found = await cluster.retry(lambda: take_census(catalog))
    return sorted(found, key=lambda each: (_ORDER.index(each.role), len(each.name), each.name))
