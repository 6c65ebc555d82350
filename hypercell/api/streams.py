"""Scan iterators. An interrupted generator looks as if it had ended, so these wrap it and raise instead."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterable, Iterator
from itertools import chain
from typing import Generic, Self, TypeVar

from hypercell.model.errors import Code, HypercellError
from hypercell.runtime.tasks import dismiss

T = TypeVar("T")


class AsyncStream(Generic[T]):
    """Flattens chunks into items. A cancelled `anext` loses nothing. After a failure, every `anext` fails."""

    def __init__(self, chunks: AsyncGenerator[Iterable[T]]) -> None:
        self._chunks = chunks
        self._items: Iterator[T] = iter(())
        self._next_chunk: asyncio.Future[Iterable[T] | None] | None = None  # kept after the end or a failure

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        while True:
            for item in self._items:
                return item
            if self._next_chunk is None:
                self._next_chunk = asyncio.create_task(next_or_none(self._chunks))
                self._next_chunk.add_done_callback(dismiss)
            await asyncio.wait([coming := self._next_chunk])  # cancelling this wait does not cancel the fetch
            if coming is self._next_chunk:  # else another task has taken the chunk
                if (chunk := coming.result()) is None:
                    raise StopAsyncIteration
                self._items, self._next_chunk = iter(chunk), None

    def __del__(self) -> None:
        if (coming := self._next_chunk) and not coming.done() and not coming.get_loop().is_closed():
            coming.get_loop().call_soon_threadsafe(coming.cancel)

    async def aclose(self) -> None:
        coming, self._next_chunk, self._items = self._next_chunk, asyncio.get_running_loop().create_future(), iter(())
        self._next_chunk.set_result(None)
        if coming:
            coming.cancel()
            await asyncio.wait([coming])
        await self._chunks.aclose()


async def next_or_none(items: AsyncIterator[T]) -> T | None:
    return await anext(items, None)


class Stream(chain[T]):
    """Flattens chunks into items, as fast as `chain`. After an error or interruption, every `next` fails."""

    _chunks: Generator[Iterable[T]]
    _end: _End[T]

    def __new__(cls, chunks: Iterable[Iterable[T]]) -> Self:
        end = _End[T]()

        def all_chunks() -> Generator[Iterable[T]]:
            yield from chunks
            end.was_reached = True

        stream = super().__new__(cls, chain.from_iterable(running := all_chunks()), end)
        stream._chunks, stream._end = running, end
        return stream

    def close(self) -> None:
        self._chunks.close()
        self._end.was_reached = True
        for _ in self:
            pass


class _End(Generic[T]):
    was_reached = False

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> T:
        if self.was_reached:
            raise StopIteration
        raise HypercellError(
            Code.CANCELLED, "the scan was cut short by an earlier error or interruption; start it again"
        )
