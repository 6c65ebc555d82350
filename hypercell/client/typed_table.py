"""Reads and writes on one typed table."""

from __future__ import annotations

from hypercell.client.cluster import Cluster
from hypercell.client.typed_batches import BatchWrites
from hypercell.client.typed_locator import TypedLocator
from hypercell.client.typed_reads import RowReads
from hypercell.client.typed_writes import RowWrites
from hypercell.model.errors import Unavailable
from hypercell.model.typed_schema import TypedTable
from hypercell.runtime.backoff import Backoff
from hypercell.runtime.tasks import dismiss
from hypercell.typed.kernels.write_template import by_need_of_reads, row_key_of
from hypercell_idl.metrics import NoteSlowStatement
from hypercell_idl.typed_rows import ResolveMutation


class TypedTableClient:
    """The native client's `TypedRows`, which says what each method does."""

    def __init__(self, cluster: Cluster, path: str, table: TypedTable) -> None:
        self.table = table
        self._locator = TypedLocator(cluster, path, table)
        reads, writes = RowReads(self._locator), RowWrites(self._locator)
        self.read, self.look_up_each = reads.read, reads.look_up_each
        self.write, self.write_if, self.write_each = writes.write, writes.write_if, writes.write_each
        batches = BatchWrites(self._locator, writes.write)
        self.locate, self.reserve_time = self._locator.require, batches.reserve_time
        self.check_for_views = batches.check_for_views
        self.ticket, self.write_once, self.give_back = batches.ticket, batches.write_once, batches.give_back

    @property
    def storage_id(self) -> str:
        return self._locator.view.table if self._locator.exists else ""

    def note_slow(self, nanoseconds: int, is_write: bool, text: str, other_tables: tuple[str, ...]) -> None:
        cluster, view = self._locator.cluster, self._locator.current
        if view and (server := cluster.servers.live.get((place := view.locations[0]).owner)):
            call = NoteSlowStatement(place.range, nanoseconds, is_write, text, other_tables)
            server.channel.call_in_any_order(call, cluster.timeout).add_done_callback(dismiss)

    async def resolve(self, mutation: bytes) -> bytes:
        if not by_need_of_reads(mutation)[1]:
            return mutation
        locator, backoff = self._locator, Backoff(self._locator.cluster.timeout)
        while True:
            view = await locator.require()
            place = view.locate(row_key_of(mutation))
            try:
                call = ResolveMutation(place.range, view.schema.generation, mutation)
                return await locator.call(place, call, backoff.attempt_timeout)
            except Unavailable as error:
                await locator.recover(error, [place], backoff)
