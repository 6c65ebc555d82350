"""Namespaces. Their paths are absolute, with or without a leading slash."""

from __future__ import annotations

from typing import Any

from hypercell.model.errors import Code, HypercellError, ignoring
from hypercell_idl.thrift import client as idl
from hypercell_thriftbroker.caller import Caller, NamespaceHandle
from hypercell_thriftbroker.names import path_below


async def create(caller: Caller, name: bytes) -> None:
    await caller.client.create_namespace(path_below("/", name))


async def open_namespace(caller: Caller, name: bytes) -> int:
    path = path_below("/", name)
    if not await caller.client.namespace_exists(path):
        raise HypercellError(Code.NAMESPACE_DOES_NOT_EXIST, f"there is no namespace '{path}'")
    return caller.open(lambda: NamespaceHandle(path))


def close(caller: Caller, ns: int) -> None:
    caller.pop(NamespaceHandle, ns)


async def exists(caller: Caller, name: bytes) -> bool:
    return await caller.client.namespace_exists(path_below("/", name))


async def drop(caller: Caller, name: bytes, if_exists: bool) -> None:
    with ignoring(Code.NAMESPACE_DOES_NOT_EXIST, when=if_exists):
        await caller.client.drop_namespace(path_below("/", name))


async def listing(caller: Caller, ns: int) -> list[Any]:
    entries = await caller.client.listing(caller.get(NamespaceHandle, ns).path)
    return [idl.NamespaceListing(name, is_namespace) for name, is_namespace in entries]


async def table_names(caller: Caller, ns: int) -> list[str]:
    return [entry.name for entry in await listing(caller, ns) if not entry.is_namespace]
