"""The frame loop under every port: a big-endian u32 length, then that many bytes."""

from __future__ import annotations

import asyncio
import struct
from typing import cast

from hypercell.rpc.polling import POLLER

LENGTH = struct.Struct(">I")


class FrameProtocol(asyncio.Protocol):
    """Cuts a stream into frames. One that is too long costs the peer its connection, unread."""

    transport: asyncio.Transport

    def __init__(self, max_frame_bytes: int) -> None:
        self._max_frame_bytes = max_frame_bytes
        self._pieces: list[bytes] = []  # of an unfinished frame, with its length
        self._missing = 0  # bytes until it is worth looking at them again

    def frame_received(self, body: memoryview) -> None:
        raise NotImplementedError

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        POLLER.heard()
        if self._pieces:
            self._pieces.append(data)
            self._missing -= len(data)
            if self._missing > 0:
                return
            data = b"".join(self._pieces)
            self._pieces = []
        view, at, size = memoryview(data), 0, len(data)
        while at < size:
            end = at + 4
            if end <= size:
                (length,) = LENGTH.unpack_from(data, at)
                if length > self._max_frame_bytes:
                    self.transport.abort()
                    return
                end += length
            if end > size:
                self._pieces, self._missing = [data[at:]], end - size
                return
            self.frame_received(view[at + 4 : end])
            at = end
