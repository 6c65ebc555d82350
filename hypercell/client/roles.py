"""Reads the grants and the roles."""

from __future__ import annotations

from hypercell.access.grants import read_policy_nodes
from hypercell.access.policy import Policy
from hypercell.client.cluster import Cluster
from hypercell.client.user_catalog import UserCatalog
from hypercell.rpc.credentials import name_of
from hypercell_idl.roles import ReadPolicy


async def read_policy(cluster: Cluster) -> Policy:
    """Return the part that this client may see. That needs no right, and no master."""
    catalog = cluster.catalog
    if isinstance(catalog, UserCatalog):
        return Policy(*await cluster.retry(lambda: catalog.ask(ReadPolicy())))
    return (await cluster.retry(lambda: read_policy_nodes(catalog))).decoded()


def own_name(cluster: Cluster) -> str | None:
    """Return None for a service, and for everyone where there is no TLS."""
    credentials = cluster.catalog.credentials
    return None if credentials is None or credentials.user is None else name_of(credentials.user)
