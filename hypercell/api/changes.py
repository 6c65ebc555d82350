"""`table.changes` and `table.change_batches`, for both kinds of table."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Callable, Generator, Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar, get_args

from hypercell.api.connection import BlockingConnection, ClientConnection
from hypercell.client.feed import Delivery, Feed, Start
from hypercell.model.cursor import Cursor
from hypercell.model.errors import Code, HypercellError

if TYPE_CHECKING:
    from hypercell.api.change_objects import ChangeBatch
    from hypercell.bulk.changes import Records

T = TypeVar("T")  # which has a `cursor`


class AsyncChanges(Generic[T]):
    """Like `Changes`. It starts when it is first awaited, entered or iterated. A cancelled `anext` loses nothing."""

    def __init__(
        self,
        connection: ClientConnection,
        path: str,
        convert: Callable[[Records], list[T]],
        options: tuple[str | None, Start, bool],
    ) -> None:
        after, start, follow = options
        self._feed: Feed | None = None
        if not (after is None or isinstance(after, str)):
            raise TypeError(f"after must be a cursor, which is a str, not {type(after).__name__}")
        if start not in get_args(Start):
            raise ValueError(f"start must be 'oldest', 'now' or 'rows', not {start!r}")
        self._connection, self._path, self._convert = connection, path, convert
        self._options = None if after is None else Cursor.parse(after), start, follow
        self._loop: asyncio.AbstractEventLoop | None = None
        self._turn = asyncio.Lock()
        self._is_closed = False
        self._delivery: Delivery | None = None  # which is being taken apart
        self._records: Iterator[Records] | None = None
        self._decoded = 0  # how many of those it has had
        self._items = deque[T]()
        self._position: Any = self._options[0]  # a cursor, or the last item

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Self:
        async with self._turn:
            if self._feed is None:
                self._feed = await Feed.open(self._connection.client().cluster, self._path, *self._options)
                self._loop, self._position = asyncio.get_running_loop(), self._feed.cursor
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        while (item := self._take()) is None:
            if not await self._fetch():
                raise StopAsyncIteration
        return item

    def __del__(self) -> None:
        if self._feed and self._loop and not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._feed.close)

    @property
    def cursor(self) -> str:
        if (position := self._position) is None:
            raise HypercellError(Code.INVALID_OPERATION, "the feed has not started; await it first")
        return str(position if isinstance(position, Cursor) else position.cursor)

    async def aclose(self) -> None:
        self._close()

    def _close(self) -> None:
        self._is_closed = True
        if self._feed:
            self._feed.close()

    def _take(self) -> T | None:
        """Return the next item of the last delivery. A blocking caller runs this, and so decodes, on its own thread."""
        if self._is_closed:
            return None
        if not self._items and self._delivery:
            self._decode(self._delivery)
        if not self._items:
            return None
        item = self._position = self._items.popleft()
        return item

    def _decode(self, delivery: Delivery) -> None:
        """If it fails or is interrupted, the next call starts the delivery again, and skips what was given out."""
        from hypercell.bulk.changes import records_of  # the kernels of typed tables are slow to import

        records, self._records = self._records or islice(records_of(delivery), self._decoded, None), None
        if each := next(records, None):
            self._items, self._decoded, self._records = deque(self._convert(each)), self._decoded + 1, records
        else:
            self._position, self._delivery = delivery.stretch.after, None

    async def _fetch(self) -> bool:
        """Return False at the end."""
        if self._is_closed:
            return False
        await self
        assert self._feed
        async with self._turn:
            if self._delivery or self._is_closed:  # by another task, meanwhile
                return True
            try:
                self._connection.client()
                self._delivery, self._records, self._decoded = await self._feed.next(), None, 0
            except HypercellError:
                if not self._is_closed:
                    raise
        return self._delivery is not None


class Changes(Generic[T]):
    """An iterator over a change feed. After an error, `cursor` says where to go on from."""

    def __init__(self, connection: BlockingConnection, changes: AsyncChanges[T]) -> None:
        self._connection = connection
        self._changes = connection.run(changes.__aenter__())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> T:
        while (item := self._changes._take()) is None:
            if not self._connection.run(self._changes._fetch()):
                raise StopIteration
        return item

    @property
    def cursor(self) -> str:
        """The place after all that it has yielded. It also moves on where there was nothing to yield."""
        return self._changes.cursor

    def close(self) -> None:
        """End the iteration. Another thread may call this while `next` waits."""
        self._changes._is_closed = True
        self._connection.post(self._changes._close)


class AsyncChangeMethods:
    _connection: ClientConnection

    if TYPE_CHECKING:

        @property
        def path(self) -> str: ...

    def changes(self, *, after: str | None = None, start: Start = "oldest", follow: bool = False) -> AsyncChanges[Any]:
        from hypercell.api.change_objects import changes_of  # the CQL library is slow to import

        return AsyncChanges(self._connection, self.path, changes_of, (after, start, follow))

    def change_batches(
        self, *, after: str | None = None, start: Start = "oldest", follow: bool = False
    ) -> AsyncChanges[ChangeBatch]:
        from hypercell.api.change_objects import ChangeBatch

        def convert(records: Records) -> list[ChangeBatch]:
            return [ChangeBatch(records.to_arrow(), str(records.cursor))]

        return AsyncChanges(self._connection, self.path, convert, (after, start, follow))


class ChangeMethods:
    _connection: BlockingConnection
    _table: AsyncChangeMethods

    def changes(self, *, after: str | None = None, start: Start = "oldest", follow: bool = False) -> Changes[Any]:
        """Yield each write after a cursor, once it is durable: a `Change`, or a typed table's `RowChange`.

        With no cursor, it starts at the `"oldest"` change that is kept, or `"now"`, or with the table's present
        `"rows"`. It ends with the writes that were acknowledged before this call, unless it is to `follow` the table.
        """
        return Changes(self._connection, self._table.changes(after=after, start=start, follow=follow))

    def change_batches(
        self, *, after: str | None = None, start: Start = "oldest", follow: bool = False
    ) -> Changes[ChangeBatch]:
        """Like `changes`, as Arrow record batches, each with the cursor after it."""
        return Changes(self._connection, self._table.change_batches(after=after, start=start, follow=follow))
