from array import array
from typing import Protocol

from hypercell_rangeserver.engine.kernels.merge import Cursor

class _Tombstones(Protocol):
    @property
    def edges(self) -> list[bytes]: ...
    @property
    def revisions(self) -> array[int]: ...

class MaskedCursor(Cursor):
    def __init__(self, inner: Cursor, tombstones: tuple[_Tombstones, ...], newest: int, last_row: bytes) -> None: ...
    @property
    def dead_steps(self) -> int: ...
