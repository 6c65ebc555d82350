"""Reads and writes on one typed table."""

from __future__ import annotations

from hypercell.client.cluster import Cluster
from hypercell.client.typed_locator import TypedLocator
from hypercell.client.typed_reads import RowReads
from hypercell.client.typed_writes import RowWrites
from hypercell.model.errors import Unavailable
from hypercell.model.typed_schema import TypedTable
from hypercell.runtime.backoff import Backoff
from hypercell.typed.kernels.write_template import by_need_of_reads, row_key_of
from hypercell_idl.typed_rows import ResolveMutation


class TypedTableClient:
    """The native client's `TypedRows`, which says what each method does."""

    def __init__(self, cluster: Cluster, path: str, table: TypedTable) -> None:
        self.table = table
        self._locator = TypedLocator(cluster, path, table)
        reads, writes = RowReads(self._locator), RowWrites(self._locator)
        self.read, self.look_up = reads.read, reads.look_up
        self.write, self.write_if = writes.write, writes.write_if

    async def storage_id(self) -> str:
        """The cached id is still right if any of its ranges answers, since TRUNCATE closes them all."""
        locator, backoff, tries = self._locator, Backoff(self._locator.cluster.timeout), 0
        while True:
            view = await locator.require()
            place, tries = view.locations[tries % len(view.locations)], tries + 1
            try:
                await locator.read_clock(place, backoff.attempt_timeout)
                return view.table
            except Unavailable as error:
                await locator.recover(error, [place], backoff)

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
