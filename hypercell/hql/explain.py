"""Runs EXPLAIN SELECT."""

from __future__ import annotations

from hypercell.client.table import Split
from hypercell.hql.context import Context
from hypercell.hql.queries import prepare
from hypercell.hql.results import Lines, Rows
from hypercell.hql.statements import Explain
from hypercell.model.errors import quote


async def explain(context: Context, statement: Explain) -> Lines:
    """Each line is a kind and its fields, with tabs between them."""
    await context.table(statement.select.table, fresh=True)
    table, spec = await prepare(context, statement.select)
    plan = await table.explain(spec)
    steps: list[tuple[str, ...]] = [
        *(("range", _bounds(split), split.server or "no server") for split in plan.ranges),
        *(("access group", group) for group in plan.groups),
        *((f"{kind} index", family) for family, kind in plan.indexes),
        *([] if plan.indexes else [("no index",)]),
    ]
    rows = [[*step, None, None][:3] for step in steps]
    return Lines(tuple("\t".join(step) for step in steps), rows=Rows(["uses", "name", "server"], rows))


def _bounds(split: Split) -> str:
    """In the notation of BALANCE."""
    return f"[{quote(split.start) if split.start else ''}..{'??' if split.end is None else quote(split.end)}]"
