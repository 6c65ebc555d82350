"""Runs BALANCE."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable

from hypercell.client.table import Split, Table
from hypercell.hql.context import Context
from hypercell.hql.located_errors import StatementError
from hypercell.hql.statements import Balance, Name, RangeMove
from hypercell.model.errors import Code, HypercellError


async def balance(context: Context, statement: Balance) -> None:
    """Everything that the statement names is checked before the first range moves."""
    servers = (await context.client.status()).servers
    if statement.moves:
        _require_servers((name for move in statement.moves for name in (move.source, move.target)), servers)
        await _make_moves(context, statement)
    elif statement.offload:
        _require_servers(statement.offload, servers)
        leaving = dict.fromkeys(name.text for name in statement.offload)
        if leaving.keys() >= set(servers):
            raise HypercellError(Code.INVALID_OPERATION, "no range server would be left to take the ranges")
        for server in leaving:
            await context.client.drain(server)
    else:
        await context.client.balance()


def _require_servers(names: Iterable[Name], servers: list[str]) -> None:
    for name in names:
        if name.text not in servers:
            cause = f"no range server is named '{name.text}'; there are {', '.join(sorted(servers)) or 'none'}"
            raise StatementError(Code.RANGESERVER_NOT_FOUND, cause, name.offset)


async def _make_moves(context: Context, statement: Balance) -> None:
    paths = await context.client.table_paths()
    found = [(*await _find_range(context, paths, move), move.target.text) for move in statement.moves]
    for number, (table, split, target) in enumerate(found):
        if number:
            await asyncio.sleep(statement.seconds / len(found))
        await table.move(split, target)


async def _find_range(context: Context, paths: dict[str, str], move: RangeMove) -> tuple[Table, Split]:
    if move.table_id.text not in paths:
        cause = f"no table has the id '{move.table_id.text}'; /sys/METADATA lists the ids"
        raise StatementError(Code.TABLE_NOT_FOUND, cause, move.table_id.offset)
    table = await context.client.any_table(paths[move.table_id.text])
    split = next((each for each in await table.splits() if (each.start, each.end) == (move.start, move.end)), None)
    if split is None:
        cause = f"{table.path} has no range with these bounds; EXPLAIN SELECT lists its ranges"
        raise StatementError(Code.INVALID_ARGUMENT, cause, move.table_id.offset)
    if split.server != move.source.text:
        cause = f"the range is on {split.server or 'no server'}, not on {move.source.text}"
        raise StatementError(Code.INVALID_ARGUMENT, cause, move.source.offset)
    return table, split
