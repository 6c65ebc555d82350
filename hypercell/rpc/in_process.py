"""Calls from an embedded gateway to the range server in its own process, with no socket and no encoding.

They get the handlers that a connection of the same user would, and the same errors and timeouts. They claim none of the
server's memory, since the gateway's claims cover the same bytes.
"""

from __future__ import annotations

import asyncio
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from types import CoroutineType
from typing import TYPE_CHECKING, Any, TypeVar

from hypercell.model.errors import Code, Unavailable, error_for
from hypercell.rpc.codec import code_and_cause
from hypercell.rpc.credentials import Credentials
from hypercell.rpc.polling import POLLER
from hypercell.runtime.backoff import NO_REPLY
from hypercell.runtime.eager_future import EagerFuture
from hypercell_idl.call import Call

if TYPE_CHECKING:
    from hypercell.rpc.server import RpcServer

R = TypeVar("R")
Kinds = Collection[type[Call[Any]]]

_offered: dict[str, tuple[RpcServer, Kinds]] = {}  # by the address at which others reach it


@contextmanager
def offering(address: str, server: RpcServer, kinds: Kinds) -> Iterator[None]:
    """Channels to this address that are made meanwhile pass these kinds of call straight to the server."""
    _offered[address] = server, kinds
    try:
        yield
    finally:
        del _offered[address]


def caller_for(address: str, credentials: Credentials | None) -> InProcessCaller | None:
    if address not in _offered or (credentials and not credentials.is_service):
        return None
    return InProcessCaller(address, *_offered[address], credentials.user if credentials else None)


class InProcessCaller:
    """Each call starts and ends in a callback of its own.

    So neither side runs inside the other, and a caller that reads page after page lets other requests in between.
    """

    def __init__(self, address: str, server: RpcServer, kinds: Kinds, user: str | None) -> None:
        handlers = server.handlers if user is None else server.for_user(user)
        self.handlers = {kind: handlers[kind] for kind in kinds}
        self._address = address
        self._tasks = server.tasks
        self._loop = asyncio.get_running_loop()

    def call(self, call: Call[R], timeout: float) -> asyncio.Future[R]:
        reply: asyncio.Future[R] = EagerFuture(loop=self._loop)
        self._loop.call_soon(self._run, call, reply, timeout)
        return reply

    def _run(self, call: Call[Any], reply: asyncio.Future[Any], timeout: float) -> None:
        try:
            result = self.handlers[type(call)](call)
        except Exception as error:
            _settle(reply, None, error)
            return
        if type(result) is CoroutineType:
            result = self._tasks.start(result)
        if isinstance(result, asyncio.Future):
            result.add_done_callback(partial(_finish, reply, self._loop.call_later(timeout, self._give_up, reply)))
        else:
            POLLER.on_read_answered()
            _settle(reply, result, None)

    def _give_up(self, reply: asyncio.Future[Any]) -> None:
        _settle(reply, None, Unavailable(Code.COMM_NOT_CONNECTED, f"{self._address}: {NO_REPLY}"))


def _finish(reply: asyncio.Future[Any], timer: asyncio.TimerHandle, outcome: asyncio.Future[Any]) -> None:
    stopping = outcome.cancelled()
    error = Unavailable(Code.COMM_BROKEN_CONNECTION, "the server is stopping") if stopping else outcome.exception()
    result = None if error else outcome.result()
    if isinstance(result, asyncio.Future):
        result.add_done_callback(partial(_finish, reply, timer))
    else:
        timer.cancel()
        _settle(reply, result, error)


def _settle(reply: asyncio.Future[Any], result: object, error: BaseException | None) -> None:
    if reply.done():
        return
    if error:
        reply.set_exception(error_for(*code_and_cause(error)))
    else:
        reply.set_result(result)
