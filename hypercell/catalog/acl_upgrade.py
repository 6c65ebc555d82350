"""Upgrades the ACLs of a catalog that was created without TLS. The root's ACL records whether that is done."""

from __future__ import annotations

import asyncio

from hypercell.catalog.acls import acl_of
from hypercell.catalog.connection import Connection

ROOT = ""


async def upgrade_acls(catalog: Connection) -> None:
    """Every master and range server calls this before it joins, so none serves from a partly locked catalog.

    Without TLS, only the root is unlocked. That makes the next start with TLS lock the nodes created meanwhile.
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
