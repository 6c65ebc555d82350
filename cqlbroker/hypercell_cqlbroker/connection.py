"""One client's connection."""

from __future__ import annotations

import asyncio
import logging
import socket
from collections import deque
from collections.abc import Callable
from functools import partial
from time import perf_counter_ns
from typing import Any

from hypercell.cql.errors import CqlError, ServerError, Unprepared
from hypercell.cql.failures import protocol_error
from hypercell.cql.options import Consistency
from hypercell.cql.results import Result, Rows, Void
from hypercell.model.errors import HypercellError
from hypercell.model.limits import KIB, MIB
from hypercell.rpc.frame_reader import shared_receive_buffer
from hypercell.rpc.paced import PacedProtocol
from hypercell.rpc.polling import POLLER
from hypercell.runtime.budget import FREE_BYTES, Claim, Pace
from hypercell.runtime.eager_future import when_done
from hypercell_cqlbroker.backend import NotGranted
from hypercell_cqlbroker.conversation import Conversation
from hypercell_cqlbroker.gateway import Gateway
from hypercell_cqlbroker.groups import FinishPage
from hypercell_cqlbroker.kernels.cql_decoder import Decoder
from hypercell_cqlbroker.kernels.cql_encoder import Encoder, Metadata
from hypercell_cqlbroker.kernels.cql_request import Request
from hypercell_cqlbroker.kernels.cql_runs import ask_for_metadata, runs_of, weight_of
from hypercell_cqlbroker.notation import EVENT_STREAM, Opcode
from hypercell_cqlbroker.replies import Reply, Traced, error_reply, result_reply
from hypercell_cqlbroker.statements import Statement
from hypercell_idl.typed_rows import Page

RECEIVE_BYTES = 64 * KIB
OWN_JOBS = 4  # that a connection may always have under way
MAX_UNREAD_BYTES = 128 * KIB  # of replies without a claim; past it, all but tiny ones need one
TINY_BYTES = 256  # a reply of this size takes less memory than its request did
MAX_UNREAD_EVENT_BYTES = 1 * MIB
LINGER_SECONDS = 2  # for a client to read the error that ends its connection

_AT_ONCE = (Opcode.OPTIONS, Opcode.STARTUP, Opcode.REGISTER)

Finish = Callable[[asyncio.Future[Any]], Result | None]

logger = logging.getLogger(__name__)


class Connection(PacedProtocol):
    """Runs many requests at once, and answers each when it is done. A write runs to its end even if the client goes.

    Nothing is decoded or started while replies lie unread, and nothing is read while input waits to be decoded.
    """

    conversation: Conversation

    def __init__(self, gateway: Gateway) -> None:
        super().__init__(Pace())
        self._receive_buffer = shared_receive_buffer(RECEIVE_BYTES)
        self._gateway = gateway
        self._memory = gateway.memory
        self._decoder, self._encoder = Decoder(), Encoder()
        self._input_claim: Claim | None = None  # for the large request that is being decoded
        self._weight = 0  # of the requests that have no answer yet
        self._waiting: deque[Request] = deque()  # for their turn to become jobs
        self._jobs = 0
        self._reads: set[asyncio.Task[Any]] = set()
        self._will_flush = False
        self._input_ended = False
        self._last_word: Request | None = None  # the fatal error, which is sent once all else is answered

    @property
    def is_idle(self) -> bool:
        """Whether all that it has received is answered, and the answers have left."""
        has_output = self._encoder.size or self.outbox.is_busy or self.transport.get_write_buffer_size()
        return self._decoder.is_empty and not (self._weight or has_output)

    def send_event(self, body: bytes) -> None:
        if self.outbox.unclaimed_bytes > MAX_UNREAD_EVENT_BYTES:
            self.transport.abort()  # a driver reads the schema and the ring anew when it reconnects
        else:
            self._encoder.message(self.conversation.version, EVENT_STREAM, Opcode.EVENT, body)
            self._flush_soon()

    def answer_alike(self, requests: list[Request], statement: Statement, result: Result | None) -> None:
        """This and the next two are for `groups.py`."""
        if type(result) is Void:
            self._encoder.all_done(requests)
            self._answered(requests)
        elif type(result) is Rows:
            metadata = statement.outcome_metadata(result.columns, requests[0].version)
            pages = [Page(result.data, result.count, None)] * len(requests)
            self._answer_rows(requests, statement, metadata, pages, 0, lambda _: result)
        else:
            for request in requests:
                self._queue(request)

    def answer_pages(
        self, requests: list[Request], statement: Statement, pages: list[Page], enough: int, finish: FinishPage
    ) -> None:
        self._answer_rows(requests, statement, statement.metadata[requests[0].version], pages, enough, finish)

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
        self._gateway.connections.discard(self)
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

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._receive_buffer

    def buffer_updated(self, nbytes: int) -> None:
        POLLER.on_received()
        if self._input_claim:
            self.pace.moved += nbytes
            POLLER.on_bulk_received()
        self._decoder.feed(self._receive_buffer[:nbytes])
        self._decode()

    def output_drained(self) -> None:
        self._flush()

    def regulate_input(self) -> None:
        self.set_reading(not (self._input_ended or self._decoder.is_blocked or self._decoder.wanted_room))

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

    def _decode(self) -> None:
        decoder, memory = self._decoder, self._memory
        while True:
            claim, is_held_up = self._input_claim, self._waiting or self.outbox.is_busy
            allowance = 0 if is_held_up else max(FREE_BYTES - self._weight, memory.spare_bytes)
            requests = decoder.decode(allowance, claim.size if claim else 0)
            if requests and claim:
                requests[0].claim, self._input_claim = claim, None
            self._weight += (weight := weight_of(requests))
            memory.spare_bytes -= weight
            for run in runs_of(requests, self):
                (self._receive_run if run[0].is_groupable else self._receive_alone)(run)
            if decoder.is_empty or not (requests or (decoder.wanted_room and self._claim_room())):
                break
        self.regulate_input()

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

    def _receive_run(self, run: list[Request]) -> None:
        """The common requests run with no task. Whatever is unusual about one makes it a job after all."""
        conversation, first = self.conversation, run[0]
        statement = conversation.principal.ready_statement(first.id)
        if statement is None or statement.prepared.plan.shortcut is None:
            for request in run:
                self._queue(request)
            return
        try:
            if first.skips_metadata and first.version < 5 and not conversation.known_columns.may_skip(statement):
                ask_for_metadata(run)
        except Unprepared as error:
            self.fail(run, error)
        else:
            is_alone = self._memory.spare_bytes + first.weight == self._memory.spare_when_idle
            self._gateway.groups.add(conversation.principal.session, statement, run, is_alone)

    def _receive_alone(self, run: list[Request]) -> None:
        [request] = run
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

    def _answer_rows(
        self,
        requests: list[Request],
        statement: Statement,
        metadata: Metadata,
        pages: list[Page],
        enough: int,
        finish: FinishPage,
    ) -> None:
        at = 0
        while at < len(requests):
            most = TINY_BYTES if self.outbox.unclaimed_bytes > MAX_UNREAD_BYTES else FREE_BYTES
            start, at = at, self._encoder.pages(requests, pages, at, metadata, enough, most)
            if at > start:
                self._answered(requests[start:at])
            else:
                self._finish_plain(requests[at], statement, partial(finish, pages[at]))
                at += 1

    def _answered(self, requests: list[Request]) -> None:
        """Their replies are in the encoder, and they have no claims."""
        self._weight -= (weight := weight_of(requests))
        self._memory.spare_bytes += weight
        if self._encoder.size > FREE_BYTES or not self._weight:
            self._send_gathered()
        if self._weight or self._input_ended or self._last_word or self._decoder.is_blocked:
            self._flush_soon()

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
                return await job.run(claim.hold)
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

    def _room_for(self, size: int) -> int:
        return (
            max(size, FREE_BYTES + 1) if size > TINY_BYTES and self.outbox.unclaimed_bytes > MAX_UNREAD_BYTES else size
        )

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

    def _send_gathered(self) -> None:
        if self._encoder.size:
            self.outbox.send(self._encoder.take())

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
