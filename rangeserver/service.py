"""The range server's process."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

from hypercell.catalog import records
from hypercell.catalog.membership import Environment
from hypercell.member_service import MemberService, environment
from hypercell.service import ServiceOptions
from idl import backup
from idl import rangeserver as calls
from idl.figures import GetFigures
from rangeserver.server import RangeServer


def range_server(env: Environment) -> MemberService[RangeServer]:
    methods: dict[type, Callable[[RangeServer, Any], object]] = {
        calls.Write: RangeServer.write,
        calls.CheckAndPut: RangeServer.change_row,
        calls.Increment: RangeServer.change_row,
        calls.ReadRetryClock: lambda server, call: server.holdings[call.range].retries.now(),
        calls.SyncLog: RangeServer.sync_log,
        calls.GetRow: RangeServer.get_row,
        calls.ScanPage: RangeServer.scan_page,
        calls.MiddleRow: RangeServer.middle_row,
        calls.Compact: RangeServer.compact,
        calls.Reconcile: RangeServer.reconcile,
        calls.Heartbeat: RangeServer.heartbeat,
        calls.StepDown: RangeServer.step_down,
        calls.Fence: RangeServer.fence,
        calls.Move: RangeServer.move,
        calls.Pin: RangeServer.pin,
        backup.VerifyStore: lambda server, call: server.host.tasks.start(server.inspection.verify_store(call)),
        backup.VerifyLog: lambda server, call: server.host.tasks.start(server.inspection.verify_log(call)),
        backup.ReopenStore: lambda server, call: server.host.tasks.start(server.inspection.reopen_store(call)),
        backup.DiscardStore: lambda server, call: server.host.tasks.start(server.inspection.discard_store(call)),
        GetFigures: RangeServer.get_figures,
        calls.TakeLoad: RangeServer.take_load,
        calls.ReloadReadOnly: RangeServer.reload_read_only,
        calls.Stop: RangeServer.stop,
    }
    return MemberService(env, records.SERVERS, RangeServer, methods, _table_of)


def _table_of(server: RangeServer, id: str) -> tuple[str, int]:
    range = server.holdings[id]
    return range.table, range.layout.generation


@asynccontextmanager
async def serve(options: ServiceOptions) -> AsyncIterator[str]:
    async with environment(options) as env, range_server(env).serving(options) as address:
        yield address
