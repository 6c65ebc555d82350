"""Runs COMPACT, STATUS and HELP."""

from __future__ import annotations

import asyncio

from hypercell.errors import HypercellError
from hypercell.hql.context import Context
from hypercell.hql.help import help_text
from hypercell.hql.results import Lines, Nothing
from hypercell.hql.statements import Compact, Help, Status
from idl.master import ClusterStatus
from idl.rangeserver import Compaction

STATUS_TIMEOUT_SECONDS = 10


async def compact(context: Context, statement: Compact) -> Nothing:
    table = await context.table(statement.table)
    await table.compact(Compaction[statement.kind], statement.row)
    return Nothing()


async def status(context: Context, statement: Status) -> Lines:
    try:
        return judge(await asyncio.wait_for(context.client.status(), STATUS_TIMEOUT_SECONDS))
    except TimeoutError:
        return _critical(f"no master answered within {STATUS_TIMEOUT_SECONDS} s")
    except HypercellError as error:
        return _critical(str(error))


def judge(cluster: ClusterStatus) -> Lines:
    if not cluster.servers:
        return _critical("no range server is running")
    if cluster.problems:
        return _critical("; ".join(cluster.problems))
    if cluster.waiting:
        return Lines((f"Hypertable WARNING - {cluster.waiting} of {cluster.ranges} ranges are not served yet",), 1)
    return Lines(("Hypertable OK",))


async def help_on(context: Context, statement: Help) -> Lines:
    return Lines(tuple(help_text(statement.topic).splitlines()))


def _critical(cause: str) -> Lines:
    return Lines((f"Hypertable CRITICAL - {cause}",), 2)
