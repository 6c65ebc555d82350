from collections import deque
from collections.abc import Callable
from enum import IntEnum
from typing import Any

from hypercell.client.table import Table
from hypercell.rpc.frame_splitter import FrameSplitter
from hypercell_thriftbroker.codec import Method
from hypercell_thriftbroker.kernels.thrift_call import Call

class Kind(IntEnum):
    GET_ROW = 0
    GET_CELL = 1
    SET_CELLS = 2

class Shortcut:
    def __init__(self, kind: Kind, method: Method) -> None: ...

class Batches:
    def __init__(
        self,
        shortcuts: dict[bytes, Shortcut],
        readable: Callable[[str], Table | None],
        writable: Callable[[str], Table | None],
    ) -> None: ...

class FastPath(FrameSplitter):
    _running: Call | tuple[Method, Call, list[Any]] | None
    _waiting: deque[memoryview]
    _input_ended: bool
    _lost: bool
    _batches: Batches | None
    _namespaces: dict[int, str]
    def _gather(self, body: memoryview) -> bool: ...
