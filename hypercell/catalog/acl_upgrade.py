"""Brings the ACLs of a catalog that was made without TLS into line. The root's ACL says whether that is done."""

from __future__ import annotations

import asyncio

from hypercell.catalog.acls import acl_of
from hypercell.catalog.connection import Connection

ROOT = ""


async def settle_acls(catalog: Connection) -> None:
    """Each master and range server does this before it joins, so none serves on a catalog that is half open.

    Without TLS only the root is opened, so that the nodes that are made meanwhile are locked when TLS is back.
    """
    secure = catalog.credentials is not None
    if secure == (await catalog.get_acl(ROOT) == acl_of(ROOT, secure=True)):
        return
    if secure:
        await _lock_below(catalog, ROOT)
    await catalog.renew_acl(ROOT)


async def _lock_below(catalog: Connection, parent: str) -> None:
    async def lock(node: str) -> None:
        await catalog.renew_acl(node)
        await _lock_below(catalog, node)

    await asyncio.gather(*(lock(f"{parent}/{name}") for name in await catalog.children(parent)))
