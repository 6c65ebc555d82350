"""Walks the tree of names."""

from __future__ import annotations

import asyncio
from urllib.parse import unquote

from hypercell.catalog.connection import Connection
from hypercell.catalog.records import METADATA_PATH, NameRecord, name_node
from hypercell.model.paths import resolve


async def names_below(catalog: Connection, namespace: str) -> dict[str, NameRecord]:
    """Return the namespaces and the tables that have ranges, at any depth, by path."""
    node = name_node(namespace)
    children = await catalog.get_each(node, await catalog.children(node), NameRecord)
    names = {resolve(namespace, unquote(name)): child.record for name, child in children.items()}
    names.pop(METADATA_PATH, None)
    for deeper in await asyncio.gather(*(names_below(catalog, path) for path in names if not names[path].table)):
        names |= deeper
    return names


async def tables_below(catalog: Connection, namespace: str) -> dict[str, NameRecord]:
    return {path: name for path, name in (await names_below(catalog, namespace)).items() if name.table}
