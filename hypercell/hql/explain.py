"""Runs EXPLAIN SELECT."""

from __future__ import annotations

from hypercell.client.table import Split
from hypercell.errors import quote
from hypercell.hql.context import Context
from hypercell.hql.queries import prepare
from hypercell.hql.results import Lines
from hypercell.hql.statements import Explain


async def explain(context: Context, statement: Explain) -> Lines:
    """Each line is a kind and its fields, with tabs between them."""
    await context.table(statement.select.table, fresh=True)
    table, spec = await prepare(context, statement.select)
    plan = await table.explain(spec)
    return Lines(
        (
            *(f"range\t{_bounds(split)}\t{split.server or 'no server'}" for split in plan.ranges),
            *(f"access group\t{group}" for group in plan.groups),
            *([f"{kind} index\t{family}" for family, kind in plan.indexes] or ["no index"]),
        )
    )


def _bounds(split: Split) -> str:
    """In the notation of BALANCE."""
    return f"[{quote(split.start) if split.start else ''}..{'??' if split.end is None else quote(split.end)}]"
