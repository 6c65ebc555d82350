"""The frame loop under every port: a big-endian u32 length, then that many bytes."""

from __future__ import annotations

import asyncio
import logging
import math
import struct
import threading
from typing import cast

from hypercell.model.limits import KIB, MIB
from hypercell.rpc.kernels.receive_buffer import room_for, whole_frames
from hypercell.rpc.outbox import Outbox, Piece
from hypercell.rpc.polling import POLLER
from hypercell.runtime import budget
from hypercell.runtime.budget import FREE_BYTES, SMALL_BYTES, Budget, Claim, Pace

LENGTH = struct.Struct(">I")
LANDING_BYTES = 32 * KIB
TLS_LANDING_BYTES = 256 * KIB  # all that TLS reads at once, since it drops what it still holds when the stream ends
BULK_BYTES = 256 * KIB
TRUSTED_BYTES = 4 * MIB  # the most room that a length gets before its bytes have come
GROWTH = 8
EARNEST_BYTES = 16 * KIB  # of a long frame, after which it makes its first claim

logger = logging.getLogger(__name__)


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.landing = room_for(TLS_LANDING_BYTES)


_PER_THREAD = _PerThread()


def next_claim(length: int, received: int) -> int:
    """A frame claims room as its bytes come, so that a slow sender does not hold what it cannot use yet."""
    return min(length, max(min(GROWTH * received, SMALL_BYTES), 2 * received))


def grown_buffer(length: int, received: memoryview, trusted: int = TRUSTED_BYTES) -> memoryview:
    """Sizes are counted down from the whole length, so that the last copy is a small part of it."""
    size = length
    while size > max(trusted, GROWTH * len(received)):
        size = math.ceil(size / GROWTH)
    buffer = room_for(size)
    buffer[: len(received)] = received
    return buffer


class FrameProtocol(asyncio.BufferedProtocol):
    """Cuts a stream into frames. One that is too long costs the peer its connection, unread.

    Bytes land in a buffer that the connections of a thread share, and are copied out at once. The rest of a frame
    that did not arrive whole is read straight into its own buffer. That of a long frame grows as it fills.

    With a budget for `requests`, a frame of over FREE_BYTES is read only as far as its claim allows. A peer that
    stalls in a frame, or over a claimed reply, while others wait for that room, loses its connection.
    """

    transport: asyncio.Transport
    outbox: Outbox

    def __init__(self, max_frame_bytes: int, requests: Budget | None = None) -> None:
        self._max_frame_bytes = max_frame_bytes
        self._requests = requests
        self._landing = self._room = _PER_THREAD.landing[:LANDING_BYTES]
        self._part_of_length = b""
        self._unfinished: memoryview | None = None  # the buffer of a body
        self._length = self._received = 0  # of that body
        self._claim: Claim | None = None  # for it
        self._lacks_room = False
        self.is_reading = True
        self._pace = Pace()
        self._ticker: asyncio.TimerHandle | None = None

    def frame_received(self, body: memoryview) -> None:
        raise NotImplementedError

    def claimed_frame_received(self, body: memoryview, claim: Claim) -> None:
        """Override this to hold the claim for longer, and then release it."""
        with claim:
            self.frame_received(body)

    def wants_input(self) -> bool:
        """Override this to stop reading for a while. Call `regulate_input` when the answer changes."""
        return True

    def may_claim(self) -> bool:
        """The same, for the room of a long frame: it should take none if it would then have to wait its turn."""
        return True

    def output_drained(self) -> None:
        """Called when the outbox has stopped being busy."""

    def regulate_input(self) -> None:
        if self._unfinished is not None:
            self._offer_room()
        wanted = not self._lacks_room and self.wants_input()
        if wanted != self.is_reading and not self.transport.is_closing():
            self.is_reading = wanted
            (self.transport.resume_reading if wanted else self.transport.pause_reading)()

    def send_claimed(self, pieces: tuple[Piece, ...], claim: Claim) -> None:
        """Send a message, and release its claim once it has left."""
        self.outbox.send(pieces, claim)
        if self.outbox.is_busy:
            self._start_ticking()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.outbox = Outbox(self.transport, self._pace)
        if transport.get_extra_info("ssl_object"):
            self._landing = self._room = _PER_THREAD.landing
            self.transport.set_write_buffer_limits(FREE_BYTES)

    def connection_lost(self, exc: Exception | None) -> None:
        claim, self._claim, self._unfinished, self._room = self._claim, None, None, self._landing
        if self._ticker:
            self._ticker.cancel()
        if claim:
            claim.release()
        self.outbox.close()

    def pause_writing(self) -> None:
        self.outbox.pause()

    def resume_writing(self) -> None:
        self.outbox.resume()
        asyncio.get_running_loop().call_soon(self._drain)  # not from within the transport's own write

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._room

    def buffer_updated(self, nbytes: int) -> None:
        POLLER.heard()
        if (body := self._unfinished) is None:
            bodies, rest = whole_frames(self._part_of_length, self._landing, nbytes, self._max_frame_bytes)
            for body in bodies:
                self.frame_received(body)
            if rest or self._part_of_length:
                self._begin_frame(rest)
            return
        self._received += nbytes
        self._pace.moved += nbytes
        if self._received < self._length:
            self.regulate_input()
            return
        claim, self._claim, self._unfinished, self._room = self._claim, None, None, self._landing
        if self._length >= BULK_BYTES:
            POLLER.heard_bulk()
        if claim:
            self._lacks_room = False
            self.claimed_frame_received(body, claim)
            self.regulate_input()
        else:
            self.frame_received(body)

    def _begin_frame(self, start: bytes) -> None:
        """Keep the start of a frame that has not arrived whole."""
        if len(start) < LENGTH.size:
            self._part_of_length = start
            return
        (length,), body, self._part_of_length = LENGTH.unpack_from(start), memoryview(start)[LENGTH.size :], b""
        if length > self._max_frame_bytes:
            self.transport.abort()
            return
        self._length, self._received, self._unfinished = length, len(body), body
        if self._requests and length > FREE_BYTES:
            self._claim = Claim(self._requests, length)
        self.regulate_input()

    def _offer_room(self) -> None:
        assert self._unfinished is not None
        received, end, claim = self._received, self._length, self._claim
        if claim:
            if received >= max(claim.size, EARNEST_BYTES) and not claim.is_waiting and self.may_claim():
                if not claim.try_hold(size := next_claim(self._length, received)):
                    claim.hold_then(size, self._room_granted)
                self._start_ticking()
            self._lacks_room = received >= max(claim.size, EARNEST_BYTES)
            end = claim.size or FREE_BYTES
        end = max(end, received + 1)  # a transport is always offered some room
        if received == len(self._unfinished) and (claim is None or claim.size > received):
            trusted = min(4 * claim.size, TRUSTED_BYTES) if claim else TRUSTED_BYTES
            self._unfinished = grown_buffer(self._length, self._unfinished, trusted)
        elif received == len(self._unfinished):  # a larger buffer would cost address space, and in time memory
            self._unfinished = grown_buffer(end, self._unfinished)
        self._room = self._unfinished[received:end]

    def _room_granted(self) -> None:
        self._pace.reset()
        self._start_ticking()
        self.regulate_input()

    def _drain(self) -> None:
        self.outbox.drain()
        if not self.outbox.is_busy:
            self.output_drained()
        self.regulate_input()

    def _start_ticking(self) -> None:
        if self._ticker is None:
            self._pace.reset()
            self._ticker = asyncio.get_running_loop().call_later(budget.TICK_SECONDS, self._tick)

    def _tick(self) -> None:
        claims, self._ticker = self.outbox.claims, None
        if claims and not self.transport.is_closing():
            self.outbox.note_progress()
        if self._claim and self._claim.size and not self._claim.is_waiting:
            claims.append(self._claim)
        if claims and self._pace.tick(claims):
            peer = self.transport.get_extra_info("peername")
            logger.warning("closing the connection of %s, which has stalled while others wait for its memory", peer)
            self.transport.abort()
        elif claims:
            self._ticker = asyncio.get_running_loop().call_later(budget.TICK_SECONDS, self._tick)
