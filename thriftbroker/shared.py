"""Handles that belong to the broker, and so outlive the client that first used them."""

from __future__ import annotations

import logging
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Generic, TypeVar

from hypercell.tasks import Tasks

if TYPE_CHECKING:
    from thriftbroker.caller import Handle

MAX_SHARED_HANDLES = 10_000  # past this, the one that has lain unused for longest is released

H = TypeVar("H", bound="Handle")
logger = logging.getLogger(__name__)


class SharedHandles(Generic[H]):
    """Clients name one by a key and never close it, so it can be released at any time and made again."""

    def __init__(self, tasks: Tasks) -> None:
        self._tasks = tasks
        self._handles: OrderedDict[Hashable, H] = OrderedDict()
        self._evicted: set[H] = set()  # until they are released

    def get(self, key: Hashable, make: Callable[[], H]) -> H:
        if key not in self._handles:
            self._handles[key] = make()
        self._handles.move_to_end(key)
        if len(self._handles) > MAX_SHARED_HANDLES:
            self._tasks.spawn(self._release(self._handles.popitem(last=False)[1]))
        return self._handles[key]

    async def discard(self, key: Hashable) -> None:
        if handle := self._handles.pop(key, None):
            await handle.release()

    async def release(self) -> None:
        for handle in [*self._evicted, *self._handles.values()]:
            await self._release(handle)

    async def _release(self, handle: H) -> None:
        self._evicted.add(handle)
        try:
            await handle.release()
        except Exception:
            logger.exception("closing a shared %s failed", handle.NOUN)
        finally:
            self._evicted.discard(handle)
