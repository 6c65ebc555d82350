"""One client's connection: its jobs, errors and end. `pipeline.pyx` has the way of the common requests."""

from __future__ import annotations

import asyncio
import logging
import socket
from collections import deque
from collections.abc import Callable
from functools import partial
from time import perf_counter_ns
from typing import Any

from hypercell.cql.errors import CqlError, ServerError
from hypercell.cql.failures import protocol_error
from hypercell.cql.options import Consistency
from hypercell.cql.results import Result
from hypercell.model.errors import HypercellError
from hypercell.model.limits import KIB, MIB
from hypercell.rpc.frame_reader import shared_receive_buffer
from hypercell.rpc.paced import PacedProtocol
from hypercell.runtime.budget import FREE_BYTES, Claim, Pace
from hypercell.runtime.eager_future import when_done
from hypercell_cqlbroker.backend import NotGranted
from hypercell_cqlbroker.gateway import Gateway
from hypercell_cqlbroker.kernels.cql_request import Request
from hypercell_cqlbroker.notation import EVENT_STREAM, Opcode
from hypercell_cqlbroker.pipeline import Pipeline
from hypercell_cqlbroker.replies import Reply, Traced, error_reply, result_reply
from hypercell_cqlbroker.statements import Statement

RECEIVE_BYTES = 64 * KIB
OWN_JOBS = 4  # that a connection may always have under way
MAX_UNREAD_EVENT_BYTES = 1 * MIB
LINGER_SECONDS = 2  # for a client to read the error that ends its connection

_AT_ONCE = (Opcode.OPTIONS, Opcode.STARTUP, Opcode.REGISTER)

Finish = Callable[[asyncio.Future[Any]], Result | None]

logger = logging.getLogger(__name__)


class Connection(Pipeline, PacedProtocol):
    """Runs many requests at once, and answers each when it is done. A write runs to its end even if the client goes.

    Nothing is decoded or started while replies lie unread, and nothing is read while input waits to be decoded.
    """

    def __init__(self, gateway: Gateway) -> None:
        Pipeline.__init__(self, gateway.memory, gateway.groups)
        PacedProtocol.__init__(self, Pace())
        self._receive_buffer = shared_receive_buffer(RECEIVE_BYTES)
        self._gateway = gateway
        self._waiting = deque()
        self._jobs = 0
        self._reads: set[asyncio.Task[Any]] = set()
        self._will_flush = False

    @property
    def is_idle(self) -> bool:
        """Whether all that it has received is answered, and the answers have left."""
        has_output = self._encoder.size or self.outbox.is_busy or self.transport.get_write_buffer_size()
        return self._decoder.is_empty and not (self._weight or has_output)

    @property
    def has_requests(self) -> bool:
        return bool(self._weight)

    def send_event(self, body: bytes) -> None:
        if self.outbox.unclaimed_bytes > MAX_UNREAD_EVENT_BYTES:
            self.transport.abort()  # a driver reads the schema and the ring anew when it reconnects
        else:
            self._encoder.message(self.conversation.version, EVENT_STREAM, Opcode.EVENT, body)
            self._flush_soon()

    def fail(self, requests: list[Request], error: Exception) -> None:
        error = _as_cql_error(error)
        for request in requests:
            self._answer(request, error_reply(error, request))

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        if transport.get_extra_info("ssl_object"):
            self._receive_buffer = shared_receive_buffer()
        self.conversation = self._gateway.converse(self.transport)
        if self.conversation.awaits_login:
            self.expect_login(lambda: not self.conversation.awaits_login)
        self._gateway.connections.add(self)
        if transport.get_extra_info("peername"):  # None if it has already reset the connection
            transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._gateway.leave(self)
        self._end_input()
        while self._waiting:
            self._retire(self._waiting.pop())
        for task in self._reads:
            task.cancel()

    def eof_received(self) -> bool:
        """Stay open for the replies that are owed."""
        self._end_input()
        self._flush_soon()
        return bool(self._weight or self._encoder.size or self.outbox.is_busy) and self.transport.can_write_eof()

    def output_drained(self) -> None:
        self._flush()

    def input_claims(self) -> list[Claim]:
        claims = [request.claim for request in self._waiting if request.claim] if self.outbox.is_busy else []
        claim = self._input_claim
        return [*claims, claim] if claim and claim.size and not claim.is_waiting else claims

    def _end_input(self) -> None:
        self._input_ended = True
        self._decoder.close()
        claim, self._input_claim = self._input_claim, None
        if claim:
            claim.release()

    def _claim_room(self) -> bool:
        """Return whether the decoder may go on at once. Before a login, a large request ends the connection."""
        if self.conversation.awaits_login:
            self.transport.abort()
            return False
        claim = self._input_claim = self._input_claim or Claim(self._memory.requests, self._decoder.final_room)
        if claim.is_waiting:
            return False
        self.watch_pace()
        if claim.try_hold(self._decoder.wanted_room):
            return True
        claim.hold_then(self._decoder.wanted_room, lambda: asyncio.get_running_loop().call_soon(self._room_granted))
        return False

    def _room_granted(self) -> None:
        self.pace.reset()
        self.watch_pace()
        self._decode()

    def _receive_alone(self, request: Request) -> None:
        if request.is_fatal:
            self._retire(request)
            self._last_word = request
            self._flush_soon()
        elif request.error:
            self._answer(request, error_reply(request.error, request))
        elif request.opcode in _AT_ONCE:
            self._answer_at_once(request)
        elif request.is_plain and request.opcode == Opcode.BATCH:
            self._start_batch(request)
        else:
            self._queue(request)

    def _queue(self, request: Request) -> None:
        if self.transport.is_closing():
            self._retire(request)
        else:
            self._waiting.append(request)
            self._start_jobs()

    def _start_batch(self, request: Request) -> None:
        statement = self.conversation.principal.ready_statement(request.id)
        try:
            running = self.conversation.start_batch(request, statement) if statement else None
        except Exception as error:
            self.fail([request], error)
            return
        if running and statement:
            when_done(running[0], partial(self._finish_batch, request, statement, running[1]))
        else:
            self._queue(request)

    def _finish_batch(self, request: Request, statement: Statement, finish: Finish, done: asyncio.Future[Any]) -> None:
        if done.cancelled():
            self._retire(request)
        else:
            self._finish_plain(request, statement, partial(finish, done))

    def _finish_plain(self, request: Request, statement: Statement, finish: Callable[[], Result | None]) -> None:
        try:
            reply = result_reply(result, request, statement) if (result := finish()) else None
        except Exception as error:
            reply = error_reply(_as_cql_error(error), request)
        if reply is None:
            self._queue(request)
        elif (size := self._room_for(reply.size)) <= FREE_BYTES:
            self._answer(request, reply)
        elif not (claim := Claim(self._memory.replies)).try_hold(size) and statement.prepared.is_read:
            self._queue(request)
        else:
            claim.charge(size)
            self._answer(request, reply, claim)

    def _answer_at_once(self, request: Request) -> None:
        conversation = self.conversation
        try:
            self._answer(request, conversation.answer_at_once(request))
        except CqlError as error:
            self._answer(request, error_reply(error, request))
            return
        if request.opcode == Opcode.STARTUP:
            self._decoder.start(conversation.version, conversation.compressor)
            self._encoder.start(conversation.version, conversation.compressor)

    def _start_jobs(self) -> None:
        memory = self._memory
        while self._waiting and not self.outbox.is_busy and (self._jobs < OWN_JOBS or memory.spare_jobs > 0):
            self._jobs += 1
            memory.spare_jobs -= 1
            self._gateway.tasks.spawn(self._serve(self._waiting.popleft()))
        if self._waiting and self.outbox.is_busy:
            self.watch_pace()

    async def _serve(self, request: Request) -> None:
        claim = Claim(self._memory.replies)
        try:
            began = perf_counter_ns()
            reply = await self._reply_by_present_grants(request, claim)
            if request.is_traced:
                reply = Traced(reply, self._gateway.trace(self, request, perf_counter_ns() - began))
        except asyncio.CancelledError:
            claim.release()
            self._retire(request)
            raise
        except Exception as error:
            claim.release()
            reply = error_reply(_as_cql_error(error), request)
        finally:
            self._jobs -= 1
            self._memory.spare_jobs += 1
        claim.charge(self._room_for(reply.size))
        self._answer(request, reply, claim if claim.size > FREE_BYTES else None)

    async def _reply_by_present_grants(self, request: Request, claim: Claim) -> Reply:
        """No one is refused by the gateway's copy of the grants, so a new one holds at once."""
        try:
            return await self._make_reply(request, claim)
        except NotGranted:
            await self.conversation.principal.backend.refresh_schema()
        return await self._make_reply(request, claim)

    async def _make_reply(self, request: Request, claim: Claim) -> Reply:
        """A read whose reply finds no room is dropped, and done again once there is room."""
        with self.conversation.principal.claim_for_trees() as trees:
            job = await self.conversation.job_of(request, trees)
            if not job.is_read:
                with Claim(self._memory.grown) as grown:
                    return await job.run(grown.hold)
            task = asyncio.current_task()
            assert task
            self._reads.add(task)
            try:
                while not self.transport.is_closing():
                    reply = await job.run(claim.hold)
                    if claim.try_hold(size := self._room_for(reply.size)):
                        return reply
                    del reply
                    await claim.hold(size)
                raise asyncio.CancelledError
            finally:
                self._reads.discard(task)

    def _answer(self, request: Request, reply: Reply, claim: Claim | None = None) -> None:
        if claim:
            self._send_gathered()
        reply.write(self._encoder, request)
        if claim:
            self.send_claimed(self._encoder.take(), claim)
        elif self._encoder.size > FREE_BYTES:
            self._send_gathered()
        self._retire(request)
        self._flush_soon()

    def _retire(self, request: Request) -> None:
        self._weight -= request.weight
        self._memory.spare_bytes += request.weight
        if request.claim:
            request.claim.release()

    def _flush_soon(self) -> None:
        """The replies of one turn of the event loop leave together."""
        if not self._will_flush:
            self._will_flush = True
            asyncio.get_running_loop().call_soon(self._flush)

    def _flush(self) -> None:
        self._will_flush = False
        self._send_gathered()
        if self.transport.is_closing():
            return
        if self._waiting:
            self._start_jobs()
        if self._decoder.is_blocked:
            self._decode()
        if (self._input_ended or self._last_word) and not (self._weight or self.outbox.is_busy):
            self._close()

    def _close(self) -> None:
        """Closing a socket that has unread input resets it, and the client may then lose the last replies."""
        if (request := self._last_word) and request.error:
            self._last_word = None
            self.conversation.events.clear()
            error_reply(request.error, request).write(self._encoder, request)
            self._send_gathered()
        if self._input_ended or not self.transport.can_write_eof():
            self.transport.close()
        else:
            self.transport.write_eof()
            asyncio.get_running_loop().call_later(LINGER_SECONDS, self.transport.abort)


def _as_cql_error(error: Exception) -> CqlError:
    if isinstance(error, HypercellError):
        return protocol_error(error, Consistency.ONE, None)
    logger.error("a request failed", exc_info=error)
    return ServerError(f"an internal error, which the gateway's log describes: {type(error).__name__}: {error}")
