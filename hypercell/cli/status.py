"""`hypercell status`."""

from __future__ import annotations

import argparse
import asyncio
import contextlib
import json
import sys
from pathlib import Path
from typing import NamedTuple

from hypercell.catalog.connection import Connection
from hypercell.catalog.incarnation import sequence_number
from hypercell.catalog.records import MASTERS, MemberRecord
from hypercell.cluster_dir.pidfile import living
from hypercell.cluster_dir.releases import release_of
from hypercell.cluster_dir.state import Process, State, read_state
from hypercell.model.errors import Code, HypercellError
from hypercell.model.key_text import printable

ASK_SECONDS = 2  # after this timeout, no master is shown as a standby
SESSION_SECONDS = 1  # closing a session with a frozen hyperspace takes this long
WARNING, CRITICAL = 1, 2  # exit statuses, as for HQL's STATUS


class _Row(NamedTuple):
    role: str
    name: str
    pid: int | None
    address: str | None
    active: bool
    version: str | None


def print_status(options: argparse.Namespace) -> None:
    if options.dir and not options.check:
        _print(_rows_of(options.dir), options)
        return
    try:
        status, faults = _print_and_judge(options)
    except (HypercellError, OSError) as error:
        status, faults = CRITICAL, [error.cause if isinstance(error, HypercellError) else str(error)]
    if status:
        print(f"{'warning' if status == WARNING else 'critical'}: {'; '.join(faults)}", file=sys.stderr)
    sys.exit(status)


def _print_and_judge(options: argparse.Namespace) -> tuple[int, list[str]]:
    from hypercell.cli.health import examine  # the client is slow to import

    if options.dir:
        _print(rows := _rows_of(options.dir), options)
    processes, status, faults = asyncio.run(examine(options))
    if not options.dir:
        _print(rows := [_Row(p.role, p.name, p.pid, p.address, p.active, p.release) for p in processes], options)
    faults += [f"{row.name} {'is down' if options.dir else 'does not answer'}" for row in rows if row.pid is None]
    return max(status, WARNING if faults else 0), faults


def _rows_of(directory: Path) -> list[_Row]:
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
        release = release_of(directory, process.name) if pid else None
        rows.append(_Row(process.role, process.name, pid, process.address, not standby, release))
    return rows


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


def _print(rows: list[_Row], options: argparse.Namespace) -> None:
    if options.json:
        print(json.dumps({"processes": [row._asdict() for row in rows]}, indent=2), flush=True)
        return
    lines = [("NAME", "ROLE", "PID", "ADDRESS", "STATE", "VERSION")]
    for row in rows:
        condition = ("down" if options.dir else "silent") if row.pid is None else "up" if row.active else "standby"
        name = printable(row.name, len(row.name.encode()))
        lines.append((name, row.role, str(row.pid or "-"), row.address or "-", condition, row.version or "-"))
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    print("\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines), flush=True)
