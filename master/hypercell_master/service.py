"""The master's process."""

from __future__ import annotations

import argparse
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from hypercell.catalog import records
from hypercell.catalog.editlog.reserve import publish_using_reserve
from hypercell.catalog.membership import Environment
from hypercell.model.errors import Code, HypercellError
from hypercell.service.member import MemberService, environment
from hypercell.service.options import MemberOptions
from hypercell_idl import backup, changes, keyspaces, roles, snapshots
from hypercell_idl import master as calls
from hypercell_master.server import Master

Operation = Callable[[Master, Any], Coroutine[Any, Any, object]]


async def _truncate_cell_table(master: Master, call: calls.TruncateTable) -> tuple[str, ...]:
    warnings = await master.auto_snapshots.take(call.token, [call.path], "truncated")
    await master.schemas.truncate_table(call)
    return warnings


OPERATIONS: dict[type, Operation] = {
    calls.CreateNamespace: lambda master, call: master.schemas.create_namespace(call),
    calls.DropNamespace: lambda master, call: master.schemas.drop_namespace(call),
    calls.CreateTable: lambda master, call: master.schemas.create_table(call),
    calls.AlterTable: lambda master, call: master.schemas.alter_table(call),
    calls.RenameTable: lambda master, call: master.schemas.rename_table(call),
    calls.DropTable: lambda master, call: master.schemas.drop_table(call),
    calls.TruncateTable: _truncate_cell_table,
    keyspaces.ChangeSchema: lambda master, call: master.keyspaces.change(call, master.auto_snapshots),
    keyspaces.Truncate: lambda master, call: master.keyspaces.truncate(call, master.auto_snapshots),
    keyspaces.RestoreKeyspace: lambda master, call: master.keyspaces.restore(call),
    keyspaces.CreateBatchLog: lambda master, call: master.keyspaces.create_batch_log(call),
    keyspaces.WriteBatch: lambda master, call: master.batches.write(call),
    calls.Drain: lambda master, call: master.admin.drain(call),
    calls.Stop: lambda master, call: master.admin.stop(call),
    calls.Balance: lambda master, call: master.admin.balance(call),
    calls.MoveRange: lambda master, call: master.admin.move_range(call),
    calls.SetReadOnly: lambda master, call: master.admin.set_read_only(call),
    snapshots.CreateSnapshot: lambda master, call: master.snapshots.create(call),
    snapshots.DropSnapshot: lambda master, call: master.snapshots.drop(call),
    snapshots.CloneSnapshot: lambda master, call: master.snapshots.clone(call),
    snapshots.ListSnapshots: lambda master, call: master.snapshots.listing(call),
    backup.ListNames: lambda master, call: master.holds.names(call),
    backup.HoldTable: lambda master, call: master.holds.hold_table(call),
    backup.HoldImport: lambda master, call: master.holds.hold_import(call),
    backup.ReadHold: lambda master, call: master.holds.read(call),
    backup.CloneHold: lambda master, call: master.holds.clone(call),
    backup.PauseBatches: lambda master, call: master.batches.pause(call),
    backup.RenewHolds: lambda master, call: master.holds.renew(call),
    backup.ReleaseHolds: lambda master, call: master.holds.release(call),
    changes.HoldRows: lambda master, call: master.row_holds.take(call),
    changes.RenewHold: lambda master, call: master.row_holds.renew(call),
    backup.ListStores: lambda master, call: master.files.listing(call),
    backup.ReadStore: lambda master, call: master.files.read(call),
    backup.WriteStore: lambda master, call: master.files.write(call),
    backup.ShortenLog: lambda master, call: master.files.shorten_log(call, master.keyspaces.views),
    calls.SetRight: lambda master, call: master.access.set_right(call),
    roles.ReplaceRight: lambda master, call: master.access.replace_right(call),
    roles.CreateRole: lambda master, call: master.access.create_role(call),
    roles.AlterRole: lambda master, call: master.access.alter_role(call),
    roles.DropRole: lambda master, call: master.access.drop_role(call),
    roles.SetMembership: lambda master, call: master.access.set_membership(call),
    roles.RevokeCertificates: lambda master, call: master.access.revoke_certificates(call),
    roles.RestoreRoles: lambda master, call: master.access.restore_roles(call),
    calls.GetStatus: lambda master, call: master.health.status(call),
    calls.ReadClocks: Master.clock,
    calls.AcceptClock: Master.clock,
    backup.GetIdentity: lambda master, call: master.pulse.identity(),
    backup.CheckEditLog: lambda master, call: master.pulse.check(call),
}

# An operator needs these most when the disk is full.
URGENT = (
    *(calls.DropTable, calls.TruncateTable, keyspaces.Truncate, snapshots.DropSnapshot, backup.ReleaseHolds),
    *(calls.SetRight, roles.ReplaceRight, roles.AlterRole, roles.DropRole, roles.SetMembership, calls.SetReadOnly),
    roles.RevokeCertificates,
)
# These leave the catalog as it is, or move ranges, which a recovery of the catalog assigns again.
NOT_PUBLISHED = (
    *(calls.GetStatus, calls.ReadClocks, calls.Drain, calls.Stop, calls.Balance, calls.MoveRange),
    *(snapshots.ListSnapshots, backup.ListNames, backup.ListStores, backup.ReadStore, backup.ReadHold),
    *(backup.WriteStore, backup.RenewHolds, backup.CheckEditLog, backup.GetIdentity),
    *(backup.PauseBatches, keyspaces.WriteBatch, changes.RenewHold),
)


def master(env: Environment) -> MemberService[Master]:
    return MemberService(env, records.MASTERS, Master, dict.fromkeys(OPERATIONS, _carry_out))


def _carry_out(master: Master, call: object) -> object:
    master.require_active()
    return master.context.tasks.start(_answer(master, call))


async def _answer(master: Master, call: object) -> object:
    """Acknowledge a change only once it is published to storage, even on a retry that finds it already made."""
    context = master.context
    try:
        answer = await OPERATIONS[type(call)](master, call)
    except HypercellError as error:
        if error.code in (Code.MASTER_TABLE_EXISTS, Code.NAMESPACE_EXISTS):  # which IF NOT EXISTS takes for success
            await publish_using_reserve(context.publisher, context.storage, is_urgent=False)
        raise
    if not isinstance(call, NOT_PUBLISHED):
        is_drop = isinstance(answer, keyspaces.SchemaOutcome) and answer.event and answer.event[0] == "DROPPED"
        is_urgent = isinstance(call, URGENT) or bool(is_drop)
        await publish_using_reserve(context.publisher, context.storage, is_urgent=is_urgent)
    return answer


@dataclass(frozen=True)
class MasterOptions(MemberOptions):
    recover_catalog: bool = False

    @classmethod
    def declare(cls, parser: argparse.ArgumentParser) -> None:
        super().declare(parser)
        meaning = "if the catalog is empty, rebuild it from the storage, and shut out whatever still uses that"
        parser.add_argument("--recover-catalog", action="store_true", help=meaning)


@asynccontextmanager
async def serve(options: MasterOptions) -> AsyncIterator[str]:
    async with environment(options, options.recover_catalog) as env, master(env).serving(options) as address:
        yield address
