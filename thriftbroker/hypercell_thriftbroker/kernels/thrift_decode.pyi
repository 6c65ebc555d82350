from enum import IntEnum

from hypercell.model.kernels.packing import Packer

class Form(IntEnum):
    CELL = 0
    CELL_LIST = 1
    ARRAY = 2
    ARRAY_LIST = 3
    SERIALIZED = 4

class SentCells:
    def __init__(self, form: Form, encoded: bytes | memoryview) -> None: ...
    @property
    def asks_for_flush(self) -> bool: ...
    @property
    def skipped_family(self) -> bytes | None: ...
    def pack(self, packer: Packer, skip_unknown: bool = False) -> None: ...
    def discard(self) -> None: ...
