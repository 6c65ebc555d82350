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

    def sweep(self) -> None:
        """Called periodically, to free what has been idle for too long."""

    async def release(self) -> None:
        """The client went away without closing this."""


class SharedHandles:
    """These outlive their clients, which name one by a key and never close it. It is made again after a release."""

    def __init__(self, tasks: Tasks) -> None:
        self._tasks = tasks
        self._handles: OrderedDict[Hashable, Handle] = OrderedDict()
        self._evicted: set[Handle] = set()  # until they are released

    def get(self, key: Hashable, make: Callable[[], H]) -> H:
        if key not in self._handles:
            self._handles[key] = make()
        self._handles.move_to_end(key)
        if len(self._handles) > MAX_SHARED_HANDLES:
            self._tasks.spawn(self._release(self._handles.popitem(last=False)[1]))
        return cast(H, self._handles[key])

    async def discard(self, key: Hashable) -> None:
        if handle := self._handles.pop(key, None):
            await handle.release()

    async def release(self) -> None:
        for handle in [*self._evicted, *self._handles.values()]:
            await self._release(handle)

    async def _release(self, handle: Handle) -> None:
        self._evicted.add(handle)
        try:
            await handle.release()
        except Exception:
            logger.exception("closing a shared %s failed", handle.NOUN)
        finally:
            self._evicted.discard(handle)
