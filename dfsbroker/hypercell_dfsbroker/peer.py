"""Frames on a blocking socket, within the budgets of hypercell/runtime/budget.py."""

from __future__ import annotations

import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from hypercell.model.limits import MIB
from hypercell.rpc.codec import MAX_MESSAGE_BYTES
from hypercell.rpc.frames import LENGTH, TRUSTED_BYTES, grown_buffer, next_claim
from hypercell.rpc.outbox import SLICE_BYTES
from hypercell.runtime import budget
from hypercell.runtime.budget import FREE_BYTES, Budgets, Claim, Pace

# The allocator gives a large buffer fresh pages, which are slow to touch. So the latest few are used again.
SPARE_BUFFERS = 2
MAX_SPARE_BYTES = 24 * MIB


class SharedMemory:
    """What the threads of a broker share. `lock` guards it, and every claim."""

    def __init__(self, capacity: int) -> None:
        self.lock = threading.Lock()
        self.budgets = Budgets.of(capacity)
        self.spares: list[memoryview] = []


class Peer:
    """One call at a time: `receive`, perhaps `reserve`, then `send`. Each may raise OSError."""

    def __init__(self, connection: socket.socket, shared: SharedMemory) -> None:
        self._connection = connection
        self._shared = shared
        self._landing, self._filled = memoryview(bytearray(LENGTH.size + FREE_BYTES)), 0
        self._used = 0  # of the landing buffer, by the last frame
        self._large: memoryview | None = None  # the buffer of the last frame, if that had its own
        self._request: Claim | None = None
        self._reply: Claim | None = None

    def receive(self) -> memoryview | None:
        """Return the next frame's body, which is valid until `send`. None if the peer has left, or it is too long."""
        landing, self._filled = self._landing, self._filled - self._used
        if self._filled:
            landing[: self._filled] = landing[self._used : self._used + self._filled]
        while True:
            end = LENGTH.size + (LENGTH.unpack_from(landing)[0] if self._filled >= LENGTH.size else 0)
            if end > LENGTH.size + MAX_MESSAGE_BYTES:
                return None
            if self._filled >= min(end, len(landing)):
                self._used = min(end, len(landing))
                return landing[LENGTH.size : end] if end <= len(landing) else self._receive_large(end - LENGTH.size)
            if not (received := self._connection.recv_into(landing[self._filled :])):
                return None
            self._filled += received

    def reserve(self, size: int) -> None:
        """Wait for room for a reply of this size."""
        if size > FREE_BYTES:
            self._reply = Claim(self._shared.budgets.replies)
            self._hold(self._reply, size)

    def send(self, reply: bytearray) -> None:
        if self._request:
            self._release_request()
        if len(reply) <= FREE_BYTES:
            self._connection.sendall(reply)
        else:
            claim = self._reply = self._reply or Claim(self._shared.budgets.replies)
            with self._shared.lock:
                claim.charge(len(reply))
            self._move(memoryview(reply), lambda rest: self._connection.send(rest[:SLICE_BYTES]), claim)
        if self._reply:
            self.release()

    def release(self) -> None:
        self._release_request()
        with self._shared.lock:
            if self._reply:
                self._reply.release()
        self._reply = None

    def _receive_large(self, length: int) -> memoryview:
        claim = self._request = Claim(self._shared.budgets.requests, length)
        buffer = self._landing[LENGTH.size :]
        received = len(buffer)
        while received < length:
            if received >= claim.size:
                self._hold(claim, next_claim(length, received))
            if received == len(buffer):
                buffer = self._large = self._buffer_for(length, buffer, claim)
            end = min(claim.size, len(buffer), length)
            self._move(buffer[received:end], self._connection.recv_into, claim)
            received = end
        return buffer[:length]

    def _buffer_for(self, length: int, received: memoryview, claim: Claim) -> memoryview:
        with self._shared.lock:
            spares = self._shared.spares
            fitting = next((at for at, spare in enumerate(spares) if length <= len(spare) <= 2 * length), None)
            spare = spares.pop(fitting) if fitting is not None and claim.try_hold(len(spares[fitting])) else None
        if spare is None:
            return grown_buffer(length, received, MIB)
        spare[: len(received)] = received
        return spare

    def _release_request(self) -> None:
        with self._shared.lock:
            if self._large is not None and TRUSTED_BYTES < len(self._large) <= MAX_SPARE_BYTES:
                self._shared.spares[:] = [*self._shared.spares, self._large][-SPARE_BUFFERS:]
            if self._request:
                self._request.release()
        self._request = self._large = None

    def _hold(self, claim: Claim, size: int) -> None:
        with self._shared.lock:
            if claim.try_hold(size):
                return
            granted = threading.Event()
            claim.hold_then(size, granted.set)
        granted.wait()

    def _move(self, data: memoryview, step: Callable[[memoryview], int], claim: Claim) -> None:
        """Send or receive all of `data`, unless the peer stalls while others wait for its room."""
        pace, next_tick = Pace(), time.monotonic() + budget.TICK_SECONDS
        self._connection.settimeout(budget.TICK_SECONDS)
        while data:
            with suppress(TimeoutError):
                if not (moved := step(data)):
                    raise ConnectionResetError("the peer left in the middle of a frame")
                data, pace.moved = data[moved:], pace.moved + moved
            if time.monotonic() >= next_tick:
                next_tick = time.monotonic() + budget.TICK_SECONDS
                with self._shared.lock:
                    if pace.tick([claim]):
                        raise ConnectionAbortedError("the peer has stalled while others wait for its memory")
        self._connection.settimeout(None)
