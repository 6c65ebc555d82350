"""Calls about access, which masters and range servers take alike."""

from __future__ import annotations

from hypercell_idl.access import ANY_USER
from hypercell_idl.call import Call, ServiceCall


class ActFor(ServiceCall[None]):
    """From a service: give the later calls of this connection only the rights of that user."""

    user: str


class ReadNodes(Call[list[tuple[bytes, int] | None]]):
    """The data and version of catalog nodes, as of no earlier than the call. Users cannot read them directly."""

    needs = ANY_USER
    repeatable = True

    nodes: list[str]


class ListNodes(Call[list[str]]):
    """Those children of a catalog node that the caller may know of."""

    needs = ANY_USER
    repeatable = True

    node: str


class ReloadRights(ServiceCall[None]):
    """From the master: follow the rights that the catalog now has."""
