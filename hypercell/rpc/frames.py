"""The frame loop under every port: a big-endian u32 length, then that many bytes."""

from __future__ import annotations

import asyncio
import math
import struct
import threading
from typing import cast

from hypercell.kernels.room import room_for
from hypercell.limits import KIB, MIB
from hypercell.rpc.polling import POLLER

LENGTH = struct.Struct(">I")
LANDING_BYTES = 32 * KIB
TLS_LANDING_BYTES = 256 * KIB  # all that TLS reads at once, since it drops what it still holds when the stream ends
BULK_BYTES = 256 * KIB
TRUSTED_BYTES = 4 * MIB  # the most room that a length gets before its bytes have come
GROWTH = 8


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.landing = room_for(TLS_LANDING_BYTES)


_PER_THREAD = _PerThread()


class FrameProtocol(asyncio.BufferedProtocol):
    """Cuts a stream into frames. One that is too long costs the peer its connection, unread.

    Bytes land in a buffer that the connections of a thread share, and are copied out at once. The rest of a frame
    that did not arrive whole is read straight into its own buffer. That of a long frame grows as it fills.
    """

    transport: asyncio.Transport

    def __init__(self, max_frame_bytes: int) -> None:
        self._max_frame_bytes = max_frame_bytes
        self._landing = self._room = _PER_THREAD.landing[:LANDING_BYTES]
        self._part_of_length = b""
        self._unfinished: memoryview | None = None  # the buffer of a body, which is full but for `_room`
        self._unfinished_length = 0

    def frame_received(self, body: memoryview) -> None:
        raise NotImplementedError

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        if transport.get_extra_info("ssl_object"):
            self._landing = self._room = _PER_THREAD.landing

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._room

    def buffer_updated(self, nbytes: int) -> None:
        POLLER.heard()
        if self._unfinished is None:
            self._cut(memoryview(self._part_of_length + self._landing[:nbytes]))
        elif nbytes < len(self._room):
            self._room = self._room[nbytes:]
        elif len(self._unfinished) < self._unfinished_length:
            self._make_room_after(self._unfinished)
        else:
            body, self._unfinished, self._room = self._unfinished, None, self._landing
            if len(body) >= BULK_BYTES:
                POLLER.heard_bulk()
            self.frame_received(body)

    def _cut(self, data: memoryview) -> None:
        at, size = 0, len(data)
        while at + 4 <= size:
            (length,) = LENGTH.unpack_from(data, at)
            if length > self._max_frame_bytes:
                self.transport.abort()
                return
            body = data[at + 4 : at + 4 + length]
            at += 4 + length
            if at <= size:
                self.frame_received(body)
            else:
                self._unfinished_length = length
                self._make_room_after(body)
        self._part_of_length = bytes(data[at:]) if at < size else b""

    def _make_room_after(self, received: memoryview) -> None:
        """Sizes are counted down from the whole length, so that the last copy is a small part of it."""
        size = self._unfinished_length
        while size > max(TRUSTED_BYTES, GROWTH * len(received)):
            size = math.ceil(size / GROWTH)
        self._unfinished = room_for(size)
        self._unfinished[: len(received)] = received
        self._room = self._unfinished[len(received) :]
