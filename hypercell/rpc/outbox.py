"""The send queue of a connection."""

from __future__ import annotations

import asyncio
import fcntl
import sys
import termios
from collections import deque
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from hypercell.model.limits import KIB
from hypercell.runtime.budget import FREE_BYTES, SMALL_BYTES, Claim, Pace

SLICE_BYTES = 256 * KIB
TLS_SLICE_BYTES = 64 * KIB  # TLS accepts a whole write, and signals backpressure only at the next

Piece = bytes | bytearray | memoryview


@dataclass(slots=True)
class _Message:
    writes: Iterator[Sequence[Piece]]
    size: int
    claim: Claim | None
    key: int | None  # None once sending has begun


class Outbox:
    """Feeds a transport only as fast as it sends, and releases each message's claim once it is written."""

    def __init__(self, transport: asyncio.Transport, pace: Pace) -> None:
        self.is_busy = False  # whether what is sent now would have to wait
        self.unclaimed_bytes = 0  # bytes of queued messages that have no claim
        self._transport = transport
        self._pace = pace
        self._is_tls = transport.get_extra_info("ssl_object") is not None
        self._is_paused = False
        self._backlog = 0  # unsent bytes at the last `note_progress`
        self._messages: deque[_Message] = deque()

    @property
    def claims(self) -> list[Claim]:
        return [message.claim for message in self._messages if message.claim]

    def send(self, pieces: Sequence[Piece], claim: Claim | None = None, key: int | None = None) -> None:
        """A message with a `key` can be withdrawn."""
        if self._transport.is_closing():
            if claim:
                claim.release()
        elif claim is None and key is None and not self.is_busy:
            self._transport.writelines(pieces)
        else:
            size = sum(map(len, pieces))
            self._messages.append(_Message(self._writes_of(pieces, size), size, claim, key))
            self.unclaimed_bytes += 0 if claim else size
            if not self.is_busy:
                self.drain()

    def withdraw(self, keys: Container[int | None]) -> set[int | None]:
        """Remove the messages with these keys whose sending has not begun, and return their keys."""
        withdrawn = {message.key for message in self._messages if message.key in keys}
        if withdrawn:
            self._messages = deque(message for message in self._messages if message.key not in withdrawn)
            self.unclaimed_bytes = sum(message.size for message in self._messages if not message.claim)
        return withdrawn

    def note_progress(self) -> None:
        """Tell `Pace` how much the peer has read. `resume_writing` is too coarse: it comes only after megabytes."""
        backlog = self._transport.get_write_buffer_size()
        with suppress(OSError, ValueError):  # only Linux reports a socket's unsent bytes
            unsent = fcntl.ioctl(self._transport.get_extra_info("socket").fileno(), termios.TIOCOUTQ, bytes(4))
            backlog += int.from_bytes(unsent, sys.byteorder)
        self._pace.moved += max(self._backlog - backlog, 0)
        self._backlog = backlog

    def pause(self) -> None:
        self._is_paused = self.is_busy = True

    def resume(self) -> None:
        """`drain` must follow, but not from within the transport's own call."""
        self._is_paused = False

    def drain(self) -> None:
        self.is_busy = True  # releasing a claim may run a callback that sends
        while self._messages and not self._is_paused and not self._transport.is_closing():
            message = self._messages[0]
            if write := next(message.writes, None):
                message.key = None
                self._pace.moved += sum(map(len, write))
                self._transport.writelines(write)
            else:
                self._messages.popleft()
                if message.claim:
                    message.claim.release()
                else:
                    self.unclaimed_bytes -= message.size
        self.is_busy = self._is_paused

    def close(self) -> None:
        claims, self._messages = self.claims, deque()
        for claim in claims:
            claim.release()

    def _writes_of(self, pieces: Sequence[Piece], size: int) -> Iterator[Sequence[Piece]]:
        if size <= (TLS_SLICE_BYTES if self._is_tls else SMALL_BYTES):
            yield pieces
            return
        step = TLS_SLICE_BYTES if self._is_tls else SLICE_BYTES
        for piece in pieces:
            # A transport buffers up to FREE_BYTES without pausing. Copy the tail, so that it pins no large piece.
            body, tail = memoryview(piece)[:-FREE_BYTES], piece[-FREE_BYTES:]
            yield from ((body[at : at + step],) for at in range(0, len(body), step))
            yield (bytes(tail),)
