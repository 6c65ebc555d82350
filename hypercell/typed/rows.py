"""The interface through which typed tables are read and written."""

from __future__ import annotations

from asyncio import Future
from collections.abc import Awaitable, Callable
from typing import Protocol, TypeVar

from msgspec import Struct

from hypercell.model.errors import HypercellError
from hypercell.model.replicas import StaleRead
from hypercell.typed.kernels.read_template import ReadTemplate
from hypercell.typed.requests import Outcome, Read
from hypercell_idl.typed_rows import Page

T = TypeVar("T")


class Ticket(Struct, frozen=True, array_like=True):
    """Names one write of a table, so that its ranges can tell a repeat from any process. The batch log stores it."""

    storage_id: str
    writer: int
    number: int
    first_sent: int


class TypedRows(Protocol):
    """A typed table, as the native client offers it. The calls of one turn of the event loop travel together.

    It stands for one `TypedTable`. Once that is altered or dropped, calls raise BAD_SCHEMA or TABLE_NOT_FOUND, and
    then nothing of them was applied. TRUNCATE does not show.
    """

    @property
    def storage_id(self) -> str:
        """An id of the stored rows that calls have lately reached, or "". TRUNCATE and RESTORE give a new one.

        If it is the same after some calls as before them, they all reached the same rows.
        """

    def locate(self) -> Awaitable[object]:
        """Return once there is a `storage_id`."""

    def reserve_time(self, mutations: bytes, at_least: int = 0) -> Awaitable[list[int]]:
        """Return a time from each range that these mutations are for: see `ReserveTime`."""

    def check_for_views(self, mutations: bytes) -> Awaitable[None]:
        """Raise BAD_KEY if mutations that need no read have a key that is too long for a view. Nothing is applied."""

    def ticket(self, mutations: bytes) -> Awaitable[Ticket]:
        """Return a ticket for `write_once`."""

    def write_once(self, ticket: Ticket, mutations: bytes, may_repeat: bool) -> Awaitable[None]:
        """Apply mutations that need no read, in the ranges that have not had them under this ticket.

        It goes on through an ALTER, and raises TABLE_NOT_FOUND after a TRUNCATE. A range that can no longer tell gets
        them again if they `may_repeat`, and otherwise raises WRITE_TOO_LATE.
        """

    def give_back(self, ticket: Ticket) -> None:
        """Call once, if a ticket's write has succeeded."""

    def note_slow(self, nanoseconds: int, is_write: bool, text: str, other_tables: tuple[str, ...]) -> None:
        """Report a slow statement, with the `storage_id` of each other table in it. It neither waits nor raises."""

    def resolve(self, mutation: bytes) -> Awaitable[bytes]:
        """Return a mutation that does to lists what this one would do now, and needs no read. Nothing is applied."""

    def write(self, mutations: bytes) -> Future[None]:
        """Apply mutations that have no conditions, each once and atomically. Any number can be concatenated.

        A list index that is out of bounds raises BAD_VALUE, and nothing of that mutation is applied.
        """

    def write_if(self, mutation: bytes) -> Future[Outcome]:
        """Apply one conditional mutation."""

    def read(self, read: Read, stale: StaleRead | None = None) -> Awaitable[Page]:
        """Return a page that is full or is the last, from as many ranges as that takes.

        With `stale`, a read replica may answer for a range whose owner is silent.
        """

    def write_each(
        self, mutations: list[bytes], tags: list[T], answered: Callable[[list[T], Outcome | HypercellError], None]
    ) -> None:
        """Apply the small mutations of many callers, conditional or not, with no future for each.

        Each has a tag. `answered` gets every tag once, together with others that have the same answer.
        """

    def look_up_each(
        self,
        template: ReadTemplate,
        lookups: list[tuple[bytes, bytes]],
        tags: list[T],
        answered: Callable[[list[T], list[Page] | None], None],
        may_be_stale: bool = False,
    ) -> None:
        """The same for the first pages of what a template has bound. A page may stop short of its limit.

        Nothing is retried: the answer None says that `read` has to find the rows. With `may_be_stale`, it comes as
        soon as `read` could turn to a replica.
        """
