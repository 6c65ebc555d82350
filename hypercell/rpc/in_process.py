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
    """A reply that has to wait is given in a later turn of the loop, so the gateway never runs inside the server."""

    def __init__(self, address: str, server: RpcServer, kinds: Kinds, user: str | None) -> None:
        handlers = server.handlers if user is None else server.for_user(user)
        self.handlers = {kind: handlers[kind] for kind in kinds}
        self._address = address
        self._tasks = server.tasks
        self._loop = asyncio.get_running_loop()

    def call(self, call: Call[R], timeout: float) -> asyncio.Future[R]:
        reply: asyncio.Future[Any] = EagerFuture(loop=self._loop)
        try:
            result = self.handlers[type(call)](call)
        except Exception as error:
            reply.set_exception(error_for(*code_and_cause(error)))
            return reply
        if type(result) is CoroutineType:
            result = self._tasks.start(result)
        if isinstance(result, asyncio.Future):
            result.add_done_callback(partial(_finish, reply, self._loop.call_later(timeout, self._give_up, reply)))
        else:
            reply.set_result(result)
            POLLER.on_read_answered()
        return reply

    def _give_up(self, reply: asyncio.Future[Any]) -> None:
        if not reply.done():
            reply.set_exception(Unavailable(Code.COMM_NOT_CONNECTED, f"{self._address}: {NO_REPLY}"))


def _finish(reply: asyncio.Future[Any], timer: asyncio.TimerHandle, outcome: asyncio.Future[Any]) -> None:
    stopping = outcome.cancelled()
    error = Unavailable(Code.COMM_BROKEN_CONNECTION, "the server is stopping") if stopping else outcome.exception()
    if error is None and isinstance(result := outcome.result(), asyncio.Future):
        result.add_done_callback(partial(_finish, reply, timer))
        return
    timer.cancel()
    if reply.done():
        return
    if error is None:
        reply.set_result(outcome.result())
    else:
        reply.set_exception(error_for(*code_and_cause(error)))
