"""Frames on a blocking socket, within the budgets that the threads of a broker share."""

from __future__ import annotations

import socket
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import nullcontext, suppress

from hypercell.rpc.codec import MAX_MESSAGE_BYTES
from hypercell.rpc.frame_reader import FrameReader
from hypercell.rpc.outbox import SLICE_BYTES
from hypercell.runtime import budget
from hypercell.runtime.budget import FREE_BYTES, Budgets, Claim


class SharedMemory:
    """`lock` guards the budgets, and every claim on them."""

    def __init__(self, capacity: int) -> None:
        self.lock = threading.Lock()
        self.budgets = Budgets.of(capacity)


class Peer(FrameReader):
    """One call at a time: `receive`, perhaps `reserve`, then `send`. Each raises OSError once the connection ends."""

    def __init__(self, connection: socket.socket, shared: SharedMemory) -> None:
        super().__init__(MAX_MESSAGE_BYTES, shared.budgets.requests)
        self._connection = connection
        self._lock = shared.lock
        self._frames: deque[memoryview] = deque()
        self._granted = threading.Condition(shared.lock)
        self._request: Claim | None = None  # of the first of `_frames`, until that is answered
        self._reply = Claim(shared.budgets.replies)
        self._next_tick = 0.0

    def receive(self) -> memoryview:
        """Return the next frame's body."""
        while not self._frames:
            if self._lacks_room:
                with self._lock:
                    self._await_grant(self._claim)
                    self.regulate_input()
            else:
                received = self._transfer(self._connection.recv_into, self._room, self._claim)
                with self._lock:
                    self.buffer_updated(received)
        return self._frames.popleft()

    def reserve(self, size: int) -> None:
        """Wait for memory for a reply of this size."""
        with self._lock:
            if size > FREE_BYTES and not self._reply.try_hold(size):
                self._reply.hold_then(size, self._room_granted)
                self._await_grant(self._reply)

    def send(self, reply: bytearray) -> None:
        if self._request:
            with self._lock:
                self._request.release()
            self._request = None
        if len(reply) <= FREE_BYTES:
            self._connection.sendall(reply)
        else:
            with self._lock:
                self._reply.charge(len(reply))
            rest = memoryview(reply)
            while rest:
                sent = self._transfer(self._connection.send, rest[:SLICE_BYTES], self._reply)
                rest, self._pace.moved = rest[sent:], self._pace.moved + sent
        if self._reply.size:
            with self._lock:
                self._reply.release()
        self._pace.reset()

    def release(self) -> None:
        with self._lock:
            self._drop_unfinished()
            self._reply.release()
            if self._request:
                self._request.release()

    def may_claim(self) -> bool:
        return not self._frames

    def frame_received(self, body: memoryview) -> None:
        self._frames.append(body)

    def claimed_frame_received(self, body: memoryview, claim: Claim) -> None:
        self._request = claim
        self._frames.append(body)

    def _refuse(self) -> None:
        raise ConnectionAbortedError("the peer sent a frame that is too long")

    def _room_granted(self) -> None:
        self._granted.notify()

    def _await_grant(self, claim: Claim | None) -> None:
        """The caller holds the lock, which is released during the wait."""
        while claim and claim.is_waiting:
            self._granted.wait()
        self._pace.reset()

    def _transfer(self, step: Callable[[memoryview], int], data: memoryview, claim: Claim | None) -> int:
        """Send or receive at least one byte, unless the peer stalls while others wait for the claim's memory."""
        moved = None
        while moved is None:
            if claim:
                self._check_pace(claim)
                self._connection.settimeout(budget.TICK_SECONDS)
            with suppress(TimeoutError) if claim else nullcontext():
                moved = step(data)
        if claim:
            self._connection.settimeout(None)
        if not moved:
            raise ConnectionResetError("the peer has left")
        return moved

    def _check_pace(self, claim: Claim) -> None:
        if time.monotonic() >= self._next_tick:
            self._next_tick = time.monotonic() + budget.TICK_SECONDS
            with self._lock:
                if self._pace.tick([claim]):
                    raise ConnectionAbortedError("the peer has stalled while others wait for its memory")
