"""Tables, their schemas and their splits."""

from __future__ import annotations

import ipaddress
from typing import Any

from msgspec.structs import replace

from hypercell.client.table import Table
from hypercell.model.errors import Code, ignoring
from hypercell.model.schema_xml import to_xml
from hypercell_idl.thrift import client as idl
from hypercell_thriftbroker.caller import Caller
from hypercell_thriftbroker.schema_struct import check_left_out, schema_of, struct_of, with_exact_numbers


async def create(caller: Caller, ns: int, name: bytes, schema: Any) -> None:
    await caller.client.create_table(caller.path(ns, name), schema_of(schema))


async def alter(caller: Caller, ns: int, name: bytes, struct: Any) -> None:
    path, edited = caller.path(ns, name), schema_of(struct)
    if await caller.client.table_exists(path):  # if not, the master says what is wrong
        stored = (await _reloaded(caller, ns, name)).schema
        edited = with_exact_numbers(edited, stored)
        edited = replace(edited, keep_changes=stored.keep_changes, read_replicas=stored.read_replicas)  # not in the IDL
        if edited.generation == stored.generation:  # otherwise the master reports the conflict
            check_left_out(edited, stored)
    await caller.client.alter_table(path, edited)


async def rename(caller: Caller, ns: int, name: bytes, new_name: bytes) -> None:
    await caller.client.rename_table(caller.path(ns, name), caller.path(ns, new_name))


async def drop(caller: Caller, ns: int, name: bytes, if_exists: bool) -> None:
    with ignoring(Code.TABLE_NOT_FOUND, when=if_exists):
        await caller.client.drop_table(caller.path(ns, name))


async def exists(caller: Caller, ns: int, name: bytes) -> bool:
    return await caller.client.table_exists(caller.path(ns, name))


async def table_id(caller: Caller, ns: int, name: bytes) -> str:
    return (await _reloaded(caller, ns, name)).id


async def refresh(caller: Caller, ns: int, name: bytes) -> None:
    await _reloaded(caller, ns, name)


async def schema(caller: Caller, ns: int, name: bytes) -> Any:
    return struct_of((await _reloaded(caller, ns, name)).schema)


async def schema_text(caller: Caller, ns: int, name: bytes, *, with_ids: bool) -> str:
    return to_xml((await _reloaded(caller, ns, name)).schema, with_ids)


async def splits(caller: Caller, ns: int, name: bytes) -> list[Any]:
    table = await caller.table(ns, name)
    return [
        idl.TableSplit(split.start, split.end, split.server or None, _ip_address(split.host), split.host or None)
        for split in await table.splits()
    ]


async def _reloaded(caller: Caller, ns: int, name: bytes) -> Table:
    table = await caller.table(ns, name)
    await table.refresh()
    return table


def _ip_address(host: str) -> str | None:
    try:
        return str(ipaddress.ip_address(host))
    except ValueError:
        return None
