"""A future for hot paths, whose callback runs at once instead of in the next event loop iteration."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

Callback = Callable[[asyncio.Future[Any]], None]


class EagerFuture(asyncio.Future[T]):
    """`follower` runs synchronously inside the call that completes the future, so that caller must be re-entrant."""

    follower: Callback | None = None

    def set_result(self, result: T, /) -> None:
        asyncio.Future.set_result(self, result)
        if follower := self.follower:
            follower(self)

    def set_exception(self, error: type | BaseException, /) -> None:
        asyncio.Future.set_exception(self, error)
        if follower := self.follower:
            follower(self)

    def cancel(self, msg: Any = None) -> bool:
        cancelled = asyncio.Future.cancel(self, msg)
        if cancelled and (follower := self.follower):
            follower(self)
        return cancelled


def when_done(future: asyncio.Future[Any], callback: Callback) -> None:
    """Like `add_done_callback`, but synchronous where possible. The callback must not raise."""
    if type(future) is EagerFuture and future.follower is None and not future.done():
        future.follower = callback
    else:
        future.add_done_callback(callback)
