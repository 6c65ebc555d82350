"""The range server's process."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

from hypercell.catalog import records
from hypercell.catalog.membership import Environment
from hypercell.model.errors import HypercellError
from hypercell.service.embedding import EmbeddingOptions, embedded_gateways
from hypercell.service.member import MemberService, environment
from hypercell_idl import backup, changes, replicas, typed_rows
from hypercell_idl import rangeserver as calls
from hypercell_idl.metrics import GetMetrics, NoteSlowStatement
from hypercell_rangeserver.server import RangeServer
from hypercell_rangeserver.serving.change_reads import feed_bounds, read_changes, read_feed
from hypercell_rangeserver.serving.replica_reads import read_replica
from hypercell_rangeserver.serving.typed_reads import read_rows
from hypercell_rangeserver.serving.typed_writes import reserve_time, resolve_mutation
from hypercell_rangeserver.serving.views.steps import check_for_views


def range_server(env: Environment) -> MemberService[RangeServer]:
    methods: dict[type, Callable[[RangeServer, Any], object]] = {
        calls.Write: lambda server, call: server.writes.write(call),
        calls.CheckAndPut: lambda server, call: server.writes.change_row(call),
        calls.Increment: lambda server, call: server.writes.change_row(call),
        calls.DeleteRows: lambda server, call: server.writes.change_row(call),
        calls.ReadRetryClock: lambda server, call: server.registry[call.range].retries.now(),
        calls.SyncLog: lambda server, call: server.writes.sync_log(call),
        calls.GetRow: lambda server, call: server.reads.get_row(call),
        calls.GetRows: lambda server, call: server.reads.get_rows(call),
        calls.ScanPage: lambda server, call: server.reads.scan_page(call),
        calls.MiddleRow: lambda server, call: server.reads.middle_row(call),
        typed_rows.WriteRows: lambda server, call: server.writes.write_rows(call),
        typed_rows.UpdateView: lambda server, call: server.writes.update_view(call),
        typed_rows.ResolveMutation: lambda server, call: server.host.tasks.start(
            resolve_mutation(server.registry[call.range], call)
        ),
        typed_rows.CheckForViews: lambda server, call: server.host.tasks.start(
            check_for_views(server.registry[call.range], call)
        ),
        typed_rows.ReserveTime: lambda server, call: reserve_time(server.registry[call.range], call),
        typed_rows.ReadRows: lambda server, call: read_rows(server.registry[call.range], call),
        changes.ReadFeedBounds: lambda server, call: feed_bounds(server.registry[call.range], call),
        changes.ReadChanges: lambda server, call: server.host.tasks.start(read_feed(server.registry[call.range], call)),
        changes.ReadBacklog: lambda server, call: server.host.tasks.start(
            read_changes(server.registry[call.range], call)
        ),
        changes.ReadHeldRows: lambda server, call: server.host.tasks.start(
            server.held_rows.read(server.registry[call.range], call)
        ),
        replicas.AwaitChanges: lambda server, call: server.subscriptions.await_changes(
            server.registry[call.range], call
        ),
        replicas.HoldReplicas: lambda server, call: server.replicas.hold(call),
        replicas.ScanReplica: lambda server, call: read_replica(server.host, server.replicas, call),
        replicas.ReadReplicaRows: lambda server, call: read_replica(server.host, server.replicas, call),
        calls.Compact: lambda server, call: server.host.tasks.start(server.compact(call)),
        calls.Reconcile: RangeServer.reconcile,
        calls.Heartbeat: RangeServer.heartbeat,
        calls.StepDown: RangeServer.step_down,
        calls.Fence: RangeServer.fence,
        calls.Move: RangeServer.move,
        calls.ListIdle: RangeServer.list_idle,
        calls.Merge: RangeServer.merge,
        calls.Pin: RangeServer.pin,
        backup.VerifyStore: lambda server, call: server.host.tasks.start(server.verifier.verify_file(call)),
        backup.VerifyLog: lambda server, call: server.host.tasks.start(server.verifier.verify_log(call)),
        backup.ReopenStore: lambda server, call: server.host.tasks.start(server.verifier.reopen_store(call)),
        backup.DiscardStore: lambda server, call: server.host.tasks.start(server.verifier.discard_store(call)),
        GetMetrics: RangeServer.get_metrics,
        NoteSlowStatement: lambda server, call: server.host.metrics.slow.note_statement(
            server.registry[call.range].tree.table, call
        ),
        calls.TakeLoad: RangeServer.take_load,
        calls.ReloadReadOnly: lambda server, _: server.host.tasks.start(server.writes.reload_read_only()),
        calls.Stop: RangeServer.stop,
    }
    return MemberService(env, records.SERVERS, RangeServer, methods, _table_of)


def _table_of(server: RangeServer, id: str) -> tuple[str, int]:
    try:
        range = server.registry[id]
    except HypercellError:
        if replica := server.replicas.by_range.get(id):
            return replica.version
        raise
    return range.tree.table, range.tree.layout.generation


@asynccontextmanager
async def serve(options: EmbeddingOptions) -> AsyncIterator[str]:
    async with (
        environment(options) as env,
        (service := range_server(env)).serving(options) as address,
        embedded_gateways(options, service.rpc),
    ):
        yield address
