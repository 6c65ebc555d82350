"""Handles: the scanners, mutators, futures and namespaces that a client opens."""

from __future__ import annotations

import logging
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import ClassVar, TypeVar, cast

from hypercell.model.errors import Code
from hypercell.runtime.tasks import Tasks

MAX_SHARED_HANDLES = 10_000  # past this, the least recently used is released

H = TypeVar("H", bound="Handle")
logger = logging.getLogger(__name__)


class Handle:
    """Something that a client opens, and then names by a number."""

    NOUN: ClassVar[str]
    BAD_ID: ClassVar[Code]
    ID_BITS: ClassVar[int] = 53  # the most that a JavaScript number holds

    number = 0  # 0 while it is not open
    opener: str | None = None  # the user whose client it works through, whoever calls it

    def sweep(self) -> None:
        """Called periodically, to free what has been idle for too long."""

    async def release(self) -> None:
        """The client went away without closing this."""


class SharedHandles:
    """These outlive their clients, which name one by a key and never close it. It is made again after a release."""

    def __init__(self, tasks: Tasks) -> None:
        self._tasks = tasks
        self._handles: OrderedDict[Hashable, Handle] = OrderedDict()
        self._leaving: dict[Handle, Hashable] = {}  # with their keys, until they are released

    def get(self, key: Hashable, make: Callable[[], H]) -> H:
        if key not in self._handles:
            self._handles[key] = make()
        self._handles.move_to_end(key)
        if len(self._handles) > MAX_SHARED_HANDLES:
            oldest_key, oldest = self._handles.popitem(last=False)
            self._leaving[oldest] = oldest_key
            self._tasks.spawn(self._release_and_log(oldest))
        return cast(H, self._handles[key])

    async def discard(self, key: Hashable) -> None:
        """Release the handle with this key, and wait for any earlier one that is still being released."""
        if handle := self._handles.pop(key, None):
            self._leaving[handle] = key
        for handle in [handle for handle, its_key in self._leaving.items() if its_key == key][::-1]:
            await self._release(handle)

    async def release(self) -> None:
        for handle in [*self._leaving, *self._handles.values()]:
            await self._release_and_log(handle)

    async def _release(self, handle: Handle) -> None:
        try:
            await handle.release()
        finally:
            self._leaving.pop(handle, None)

    async def _release_and_log(self, handle: Handle) -> None:
        try:
            await self._release(handle)
        except Exception:
            logger.exception("closing a shared %s failed", handle.NOUN)
