"""Runs the statements that administer a cluster, and HELP."""

from __future__ import annotations

import asyncio
import logging

from hypercell.client.client import Client
from hypercell.hql.context import Context
from hypercell.hql.help import help_text
from hypercell.hql.located_errors import StatementError, pointing_at
from hypercell.hql.results import Lines
from hypercell.hql.statements import Close, Compact, CompactRanges, Help, RebuildIndices, SetReadOnly, Status, Stop
from hypercell.model.errors import Code, HypercellError
from hypercell_idl.master import ClusterStatus
from hypercell_idl.rangeserver import Compaction

STATUS_TIMEOUT_SECONDS = 10

logger = logging.getLogger(__name__)


async def compact(context: Context, statement: Compact) -> None:
    table = await context.any_table(statement.table)
    await table.compact(Compaction[statement.kind], statement.row)


async def compact_ranges(context: Context, statement: CompactRanges) -> None:
    """Tables are tracked by id, since one may be renamed while it waits for its turn."""
    paths = await context.client.table_paths()
    of_system, of_users = statement.of_system, statement.of_users
    for id in [id for id, path in paths.items() if (of_system if path.startswith("/sys/") else of_users)]:
        while id in paths:
            try:
                await (await context.client.any_table(paths[id])).compact(Compaction[statement.kind])
                break
            except HypercellError as error:
                before, paths = paths[id], await context.client.table_paths()
                if error.code is not Code.TABLE_NOT_FOUND or paths.get(id) == before:
                    raise


async def rebuild_indices(context: Context, statement: RebuildIndices) -> None:
    """An index is part of each cell store, so a major compaction rebuilds it."""
    table = await context.table(statement.table, fresh=True)
    values, qualifiers = statement.of_values, statement.of_qualifiers
    if not any((values and f.value_index) or (qualifiers and f.qualifier_index) for f in table.schema.families):
        kind = "index" if values and qualifiers else "value index" if values else "qualifier index"
        raise StatementError(Code.NOTHING_TO_DO, f"{table.path} has no {kind}", statement.table.offset)
    await table.compact(Compaction.MAJOR)


async def stop(context: Context, statement: Stop) -> None:
    with pointing_at(statement.server.offset, Code.RANGESERVER_NOT_FOUND):
        await context.client.stop(statement.server.text)


async def set_read_only(context: Context, statement: SetReadOnly) -> None:
    await context.client.set_read_only(statement.read_only)


async def close(context: Context, statement: Close) -> None:
    logger.warning("CLOSE does nothing")


async def status(context: Context, statement: Status) -> Lines:
    return await ask_status(context.client)


async def ask_status(client: Client) -> Lines:
    try:
        return judge(await asyncio.wait_for(client.status(thorough=True), STATUS_TIMEOUT_SECONDS))
    except TimeoutError:
        return _critical(f"no master answered within {STATUS_TIMEOUT_SECONDS} s")
    except HypercellError as error:
        return _critical(str(error))


def judge(cluster: ClusterStatus) -> Lines:
    no_servers = [] if cluster.servers else ["no range server is running"]
    if critical := [*cluster.storage_faults, *no_servers, *cluster.problems]:
        return _critical("; ".join(critical))
    waiting = [f"{cluster.waiting} of {cluster.ranges} ranges are not served yet"] if cluster.waiting else []
    if warnings := [*waiting, *cluster.clock_faults, *cluster.troubles]:
        return Lines((f"Hypertable WARNING - {'; '.join(warnings)}",), 1)
    return Lines(("Hypertable OK",))


async def help_on(context: Context, statement: Help) -> Lines:
    return Lines(tuple(help_text(statement.topic).splitlines()))


def _critical(cause: str) -> Lines:
    return Lines((f"Hypertable CRITICAL - {cause}",), 2)
