"""The interface through which typed tables are read and written."""

from __future__ import annotations

from asyncio import Future
from collections.abc import Awaitable
from typing import Protocol

from hypercell.typed.kernels.read_template import ReadTemplate
from hypercell.typed.requests import NO_LIMIT, Outcome, Read, Values
from hypercell_idl.typed_rows import Page


class TypedRows(Protocol):
    """A typed table, as the native client offers it. The calls of one turn of the event loop travel together.

    It stands for one `TypedTable`. Once that is altered or dropped, calls raise BAD_SCHEMA or TABLE_NOT_FOUND, and
    then nothing of them was applied. TRUNCATE does not show.
    """

    def storage_id(self) -> Awaitable[str]:
        """Return an id that changes when the table is truncated or restored."""

    def resolve(self, mutation: bytes) -> Awaitable[bytes]:
        """Return a mutation that does to lists what this one would do now, and needs no read. Nothing is applied."""

    def write(self, mutations: bytes) -> Future[None]:
        """Apply mutations that have no conditions, each once and atomically. Any number can be concatenated.

        A list index that is out of bounds raises BAD_VALUE, and nothing of that mutation is applied.
        """

    def write_if(self, mutation: bytes) -> Future[Outcome]:
        """Apply one conditional mutation."""

    def read(self, read: Read) -> Awaitable[Page]:
        """Return a page that is full or is the last, from as many ranges as that takes."""

    def look_up(self, template: ReadTemplate, values: Values, limit: int = NO_LIMIT) -> Future[Page]:
        """The same for a first page, which also ends at about 1 MiB. `read` can go on from its `resume`."""
