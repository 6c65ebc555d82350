import asyncio
from typing import Any, TypeVar

from msgspec import msgpack

from hypercell.rpc.frame_splitter import FrameSplitter
from hypercell.rpc.outbox import Piece
from hypercell_idl.call import Call

_R = TypeVar("_R")

class Requester(FrameSplitter):
    _loop: asyncio.AbstractEventLoop
    _pending: dict[int, tuple[asyncio.Future[Any], msgpack.Decoder[Any], float]]
    _held: dict[int, tuple[Piece, ...]] | None
    _sweeper: asyncio.TimerHandle | None
    _greeting: bytearray | None
    _heard: bool
    def call(self, call_id: int, call: Call[_R], request: tuple[Piece, ...], timeout: float) -> asyncio.Future[_R]: ...
    def frame_received(self, body: memoryview) -> None: ...
