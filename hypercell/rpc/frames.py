"""Frames on an asyncio transport, in both directions."""

from __future__ import annotations

import asyncio

from hypercell.rpc.frame_reader import FrameReader
from hypercell.rpc.paced import PacedProtocol
from hypercell.rpc.polling import POLLER
from hypercell.runtime.budget import Budget, Claim


class FrameProtocol(FrameReader, PacedProtocol):
    def __init__(self, max_frame_bytes: int, requests: Budget | None = None) -> None:
        FrameReader.__init__(self, max_frame_bytes, requests)
        PacedProtocol.__init__(self, self._pace)
        self._poller = POLLER

    def wants_input(self) -> bool:
        """Override this to stop reading for a while. Call `regulate_input` when the answer changes."""
        return True

    def regulate_input(self) -> None:
        FrameReader.regulate_input(self)
        self.set_reading(not self._lacks_room and self.wants_input())

    def input_claims(self) -> list[Claim]:
        claim = self._claim
        return [claim] if claim and claim.size and not claim.is_waiting else []

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        if transport.get_extra_info("ssl_object"):
            self._use_whole_receive_buffer()

    def connection_lost(self, exc: Exception | None) -> None:
        self._drop_unfinished()
        super().connection_lost(exc)

    def _refuse(self) -> None:
        self.transport.abort()

    def _bulk_received(self) -> None:
        POLLER.pause()

    def _room_granted(self) -> None:
        self._pace.reset()
        self.watch_pace()
        self.regulate_input()

    def _watch_pace(self) -> None:
        self.watch_pace()
