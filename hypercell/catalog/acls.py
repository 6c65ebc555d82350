"""Node ACLs. Under TLS only services have access, except that anyone may read the master and range server nodes."""

from __future__ import annotations

from typing import Any

from kazoo.security import OPEN_ACL_UNSAFE, make_acl

from hypercell.catalog.records import MASTERS, SERVERS
from hypercell.rpc.credentials import SERVICE_PEER

Acl = list[Any]

_SERVICES = make_acl("x509", SERVICE_PEER.subject, all=True)
_READERS = make_acl("world", "anyone", read=True)


def is_public(node: str) -> bool:
    return f"{node}/".startswith((f"{MASTERS}/", f"{SERVERS}/"))


def acl_of(node: str, *, secure: bool) -> Acl:
    if not secure:
        return list(OPEN_ACL_UNSAFE)
    return [_SERVICES, _READERS] if is_public(node) else [_SERVICES]
