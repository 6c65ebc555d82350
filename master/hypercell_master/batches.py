"""Logged batches of clients that use no gateway. `hypercell/cql/plans/batch_log.py` has the method.

Only services may write the batch log, since what is in it is replayed with every right. So a user's client sends its
batch here, once the gate has checked its right on each table.
"""

from __future__ import annotations

from hypercell.catalog import records
from hypercell.client.client import Client
from hypercell.client.cluster import Cluster
from hypercell.cql.native.runner import Runner
from hypercell.cql.options import Consistency
from hypercell.cql.plans import batch_log
from hypercell.model.errors import Code, HypercellError
from hypercell.model.paths import split_path
from hypercell_idl.backup import PauseBatches
from hypercell_idl.keyspaces import WriteBatch
from hypercell_master.context import Context


class Batches:
    def __init__(self, context: Context) -> None:
        self._catalog = context.catalog
        self._client = Client(Cluster(context.catalog.borrowed(), context.settings))
        self._runner = Runner(self._client, context.clock)

    async def close(self) -> None:
        await self._client.close()

    async def write(self, call: WriteBatch) -> None:
        if len(call.paths) != len(call.parts):
            raise HypercellError(Code.INVALID_ARGUMENT, "a batch needs one path for each of its parts")
        schema, mutations = await self._runner.schema(), []
        for path, (id, own) in zip(call.paths, call.parts, strict=True):
            namespace, name = split_path(path)
            table = schema.tables.get(namespace[1:], {}).get(name)
            if table is None or table.id != id:
                raise HypercellError(Code.TABLE_NOT_FOUND, f"the table {path} was dropped")
            if table.view:  # its ranges would refuse the stored batch for ever, and no backup could begin
                raise HypercellError(Code.INVALID_OPERATION, f"{path} is a materialized view, and cannot be written")
            mutations.append((table, [own]))
        await self._runner.backend.write_whole(mutations, Consistency.ONE)

    async def pause(self, call: PauseBatches) -> bool:
        await self._runner.schema()
        pause = batch_log.Pause(self._runner.backend, call.id.encode())
        try:
            return await {"begin": pause.begin, "renew": pause.renew, "end": pause.end}[call.step]()
        except HypercellError as error:
            if error.code is not Code.RANGESERVER_SERVER_IN_READONLY_MODE:
                raise
            return False

    async def replay(self) -> None:
        """Finish the batches whose writers died, unless there is a gateway to do that."""
        has_log = await self._catalog.read(records.name_node(records.BATCH_LOG_PATH))
        if has_log and not await self._catalog.children(records.GATEWAYS):
            await self._runner.schema()
            await batch_log.replay(self._runner.backend)
