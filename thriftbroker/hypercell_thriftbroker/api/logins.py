"""`login`, by which a connection that showed no certificate becomes a user's."""

from __future__ import annotations

from hypercell.access.rights import Denied
from hypercell.model.errors import Code, HypercellError
from hypercell.rpc.credentials import name_of
from hypercell_thriftbroker.caller import Caller


def needless(caller: Caller, name: bytes, password: bytes) -> None:
    """Refused, since the password would not limit what the connection may do."""
    if caller.client.cluster.catalog.credentials is None:
        raise HypercellError(Code.INVALID_OPERATION, "this cluster runs without TLS, and takes no password")
    known = "a service" if caller.user is None else name_of(caller.user)
    raise HypercellError(Code.INVALID_OPERATION, f"this connection is already that of {known}")


def missing(caller: Caller, *arguments: object, **named: object) -> None:
    raise Denied("this connection showed no certificate; call login first")
