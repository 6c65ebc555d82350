"""Calls about access, which masters and range servers take alike."""

from __future__ import annotations

from hypercell_idl.access import ANY_USER, LOGGED_IN
from hypercell_idl.call import Call, ServiceCall


class ActFor(ServiceCall[None]):
    """From a service: give the later calls of this connection only the rights of that user."""

    user: str


class LogIn(Call[None]):
    """The first call of a connection that showed no certificate. Send no other until it is answered."""

    needs = LOGGED_IN

    name: bytes
    password: bytes

    def __repr__(self) -> str:
        return "LogIn(...)"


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
