"""`hypercell status`."""

from __future__ import annotations

import argparse
import asyncio
import contextlib
import json
import sys
from typing import NamedTuple

from hypercell.catalog.connection import Connection
from hypercell.catalog.incarnation import sequence_number
from hypercell.catalog.records import MASTERS, MemberRecord
from hypercell.cluster_dir.pidfile import living
from hypercell.cluster_dir.state import Process, State, read_state
from hypercell.model.errors import Code, HypercellError

ASK_SECONDS = 2  # after this timeout, no master is shown as a standby
SESSION_SECONDS = 1  # closing a session with a frozen hyperspace takes this long


class _Row(NamedTuple):
    role: str
    name: str
    pid: int | None
    address: str | None
    active: bool


def print_status(options: argparse.Namespace) -> None:
    directory = options.dir
    pids = {(each.role, each.name): each.pid() for each in reversed(living(directory))}  # a pid file wins over a tag
    try:
        state = read_state(directory)
    except HypercellError as error:
        if not pids or error.code is Code.SERIALIZATION_VERSION_MISMATCH:
            raise
        print(f"warning: {error.cause}", file=sys.stderr)
        processes, leader = [Process(role, name, None) for role, name in reversed(pids)], None
    else:
        processes = state.processes
        leader = asyncio.run(_active_master(state)) if any(role == "master" for role, _ in pids) else None
    rows = []
    for process in processes:
        pid = pids.get((process.role, process.name))
        standby = process.role == "master" and pid is not None and leader not in (None, process.name)
        rows.append(_Row(process.role, process.name, pid, process.address, not standby))
    print(json.dumps({"processes": [row._asdict() for row in rows]}, indent=2) if options.json else _table(rows))


async def _active_master(state: State) -> str | None:
    """Ask the catalog, which works even if the master is frozen. The oldest master is the active one."""
    with contextlib.suppress(HypercellError, TimeoutError):
        async with asyncio.timeout(ASK_SECONDS):
            catalog = await Connection.open(state.hyperspace, SESSION_SECONDS, ASK_SECONDS, state.credentials())
            try:
                masters = await catalog.get_each(MASTERS, await catalog.children(MASTERS), MemberRecord)
            finally:
                await catalog.close()
        return masters[min(masters, key=sequence_number)].record.name if masters else None
    return None


def _table(rows: list[_Row]) -> str:
    lines = [("NAME", "ROLE", "PID", "ADDRESS", "STATE")]
    for row in rows:
        condition = "down" if row.pid is None else "up" if row.active else "standby"
        lines.append((row.name, row.role, str(row.pid or "-"), row.address or "-", condition))
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
