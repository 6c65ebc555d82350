"""Runs INSERT and DELETE. All cells are packed, and so checked, before any is sent."""

from __future__ import annotations

import asyncio

from hypercell.cells import Cells
from hypercell.client.table import Table
from hypercell.errors import HypercellError
from hypercell.hql.context import Context
from hypercell.hql.places import StatementError
from hypercell.hql.results import Written
from hypercell.hql.statements import Mutation, Write
from hypercell.kernels.packing import Packer, SchemaMismatch
from hypercell.kernels.tsv_write import measure

MAX_INLINE_CELLS = 2000  # more are packed in a thread, so that the event loop goes on


class _SchemaMismatchAt(StatementError):
    pass


async def write(context: Context, statement: Write) -> Written:
    table = await context.table(statement.table)
    try:
        cells = await _packed(table, statement.mutations)
    except _SchemaMismatchAt:  # perhaps only with the schema that we had
        await table.refresh()
        cells = await _packed(table, statement.mutations)
    if context.flush:
        await table.write(cells)
        return Written(table, *measure(cells.packed))
    mutator = table.mutator()
    await mutator.add(cells)
    return Written(table, *measure(cells.packed), unflushed=mutator)


async def _packed(table: Table, mutations: list[Mutation]) -> Cells:
    packer = Packer(table.families)
    if len(mutations) <= MAX_INLINE_CELLS:
        return _fill(packer, mutations)
    return await asyncio.to_thread(_fill, packer, mutations)


def _fill(packer: Packer, mutations: list[Mutation]) -> Cells:
    for row, family, qualifier, value, timestamp, flag, offset in mutations:
        try:
            packer.add(row, family, qualifier, value, timestamp, flag)
        except HypercellError as error:
            kind = _SchemaMismatchAt if isinstance(error, SchemaMismatch) else StatementError
            raise kind(error.code, error.cause, offset) from error
    return Cells(packer.take(), packer.families)
